"""What a fit will take, from its shape alone, and how many shards keep that within memory."""

import math
from dataclasses import dataclass

from manyclass._core.memory import (
    available_bytes,
    block_bytes,
    fits_in_memory,
    format_bytes,
    short_of_memory,
)
from manyclass._disk.scratch import Scratch
from manyclass._disk.source import DiskSource
from manyclass._disk.spool import Loader
from manyclass._solvers.dual.memory import Footprint

_USUAL_SHARD = 2**26  # Larger ones are no faster, unless the weights are larger still.
_LEAST_ROWS = 256


@dataclass(frozen=True)
class Plan:
    n_rows: int
    row_bytes: float
    solver: Footprint

    @property
    def least_state_bytes(self) -> float:
        """What the dual solver keeps on all rows, with as few active classes as it can."""
        return self.n_rows * self.solver.least_row

    def shard_count(self) -> int:
        """It raises :class:`MemoryError` if not even a small shard fits."""
        row_bytes = self.row_bytes + self.solver.beside_duals + 2 * self.solver.duals
        weights = self.solver.weights()  # No shard can spare these.
        least = weights + min(_LEAST_ROWS, self.n_rows) * row_bytes
        if not fits_in_memory(least):
            raise short_of_memory(
                f"Even from disk, fitting {self.solver.n_features - 1:,} features and "
                f"{self.solver.n_classes:,} classes needs about {format_bytes(least)}",
                "Use fewer features or classes, or max_features. loss='sparse_hinge' (--loss) "
                "needs far less for many classes",
            )
        # Each visit copies the weights, so a shard should outweigh them. It needs room for copies.
        room = available_bytes() - weights
        n_bytes = min(room / 3, max(min(_USUAL_SHARD, room / 16), 4 * weights))
        # A power of two, so that the shards seldom change with what else is running.
        n_bytes = 2 ** math.floor(math.log2(max(n_bytes, 1)))
        return math.ceil(self.n_rows / max(n_bytes / row_bytes, _LEAST_ROWS))

    def new_scratch(self, n_other_rows: int = 0) -> Scratch:
        scratch = Scratch()
        rows = (self.n_rows + n_other_rows) * self.row_bytes
        scratch.require_room(rows + self.least_state_bytes)
        return scratch

    def source(self, loaders: list[Loader], scratch: Scratch) -> DiskSource:
        rows_in_memory = math.ceil(self.n_rows / len(loaders))
        return DiskSource(loaders, scratch, rows_in_memory, 2 * self.solver.duals)


@dataclass(frozen=True)
class SplitPlan:
    """The same for the sparse hinge loss, which writes the rows again in an order of its own."""

    n_rows: int
    row_bytes: float

    def shard_count(self) -> int:
        n_bytes = max(block_bytes(_USUAL_SHARD), _LEAST_ROWS * self.row_bytes)
        return math.ceil(self.n_rows * self.row_bytes / n_bytes)

    def new_scratch(self, n_other_rows: int = 0) -> Scratch:
        scratch = Scratch()
        scratch.require_room((2 * self.n_rows + n_other_rows) * self.row_bytes)
        return scratch

    def source(self, loaders: list[Loader], scratch: Scratch) -> DiskSource:
        """For rows that are only scored."""
        return DiskSource(loaders, scratch, 0, 0.0)
