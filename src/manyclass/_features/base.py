"""What an encoder offers."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._readers.batch import Batch
from manyclass._readers.labels import find_column
from manyclass._readers.sources import as_table


class Affine(NamedTuple):
    """Feature j is ``x * multipliers[j] + offsets[j]``, where x is the value of ``inputs[j]``."""

    inputs: list[str] | list[int]  # Column names, or LIBSVM indices as written.
    multipliers: Floats
    offsets: Floats
    fills: Floats  # What stands for a missing x, before scaling; NaN if none may be missing.


class Encoder(Protocol):
    """A frozen dataclass whose fields a model file can hold."""

    @property
    def n_features(self) -> int: ...

    def encode(self, batch: Batch) -> tuple[Matrix, int]:
        """The features, and how many LIBSVM entries were dropped for an unknown index."""

    def describe(self) -> str: ...

    def feature_names(self) -> list[str]:
        """One name for each feature, for people to read."""

    def affine(self) -> Affine | None:
        """The whole encoding, if it only shifts and scales numbers."""


def named_columns(batch: Batch, names: list[str]) -> list[Any]:
    """A table's columns by name, in any order and among others; an array's by position."""
    source = batch.origin.name
    if batch.kind == "libsvm":
        raise InputError(
            f"{source} is a LIBSVM file, but the model was trained on a table. "
            f"Give a CSV file with the columns {listed(names)}."
        )
    if batch.kind == "array":
        require_width(batch, len(names))
        cells = batch.cells.toarray() if sparse.issparse(batch.cells) else batch.cells
        return list(as_table(dict(zip(names, cells.T, strict=True))).columns)
    present = batch.cells.column_names
    places = {name: place for place, name in enumerate(present)}
    found = [name if name in places else find_column(present, name) for name in names]
    if missing := [name for name, match in zip(names, found, strict=True) if match is None]:
        raise InputError(
            f"{source} lacks {counted(len(missing), 'column')} that the model needs: "
            f"{listed(missing)}. Its columns are {listed(present)}."
        )
    return [batch.cells.column(places[name]) for name in found]


def require_width(batch: Batch, width: int) -> None:
    if batch.cells.shape[1] != width:
        raise InputError(
            f"{batch.origin.name} has {counted(batch.cells.shape[1], 'column')}, "
            f"but the model takes {width:,}."
        )


def select_columns(matrix: Matrix, columns: Integers) -> tuple[Matrix, int]:
    """The sorted ``columns`` of a CSR matrix that may be narrower, and the entries left out.

    Nothing here is as long as the matrix is wide, so an index of two billion costs nothing.
    """
    places = np.searchsorted(columns, matrix.indices).clip(max=len(columns) - 1)
    is_kept = columns[places] == matrix.indices
    starts = np.concatenate([[0], np.cumsum(is_kept)])[matrix.indptr]
    parts = (matrix.data[is_kept], places[is_kept], starts)
    dropped = int(np.count_nonzero(matrix.data[~is_kept]))
    return sparse.csr_matrix(parts, (matrix.shape[0], len(columns))), dropped
