"""From a model and a user's data to a source of evidence."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from manyclass._certificates.draws import RowDraws
from manyclass._certificates.fingerprints import text_fingerprints
from manyclass._certificates.multi_label_predictions import are_tuples, as_tuples, truth_of
from manyclass._certificates.request import Request
from manyclass._certify.certifying import Extras
from manyclass._certify.examples import Examples, as_rows
from manyclass._certify.own_model import Learner, OwnModel, options_of
from manyclass._certify.predictor import own_evidence, with_masses
from manyclass._certify.sources import EvidenceSource, InMemory, OnCluster, Streamed, StreamRecord
from manyclass._core.arrays import Array, is_dask
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed, quoted
from manyclass._estimators.adapters import parts_for_data, parts_of
from manyclass._estimators.certified import cluster_examples, foreign_source
from manyclass._features.base import Encoder
from manyclass._features.kinds import Roles
from manyclass._features.plain import PlainEncoder
from manyclass._features.sentences.column import exact_features
from manyclass._prediction.labels import LabelCodes
from manyclass._readers.batch import Batch, join
from manyclass._readers.data_file import as_data_file
from manyclass._readers.labels import MissingLabels, column_names, column_of
from manyclass._readers.sources import read_batches
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts, warn_of_dropped
from manyclass._training.options import FitOptions
from manyclass._workflows.labelled import encoded, labelled_batches
from manyclass._workflows.train.loading import fit_encoder
from manyclass._workflows.train.side_information import NO_SIDE_INFORMATION, SideInformation


class Reading(NamedTuple):
    """How to find labels and features in a file or a data frame."""

    label: str | None = None
    index_base: int | None = None


def source_for(
    model: Any,
    X: Any,
    y: Any,
    request: Request,
    extras: Extras,
    reading: Reading,
    missing: MissingLabels | None = None,
    *,
    for_sets: bool = False,
    may_stream: bool = True,
) -> tuple[EvidenceSource, Extras]:
    """The hold-out method takes a labelled file a block at a time, unless its rows have groups."""
    file = None if is_dask(X) else as_data_file(X)
    if is_dask(X):
        X, y, extras = _without_named_columns(model, X, y, extras, reading.label)
    if not isinstance(model, Model) and (is_dask(X) or not (file or reading.label)):
        if isinstance(extras.groups, str):
            raise InputError("With arrays, groups must hold each row's group, not name a column.")
        extras = extras._replace(unlabelled=as_rows(extras.unlabelled))
        return foreign_source(model, X, y, request, extras, {})
    if is_dask(X):
        rows, extras = cluster_examples(X, y, request, extras)
        return OnCluster(OwnModel(parts_of(model)), rows), extras
    parts = parts_for_data(model, X := file or X, reading.index_base)
    has_groups = extras.groups is not None or parts.provenance.get("groups") is not None
    if may_stream and file and y is None and request.methods == ("holdout",) and not has_groups:
        batches = labelled_batches(parts, file, reading.label, missing)
        source = streamed(parts, batches, with_probabilities=for_sets or bool(request.abstain))
        return source, Extras(None, read_whole(extras.unlabelled))
    return in_memory(parts, X, y, extras, reading.label, missing, is_model=isinstance(model, Model))


def in_memory(
    parts: Parts,
    X: Any,
    y: Any,
    extras: Extras,
    label: str | None,
    missing: MissingLabels | None,
    *,
    is_model: bool = True,
) -> tuple[InMemory, Extras]:
    """A new fit of a :class:`Model` learns its encoder again, and one of a classifier has none."""
    if y is None:
        batches, labels = zip(*labelled_batches(parts, X, label, missing), strict=True)
        whole, y = join(batches), np.concatenate(labels)
    else:
        whole = join(parts.read(X))
        y = as_tuples(y, parts.head.classes) if parts.head.is_multi_label else y
    whole, groups = groups_of(parts, whole, extras.groups)
    roles, options = Roles(**parts.provenance.get("roles", {})), options_of(parts.fitted)
    encoder_for = partial(
        encoder_from, whole, roles, options, side=SideInformation.of(parts.encoder)
    )
    model = OwnModel(parts, Learner(encoder_for, options) if is_model else None)
    if whole.kind == "libsvm":
        warn_of_dropped(whole, parts.encoder.encode(whole)[1])
    source = InMemory(model, Examples.labelled(whole, y))
    unlabelled = None if extras.unlabelled is None else join(parts.read(extras.unlabelled))
    return source, Extras(groups, unlabelled)


def streamed(
    parts: Parts, labelled: Iterable[tuple[Batch, Array]], *, with_probabilities: bool
) -> Streamed:
    record, coder = StreamRecord(parts.info.fingerprints), LabelCodes(parts.head.classes)
    found = []
    for features, labels, where in encoded(parts, labelled):
        truth = truth_of(labels, parts.head.classes) if are_tuples(labels) else coder.of(labels)
        evidence = own_evidence(parts.head, features, truth, where, with_probabilities)
        found.append(with_masses(evidence, parts.head, features, labels, where))
        record.add(
            features,
            labels,
            parts.info.fingerprints_of(features),
            exact_features(parts.encoder, features),
        )
    if not found:
        raise InputError("The data has no labelled rows to certify on.")
    return Streamed(OwnModel(parts), record, found)


def held_out_rows(
    labelled: Iterable[tuple[Batch, Array]], seed: int, share: float
) -> Iterator[tuple[Batch, Array]]:
    draws = RowDraws(seed)
    for batch, labels in labelled:
        rows = np.flatnonzero(draws.take(len(batch)) < share)
        yield batch.take(rows), labels[rows]


def encoder_from(
    whole: Batch,
    roles: Roles,
    options: FitOptions,
    rows: Batch,
    labels: Array,
    side: SideInformation = NO_SIDE_INFORMATION,
) -> Encoder:
    if rows.kind == "array":
        raise InputError("To be fitted again, this model needs its data as a file or a frame.")
    classes = set(chain.from_iterable(labels) if are_tuples(labels) else labels.tolist())
    return fit_encoder(rows, whole, roles, len(classes), options, side)


def read_whole(data: Any) -> Any:
    return None if data is None else join(read_batches(data))


def read_groups(batch: Batch, column: str) -> tuple[str, Array]:
    """The column's exact name, and each row's group as text."""
    if (found := _find(batch, column)) is None:
        remedy = "Only a table can have one."
        if batch.kind == "table":
            remedy = f"Beside the label it has {listed(column_names(batch), 20)}."
        raise InputError(f"{batch.origin.name} has no group column {quoted(column)}. {remedy}")
    names = ["" if name is None else str(name).strip() for name in batch.cells[found].to_pylist()]
    if "" in names:
        raise InputError(
            f"{batch.where(names.index(''))}: {quoted(found)} is empty. Give the row a group, or "
            "one of its own."
        )
    return found, np.array(names, object)


def group_fingerprints(groups: Array) -> Array:
    return text_fingerprints(sorted(set(groups.tolist())))


def taken_on_trust(model: Any, groups: Any) -> tuple[str, ...]:
    """What a bound from new rows must assume of the model's past. It warns of known groups."""
    if not isinstance(model, Model):
        return ()
    parts = parts_of(model)
    known, assumed = parts.training_groups, SideInformation.of(parts.encoder).assumptions
    if known is not None and groups is not None:
        names = np.array([str(name) for name in np.asarray(groups, object).ravel()], object)
        if shared := int(np.isin(group_fingerprints(names), known).sum()):
            warnings.warn(
                f"{counted(shared, 'group has', 'groups have')} the name of one that trained the "
                "model. If they are the same, the certificate is too low: remove their rows.",
                stacklevel=4,
            )
            assumed += ["A group that has the name of one that trained the model is another group."]
    return tuple(assumed)


