"""New rows beside a model, with labels or without."""

from typing import Any, NamedTuple

import numpy as np

from manyclass._certificates.request import Request
from manyclass._certificates.splits import one_of_each
from manyclass._certify.certifying import Extras
from manyclass._certify.examples import Examples, as_rows, count_rows, group_codes
from manyclass._certify.independence import require_unseen
from manyclass._certify.own_model import OwnModel
from manyclass._certify.sources import InMemory
from manyclass._core.arrays import Integers, is_dask
from manyclass._core.errors import InputError
from manyclass._estimators.adapters import parts_for_data
from manyclass._estimators.certified import history_of
from manyclass._estimators.foreign import ForeignModel
from manyclass._estimators.steps import deployed
from manyclass._features.table import TableEncoder
from manyclass._readers.batch import Batch, join
from manyclass._readers.cells import is_blank
from manyclass._readers.data_file import as_data_file
from manyclass._readers.labels import MissingLabels, column_names, column_of
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts
from manyclass._workflows.certify.reading import (
    Reading,
    groups_of,
    source_for,
    taken_on_trust,
)
from manyclass._workflows.labelled import check_one_source


class NewRows(NamedTuple):
    source: InMemory
    groups: Any
    n_unlabelled: int = 0  # They were left out.

    def independent(self, seed: int) -> Integers:
        """All of them, or a random one of each group."""
        n_rows = len(self.source.rows)
        codes = group_codes(self.groups, n_rows)
        return np.arange(n_rows) if codes is None else one_of_each(codes, seed)


def inputs_of(model: Any, X: Any, groups: Any, reading: Reading) -> NewRows:
    """Every row, whether it has a label or not."""
    if is_dask(X):
        raise InputError("This takes rows in memory, or a file. Compute a random sample of them.")
    if not hasattr(model, "predict"):
        raise InputError(f"A {type(model).__name__} is no model. Give one, or its file's path.")
    if isinstance(model, Model) or as_data_file(X) or reading.label:
        parts = parts_for_data(model, X, reading.index_base)
        whole, groups = groups_of(parts, join(parts.read(X, to_predict=True)), groups)
        source = InMemory(OwnModel(parts), Examples(whole))
    else:
        source = InMemory(ForeignModel(deployed(model)), Examples(as_rows(X)))
    if not count_rows(source.X):
        raise InputError("The data has no rows.")
    return NewRows(source, groups)


def labelled_of(model: Any, X: Any, y: Any, groups: Any, reading: Reading) -> NewRows:
    check_one_source(y, reading.label)
    missing = MissingLabels()
    source, extras = source_for(
        model, X, y, Request(), Extras(groups), reading, missing, may_stream=False
    )
    assert isinstance(source, InMemory)
    return NewRows(source, extras.groups, missing.count)


def has_labels(inputs: InMemory, y: Any, label: str | None) -> bool:
    if y is not None or label is not None:
        return True
    return isinstance(inputs.model, OwnModel) and _shows_labels(inputs.model.parts, inputs.X)


def label_columns(parts: Parts, batch: Batch) -> list[str]:
    """Those of a table in which the model's labels would be."""
    names = parts.label_form.columns or [parts.label_column or "label"]
    return [found for name in names if (found := column_of(batch, name))]


def unseen_assumptions(model: Any, rows: NewRows, name: str) -> tuple[str, ...]:
    """Refuses rows that trained the model, and warns of groups that did."""
    source = rows.source
    _ = source.codes, source.model_fingerprints  # Faults in the rows keep their own messages.
    try:
        found = require_unseen(source, history_of(model))
    except InputError:
        raise InputError(
            f"These rows include ones that trained {name}, so its errors on them say little about "
            "new rows. Give rows that it has never seen."
        ) from None
    return found + taken_on_trust(model, rows.groups)


def _shows_labels(parts: Parts, batch: Batch) -> bool:
    encoder = parts.encoder
    if batch.labels is not None:
        return not is_blank(batch.labels).all()
    if batch.label_places:  # Found by their places, in a file without a header.
        return True
    if batch.kind == "table" and batch.origin.has_header:
        return any(not is_blank(batch.cells[name]).all() for name in label_columns(parts, batch))
    if batch.kind == "table" and isinstance(encoder, TableEncoder):
        return len(column_names(batch)) > len(encoder.layout.names)
    return batch.kind == "npy" and batch.cells.shape[1] > encoder.n_features
