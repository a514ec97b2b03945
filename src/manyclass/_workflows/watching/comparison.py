"""Whether a new model errs more than an old one."""

import os
import warnings
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from decimal import ROUND_CEILING, Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from manyclass._certificates.certificate import INDEPENDENT_ROWS, Certificate, exact_percent
from manyclass._certificates.copies import warn_of_copies
from manyclass._certificates.differences import difference_upper, difference_upper_from_few
from manyclass._certificates.holdout import INDEPENDENT_GROUPS
from manyclass._certificates.multi_label_predictions import are_tuples, truth_of
from manyclass._certificates.request import Request
from manyclass._certify.sources import InMemory
from manyclass._core.arrays import Array, Integers
from manyclass._core.atomic import check_output
from manyclass._core.errors import InputError
from manyclass._estimators.certified import seed_from
from manyclass._prediction.labels import LabelCodes, distinct_labels
from manyclass._prediction.targets import Targets
from manyclass._readers.data_file import as_data_file
from manyclass._readers.folders import paths_of
from manyclass._workflows.certify.reading import Reading
from manyclass._workflows.model_files import loaded, model_path
from manyclass._workflows.watching.labelling import (
    labels_in_order,
    refuse_rows_to_label,
    write_rows_to_label,
)
from manyclass._workflows.watching.rows import (
    NewRows,
    has_labels,
    inputs_of,
    labelled_of,
    unseen_assumptions,
)

_MOST_CLASSES = 10
_NOT_PICKED = "Neither model was picked from several by these rows."
_AT_RANDOM = "Whether a row has a label is independent of the row."


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """With confidence ``1 - delta``, the new model's error less the old one's is at most ``upper``.

    With several labels a row, an error is a wrong first tag.

    Attributes
    ----------
    upper, lower : float
        Bounds on that difference, from -1 to 1. Each has its own ``delta``.
    delta : float
        The chance that ``upper`` is wrong, and also that ``lower`` is.
    rows, differing_rows, labelled_rows : int
        The rows that were counted, those on which the models differ, and those with a label.
    fixed, broken : int
        The labelled rows on which only the new model is right, and only the old one.
    p_value : float or None
        If all rows have labels: the chance of so many more fixed than broken, if new is no better.
    new_upper, new_delta : float or None
        If they do not, and the old model has a certificate: a bound on the new model's own error,
        and the chance that this is wrong.
    moved_classes : tuple of dict
        The ``label``, ``rows``, ``fixed`` and ``broken`` of the ten classes that moved most.
    to_label : tuple of int
        Without labels: the rows on which the models differ, from 0, in the order to label them in.
    assumptions : tuple of str
        What must hold for the bounds to be true.
    """

    upper: float
    lower: float
    delta: float
    rows: int
    differing_rows: int
    labelled_rows: int
    fixed: int
    broken: int
    p_value: float | None = None
    new_upper: float | None = None
    new_delta: float | None = None
    moved_classes: tuple[dict[str, Any], ...] = field(repr=False, hash=False)
    to_label: tuple[int, ...] = field(default=(), repr=False)
    assumptions: tuple[str, ...] = field(repr=False)

    def __str__(self) -> str:
        points = (100 * Decimal(self.upper)).quantize(Decimal("0.01"), ROUND_CEILING)
        claim = (
            f"at most {abs(points)} points above"
            if points >= 0
            else f"at least {-points} points below"
        )
        confidence = exact_percent(self.delta, of_rest=True)
        where = "on a random row of a new group, " * (INDEPENDENT_GROUPS in self.assumptions)
        return (
            f"{where}the new model's error is {claim} the old one's, with {confidence} confidence"
        )

    def to_dict(self) -> dict[str, Any]:
        """The sentence and every field but ``to_label``, as values that JSON can hold."""
        record = {"sentence": str(self), **asdict(replace(self, to_label=()))}
        del record["to_label"]
        return record


