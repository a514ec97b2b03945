"""Ranking a data set's rows by how likely their labels are wrong."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from manyclass._certificates.fingerprints import row_fingerprints
from manyclass._certify.examples import group_codes
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.atomic import check_output
from manyclass._core.deferred import pa
from manyclass._core.errors import InputError
from manyclass._features.kinds import Roles
from manyclass._features.outliers import Fences
from manyclass._losses import AUTO, SPARSE_HINGE
from manyclass._prediction.ranking import UNKNOWN
from manyclass._prediction.targets import Targets
from manyclass._readers.batch import Batch
from manyclass._readers.data_file import as_data_file
from manyclass._readers.folders import paths_of
from manyclass._readers.label_lists import as_object_array
from manyclass._readers.plain_table import PlainTable
from manyclass._readers.several_labels import Labelling
from manyclass._readers.sources import read_batches
from manyclass._training.options import FitOptions
from manyclass._training.parameters import generator
from manyclass._workflows.audit import findings
from manyclass._workflows.audit.findings import AlikeClasses, Conflict
from manyclass._workflows.audit.folds import NO_FOLD, Guesses, OutOfFold, folds_of
from manyclass._workflows.certify.reading import read_groups
from manyclass._workflows.predict.answers import plain_labels
from manyclass._workflows.predict.predictions import named_cells
from manyclass._workflows.predict.writers import output_format_for, save_tables
from manyclass._workflows.train.classes import classes_among
from manyclass._workflows.train.loading import LabelledRows, fit_encoder, load_labelled

_log = logging.getLogger("manyclass.audit")

_TOL = 0.03
_DOUBTED_ODDS = 10  # A row is doubted if a rival is so much likelier than its label,
_MOST_DOUBTED = 0.15  # and if it is among this share of the worst.
_DOUBTED_WEIGHT = 0.05
_SECOND_SHARE = 0.75  # Of the log odds.


@dataclass(frozen=True, eq=False, kw_only=True)
class Audit:
    """What :func:`audit` finds. The four arrays have an entry for each labelled row, worst first.

    Attributes
    ----------
    row : array of int
        Its place in the data, counted from 0.
    label, suggestion : array
        The given label, and that of a model which did not see the row. With several labels a
        row, each is a tuple.
    score : array of float
        From 0 to 1: a rough chance that the label is wrong. It promises nothing.
    suspect_rows : int
        How many rows score above one half.
    unjudged_rows : int
        Those that are alone in their class, or group. They score 0.
    alike_classes : tuple of AlikeClasses
        Pairs of classes that seem to be one, the most alike first. Each has the two ``labels``,
        their ``rows`` together, and a ``separation``: the chance that a row of the one leans more
        to it than a row of the other does, so that 0.5 is a coin's. With several labels a row, it
        is the share of those rows that have only one of the two.
    conflicts : tuple of Conflict
        Sets of rows with equal inputs and different labels, the largest first. Each has its
        ``row_numbers``, counted from 0, and the ``labels`` of those rows.
    """

    row: Integers = field(repr=False)
    label: Array = field(repr=False)
    suggestion: Array = field(repr=False)
    score: Floats = field(repr=False)
    suspect_rows: int
    unjudged_rows: int
    alike_classes: tuple[AlikeClasses, ...]
    conflicts: tuple[Conflict, ...] = field(repr=False)


def audit(
    data: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    label: str | Sequence[str] | None = None,
    multi_label: bool | None = None,
    label_separator: str | None = None,
    text: str | Sequence[str] = (),
    category: str | Sequence[str] = (),
    number: str | Sequence[str] = (),
    identifier: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    groups: str | None = None,
    carry: str | Sequence[str] = (),
    random_state: Any = 0,
) -> Audit:
    """Rank the rows by how likely their labels are wrong, by models that did not see them.

    It also finds classes that seem to be one, and equal inputs with different labels.

    Parameters
    ----------
    data : path or data frame
        As in :func:`train`, but all rows must fit in memory.
    output : path, optional
        Where to write the ranking: CSV, or TSV, JSON Lines or Parquet if its name says so.
    label, multi_label, label_separator, text, category, number, identifier, ignore
        As in :func:`train`.
    groups : str, optional
        A column whose equal values mark rows that must not vouch for each other.
    carry : str or list of str
        Columns to copy into ``output``.
    random_state : int
        It seeds the folds.
    """
    data, rng = as_data_file(data) or data, generator(random_state)
    if output is not None:
        output_format_for(Path(output), None)
        check_output(Path(output), *paths_of(as_data_file(data)))
    elif carry:
        raise InputError("carry copies columns into a file. Name one, with -o (output=).")
    _log.info("reading the data")
    rows = load_labelled(data, Labelling.checked(data, label, multi_label, label_separator))
    rows = rows.spelled_as(classes_among(rows.classes))
    carried = named_cells(rows.batch, [carry] if isinstance(carry, str) else carry)
    roles, units = Roles.of(text, category, number, identifier, ignore), None
    if groups is not None:
        column, names = read_groups(rows.batch, groups)
        roles, units = roles.without(rows.batch, column), group_codes(names, len(names))
    numbers = _numbers(data, rows.batch) if rows.missing.count else np.arange(len(rows.batch))
    found = _audited(rows, roles, units, numbers, rng)
    if output is not None:
        save_tables(iter([_table(found, carried, numbers.searchsorted(found.row))]), Path(output))
    return found


def _audited(
    rows: LabelledRows,
    roles: Roles,
    groups: Integers | None,
    numbers: Integers,
    rng: np.random.Generator,
) -> Audit:
    batch, is_multi_label = rows.batch, rows.form is not None
    if is_multi_label:
        targets = Targets.of(list(map(set, rows.labels)))
    else:
        targets = Targets(np.arange(len(batch) + 1), rows.codes.astype(np.int32), rows.classes)
    folds = folds_of(targets, is_multi_label, groups, rng)
    if len(np.unique(folds[folds != NO_FOLD])) < 2:
        raise InputError(
            f"{batch.origin.name}: no class has two {'rows' if groups is None else 'groups'}, so "
            "no label can be checked against another. Check the label column, or add rows."
        )
    seed = int(rng.integers(2**31))
    loss = SPARSE_HINGE if is_multi_label else AUTO
    options = FitOptions(loss=loss, tol=_TOL, is_multi_label=is_multi_label, random_state=seed)
    encoder = fit_encoder(batch, batch, roles, len(targets.classes), options)
    fences = Fences.fit(encoder, batch, rows.labels)
    features, outliers = fences.encoder.encode(batch)[0], fences.outliers(batch)
    fingerprints = row_fingerprints(features)
    models = OutOfFold(
        outliers.blank_in(features) if outliers else features, targets, groups, options
    )
    guesses = models.guesses(folds)
    odds = findings.log_odds(guesses, targets, is_multi_label)
    if is_multi_label:
        alike, suggestions = findings.alike_labels(targets), _tags(guesses, targets, models)
    else:
        alike = findings.alike_classes(guesses, targets)
        if not models.has_sparse_weights:  # Their many small classes have no rows to spare.
            # Wrong labels that agree vouch for each other, until the doubted ones count for little.
            is_doubted = guesses.chances[:, 0] > _DOUBTED_ODDS * guesses.own
            is_doubted &= odds >= np.quantile(odds, 1 - _MOST_DOUBTED)
            weights = np.where(is_doubted, _DOUBTED_WEIGHT, 1.0)
            guesses = models.guesses(folds_of(targets, False, groups, rng), weights)
            odds += _SECOND_SHARE * (findings.log_odds(guesses, targets, False) - odds)
        first = guesses.best[:, 0]
        suggestions = targets.classes[np.where(first == UNKNOWN, targets.codes, first)]
    labels = as_object_array(list(map(tuple, targets.lists()))) if is_multi_label else rows.labels
    is_unjudged = guesses.best[:, 0] == UNKNOWN
    odds[is_unjudged] = -np.inf
    order = np.argsort(-odds, kind="stable")
    return Audit(
        row=numbers[order],
        label=labels[order],
        suggestion=suggestions[order],
        score=special.expit(odds[order]),
        suspect_rows=int((odds > 0).sum()),
        unjudged_rows=int(is_unjudged.sum()),
        alike_classes=tuple(alike),
        conflicts=tuple(findings.conflicts(fingerprints, labels, numbers)),
    )


def _tags(guesses: Guesses, targets: Targets, models: OutOfFold) -> Array:
    rows, ranks = np.nonzero((guesses.chances >= models.threshold) & (guesses.best != UNKNOWN))
    found = Targets.of_pairs(rows, guesses.best[rows, ranks], len(targets), targets.classes)
    return as_object_array(list(map(tuple, found.lists())))


def _numbers(data: Any, labelled: Batch) -> Integers:
    """Rows without a label count too."""
    every = np.concatenate([batch.positions for batch in read_batches(data)])
    return np.flatnonzero(np.isin(every, labelled.positions))


def _table(found: Audit, carried: dict[str, Any], order: Integers) -> PlainTable:
    n_rows, labels = len(order), np.r_[found.label, found.suggestion]
    cells: Any = pa.array(list(labels)) if isinstance(labels[0], tuple) else plain_labels(labels)
    columns: dict[str, Any] = {"row": found.row.tolist(), "label": cells[:n_rows]}
    columns |= {"suggestion": cells[n_rows:], "score": found.score.tolist()}
    for name, values in carried.items():
        columns[f"input {name}" if name in columns else name] = values.take(order)
    return PlainTable(list(columns), list(columns.values()))