def groups_of(parts: Parts, batch: Batch, groups: Any) -> tuple[Batch, Any]:
    if groups is None:
        groups = _usual_groups(parts, lambda column: _find(batch, column) is not None)
    if not isinstance(groups, str):
        return batch, groups
    column, groups = read_groups(batch, groups)
    if isinstance(parts.encoder, PlainEncoder) and not parts.encoder.names:  # It counts columns.
        batch = replace(batch, cells=batch.cells.drop_columns(column))
    return batch, groups


def _find(batch: Batch, column: str) -> str | None:
    return column_of(batch, column) if batch.kind == "table" else None


def _usual_groups(parts: Parts, is_column: Callable[[str], bool]) -> str | None:
    """A model that was trained by groups is certified by groups, unless the data has none."""
    if (column := parts.provenance.get("groups")) is None or is_column(column):
        return column
    warnings.warn(
        f"The model was trained with the group column {quoted(column)}, which this data lacks. "
        "Its rows are taken to be independent.",
        stacklevel=6,
    )
    return None


def _without_named_columns(
    model: Any, X: Any, y: Any, extras: Extras, label: str | None
) -> tuple[Any, Any, Extras]:
    """The label and the groups may be columns of a Dask data frame."""
    groups, columns = extras.groups, list(getattr(X, "columns", ()))
    if isinstance(model, Model):
        label = label or parts_of(model).label_column
        groups = _usual_groups(parts_of(model), columns.__contains__) if groups is None else groups
    if y is None and label:
        X, y = _without(X, label, "label")
    if isinstance(groups, str):
        X, groups = _without(X, groups, "group")
    return X, y, extras._replace(groups=groups)


def _without(X: Any, column: str, role: str) -> tuple[Any, Any]:
    if column not in (columns := list(getattr(X, "columns", ()))):
        has = f"It has {listed(columns, 20)}." if columns else "Only a data frame can have one."
        raise InputError(f"X has no {role} column {quoted(column)}. {has}")
    return X.drop(columns=column), X[column]
