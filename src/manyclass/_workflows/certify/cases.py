"""A model and a user's data, in the form that certificates are computed from."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from manyclass._certificates.fingerprints import text_prints
from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed, quoted
from manyclass._estimators.adapters import parts_for_data
from manyclass._estimators.building import classifier_from
from manyclass._estimators.certification.cases import Case
from manyclass._estimators.certification.certifying import Extras
from manyclass._estimators.certified import labelled_case
from manyclass._estimators.steps import Encoding, as_rows, deployed
from manyclass._features.base import Encoder
from manyclass._features.plain import PlainEncoder
from manyclass._readers.batch import Batch, join
from manyclass._readers.labels import MissingLabels, column_names, column_of
from manyclass._readers.sources import as_path, read_batches
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts, warn_of_dropped
from manyclass._workflows.labelled import labelled_batches
from manyclass._workflows.train.loading import Roles, fit_encoder


class Reading(NamedTuple):
    """How to find labels and features in a file or a data frame."""

    label: str | None = None
    index_base: int | None = None


def case_for(
    model: Any,
    X: Any,
    y: Any,
    extras: Extras,
    reading: Reading,
    missing: MissingLabels | None = None,
) -> tuple[Case, Extras]:
    if not (isinstance(model, Model) or as_path(X) or reading.label):
        if isinstance(extras.groups, str):
            raise InputError("With arrays, groups must hold each row's group, not name a column.")
        extras = extras._replace(unlabelled=as_rows(extras.unlabelled))
        return labelled_case(deployed(model), X, y), extras
    parts = parts_for_data(model, X, reading.index_base)
    if y is None:
        batches, labels = zip(*labelled_batches(parts, X, reading.label, missing), strict=True)
        whole, y = join(batches), np.concatenate(labels)
    else:
        whole = join(parts.read(X))
    whole, groups = _groups_of(parts, whole, extras.groups)
    encoding = Encoding.fixed(parts.encoder)
    if isinstance(model, Model):
        encoding = encoding_for(whole, Roles(**parts.provenance.get("roles", {})))
        encoding.encoder_ = parts.encoder
    if whole.kind == "libsvm":
        warn_of_dropped(whole, parts.encoder.encode(whole)[1])
    case = labelled_case(pipeline_of(encoding, classifier_from(parts.fitted)), whole, y)
    unlabelled = None if extras.unlabelled is None else join(parts.read(extras.unlabelled))
    return case, Extras(groups, unlabelled)


def encoding_for(whole: Batch, roles: Roles) -> Encoding:
    def learn(rows: Batch, labels: Array) -> Encoder:
        if rows.kind == "array":
            raise InputError("To be fitted again, this model needs its data as a file or a frame.")
        return fit_encoder(rows, whole, roles, len(set(labels.tolist())))

    return Encoding(learn)


def pipeline_of(encoding: Encoding, classifier: Any) -> Any:
    return Pipeline([("encode", encoding), ("classify", classifier)])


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


def group_prints(groups: Array) -> Array:
    return text_prints(sorted(set(groups.tolist())))


def _groups_of(parts: Parts, batch: Batch, groups: Any) -> tuple[Batch, Any]:
    """A model that was trained by groups is certified by groups, unless the data has none."""
    usual = parts.provenance.get("groups")
    if groups is None and usual is not None:
        if _find(batch, usual) is None:
            warn_of_lost_groups(usual)
        else:
            groups = usual
    if not isinstance(groups, str):
        return batch, groups
    column, groups = read_groups(batch, groups)
    if isinstance(parts.encoder, PlainEncoder) and not parts.encoder.names:  # It counts columns.
        batch = replace(batch, cells=batch.cells.drop_columns(column))
    return batch, groups


def warn_of_lost_groups(column: str) -> None:
    warnings.warn(
        f"The model was trained with the group column {quoted(column)}, which this data lacks. "
        "Its rows are taken to be independent.",
        stacklevel=5,
    )


def warn_of_known_groups(model: Any, groups: Any) -> tuple[str, ...]:
    """Returns what the certificate must then assume."""
    known = model._parts.training_groups if isinstance(model, Model) else None
    if known is not None and groups is not None:
        names = np.array([str(name) for name in np.asarray(groups, object).ravel()], object)
        if shared := int(np.isin(group_prints(names), known).sum()):
            warnings.warn(
                f"{counted(shared, 'group has', 'groups have')} the name of one that trained the "
                "model. If they are the same, the certificate is too low: remove their rows.",
                stacklevel=4,
            )
            return ("A group that has the name of one that trained the model is another group.",)
    return ()


def _find(batch: Batch, column: str) -> str | None:
    return column_of(batch, column) if batch.kind == "table" else None
