"""What an encoder offers."""

from typing import NamedTuple, Protocol

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.csr import Csr
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._readers.batch import Batch

BLOCK_ENTRIES = 2**18  # Work on so many at a time needs no temporary copy of a whole matrix.
_LONGEST_TABLE = 2**24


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

    def encode(self, batch: Batch, *, for_scores: bool = False) -> tuple[Matrix, int]:
        """The features, and how many LIBSVM entries were dropped for an unknown index.

        Sparse features are SciPy's, but those ``for_scores`` may be a ``Csr``.
        """

    def describe(self) -> str: ...

    def feature_names(self) -> list[str]:
        """One name for each feature, for people to read."""

    def affine(self) -> Affine | None:
        """The whole encoding, if it only shifts and scales numbers."""


def require_width(batch: Batch, width: int) -> None:
    if batch.cells.shape[1] != width:
        raise InputError(
            f"{batch.origin.name} has {counted(batch.cells.shape[1], 'column')}, "
            f"but the model takes {width:,}."
        )


def require_sound(is_sound: object, what: str) -> None:
    """For what annotations cannot say of a record: a model file can put anything in it."""
    if not is_sound:
        raise ValueError(f"the record of {what} is unsound")


def are_floats(values: Floats, length: int, *, positive: bool = False) -> bool:
    if not (values.shape == (length,) and values.dtype.kind == "f" and np.isfinite(values).all()):
        return False
    return not positive or bool((values > 0).all())


def places_among(columns: Integers, indices: Integers) -> Integers:
    """Where each index is among the sorted ``columns``, or -1.

    Nothing here grows with the largest index, so one of two billion costs nothing.
    """
    if columns[-1] < min(_LONGEST_TABLE, 16 * len(indices)):
        table = np.full(columns[-1] + 2, -1, np.int32)
        table[columns] = np.arange(len(columns))
        return table.take(indices, mode="clip")
    places = np.searchsorted(columns, indices).clip(max=len(columns) - 1)
    return np.where(columns[places] == indices, places, -1).astype(np.int32)


def select_columns(matrix: Matrix, columns: Integers) -> tuple[Csr, int]:
    """The sorted ``columns`` of a CSR matrix that may be narrower, and the entries left out."""
    places, shape = places_among(columns, matrix.indices), (matrix.shape[0], len(columns))
    is_kept = places >= 0
    if is_kept.all():
        return Csr(matrix.data, places, matrix.indptr, shape), 0
    starts = np.concatenate([[0], np.cumsum(is_kept)])[matrix.indptr]
    dropped = int(np.count_nonzero(matrix.data[~is_kept]))
    return Csr(matrix.data[is_kept], places[is_kept], starts, shape), dropped