def compare(
    old: Any,
    new: Any,
    X: Any,
    y: Any = None,
    delta: float = 0.05,
    *,
    output: str | os.PathLike[str] | None = None,
    labelled: Any = None,
    groups: Any = None,
    label: str | None = None,
    index_base: int | None = None,
    random_state: Any = 0,
) -> Comparison:
    """Bound the new model's error less the old one's, from rows that neither has seen.

    Parameters
    ----------
    old, new : fitted classifier, Model, or the path of a model file
        The model that is in use, and the one that would replace it.
    X, y : rows, and their labels if they have any and ``X`` does not hold them
        Without labels, only the rows on which the models differ need any, and a few will do.
    output : path, optional
        For rows without labels: where to write those, in random order, with an empty ``label``.
    labelled : path or data frame, optional
        That table, once it is labelled from the top down, as far as you like. It needs only the
        columns ``row`` and ``label``.
    delta, groups, label, index_base
        As in :func:`certify`.
    random_state : int
        Seeds that order, and the choice of a row from each group.
    """
    delta, seed = Request.of(delta=delta).delta, seed_from(random_state)
    X, reading = as_data_file(X) or X, Reading(label, index_base)
    if output is not None:
        files = [path for data in (X, labelled) for path in paths_of(as_data_file(data))]
        check_output(Path(output), model_path(old), model_path(new), *files)
    models = loaded(old), loaded(new)
    first = inputs_of(models[0], X, groups, reading)
    refuse_rows_to_label(first.source)
    if is_labelled := has_labels(first.source, y, label):
        if output is not None or labelled is not None:
            raise InputError("These rows have labels, so none need labelling. Give them alone.")
        sides = [labelled_of(model, X, y, groups, reading) for model in models]
    else:
        sides = [first, inputs_of(models[1], X, groups, reading)]
    assumptions = _assumptions(models, sides)
    rows = next((side for side in sides if side.groups is not None), sides[0]).independent(seed)
    sources = [side.source for side in sides]
    answers = list(map(_Answers.of, sources))
    # Both ways, since 007 may be the class 7 to one model, and a class of its own to the other.
    are_same = answers[0].are_among(answers[1].labels) & answers[1].are_among(answers[0].labels)
    differing = rows[~are_same[rows]]

    if is_labelled:
        labels = sources[0].rows.labels[rows]
        counts = _counts(answers, rows, labels)
        fixed, broken = counts["fixed"], counts["broken"]
        bounds: dict[str, Any] = {
            "upper": difference_upper(fixed, broken, len(rows), delta),
            "lower": -difference_upper(broken, fixed, len(rows), delta),
            "p_value": float(special.bdtr(broken, fixed + broken, 0.5)),
        }
    else:
        order = np.random.default_rng(seed).permutation(differing)
        labels = labels_in_order(labelled, order, sources[0])
        counts = _counts(answers, order[: len(labels)], labels)
        unit = "group" if INDEPENDENT_GROUPS in assumptions else "row"
        bounds = _from_few(counts, order, len(rows), delta, _error_certificate(models[0], unit))
        if output is not None:
            write_rows_to_label(Path(output), sources[0], order, [each.labels for each in answers])
    sizes: dict[str, Any] = {"rows": len(rows), "differing_rows": len(differing)}
    return Comparison(delta=delta, assumptions=assumptions, **sizes, **counts, **bounds)


def _assumptions(models: tuple[Any, Any], sides: list[NewRows]) -> tuple[str, ...]:
    old, new = (side.source for side in sides)
    if len({(len(each.rows), each.rows.has_several_labels) for each in (old, new)}) > 1:
        raise InputError(
            "The two models read different rows or labels from this data. Both must give one label "
            "a row, or both several. Name the label column with --label (label= in Python)."
        )
    has_groups = any(side.groups is not None for side in sides)
    found = [INDEPENDENT_GROUPS if has_groups else INDEPENDENT_ROWS]
    for model, side, name in zip(models, sides, ("the old model", "the new model"), strict=True):
        found += unseen_assumptions(model, side, name)
    if not has_groups:
        warn_of_copies(new.input_fingerprints)
    return tuple(dict.fromkeys([*found, *[_AT_RANDOM] * bool(sides[0].n_unlabelled), _NOT_PICKED]))


class _Answers(NamedTuple):
    """Labels are matched to all of a model's classes, since 007 and 7 may be two of them."""

    classes: Array
    codes: Integers

    @classmethod
    def of(cls, source: InMemory) -> "_Answers":
        labels, classes = source.predictions(), source.model.classes
        if classes is None or ((codes := LabelCodes(classes).of(labels)) < 0).any():
            return cls(*distinct_labels(labels))
        return cls(classes, codes)

    @property
    def labels(self) -> Array:
        return self.classes[self.codes]

    def are_among(self, labels: Array, rows: Integers | slice = slice(None)) -> Array:
        """Whether the answer to each of the rows is the label beside it, or one of several."""
        truth, codes = truth_of(labels, self.classes), self.codes[rows]
        if isinstance(truth, Targets):
            return truth.has(np.arange(len(codes)), codes)
        return truth == codes


def _counts(answers: list[_Answers], numbers: Integers, labels: Array) -> dict[str, Any]:
    old, new = (each.are_among(labels, numbers) for each in answers)
    if len(labels) and not (old.any() or new.any()):
        warnings.warn("Neither model is right on any row. Check the labels.", stacklevel=3)
    rows = [row if are_tuples(labels) else (row,) for row in labels.tolist()]
    every, fixed, broken = (
        Counter(str(name) for row in np.flatnonzero(mask).tolist() for name in rows[row])
        for mask in (np.ones(len(rows), bool), new & ~old, old & ~new)
    )
    moved = sorted(fixed | broken, key=lambda name: (-abs(fixed[name] - broken[name]), name))
    return {
        "labelled_rows": len(labels),
        "fixed": int((new & ~old).sum()),
        "broken": int((old & ~new).sum()),
        "moved_classes": tuple(
            {"label": name, "rows": every[name], "fixed": fixed[name], "broken": broken[name]}
            for name in moved[:_MOST_CLASSES]
        ),
    }


def _error_certificate(model: Any, unit: str) -> Certificate | None:
    """Its own, if that bounds the same error: a mean over groups is not one over rows."""
    known = getattr(model, "certificate_", None)
    if known and (known.top_k, known.unit) == (1, unit):
        return known if known.measure in (None, "precision_at_k") else None
    return None


def _from_few(
    counts: dict[str, Any], order: Integers, n_rows: int, delta: float, known: Certificate | None
) -> dict[str, Any]:
    fixed, broken = counts["fixed"], counts["broken"]
    sizes = counts["labelled_rows"], len(order), n_rows, delta
    upper = difference_upper_from_few(fixed, broken, *sizes)
    found = {"upper": upper, "lower": -difference_upper_from_few(broken, fixed, *sizes)}
    if known:
        found |= {
            "new_upper": min(max(known.upper + upper, 0.0), 1.0),
            "new_delta": known.delta + delta,
        }
    return found | {"to_label": tuple(order.tolist())}
