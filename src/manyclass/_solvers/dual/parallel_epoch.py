"""One epoch on several threads, with the same result each time.

The rows are dealt to the threads, and the epoch is cut into a few *rounds*. In a round, a thread
steps its rows against private copies of the weights that another thread also needs, and the
changes are then added up. Along a feature that one thread settles by itself within a round, that
sum would overshoot. So a thread works with the feature's step size times CoCoA's scaling *sigma*,
as if the others did the same, by a factor of up to the number of threads. Rounds are short, so most
are hardly scaled.

Each epoch deals the rows anew. If a thread kept its rows, their duals would keep fitting that
thread's own weights, and the gap would close ten times more slowly.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._data.dataset import Dataset
from manyclass._data.kernels import Packed
from manyclass._numerics.jit import kernel, read_only
from manyclass._numerics.simd import item, lanes, load, padded_copy, padded_zeros, splat, store
from manyclass._numerics.threads import even_spans, map_parts, map_spans
from manyclass._solvers.dual.config import DualConfig

# Steps some rows in order: it takes the rows, the order, the features' step sizes and the weights.
UpdateRows: TypeAlias = Callable[[Packed, Integers, Floats, Floats], None]

_WORK_PER_ROW = 60  # Vector operations, beside the products.


class Round(NamedTuple):
    orders: Sequence[Integers]  # One for each thread.
    shared: Integers | None = None  # The features that need copies, unless all get them.


class ParallelEpoch:
    """The threads of a run. With one, it does no more than call the update."""

    def __init__(
        self, data: Dataset, config: DualConfig, n_threads: int, n_met: int, is_smooth: bool = True
    ) -> None:
        """An update meets ``n_met`` classes. ``is_smooth`` is said of the loss."""
        rows, (least_rounds, most_rounds), self._config = data.rows, config.rounds, config
        work = rows.n_entries * -(-n_met // 16) + _WORK_PER_ROW * rows.n_rows
        n_chunks = int(min(work / config.work_per_chunk, rows.n_rows / config.least_chunk))
        size = max(1, min(n_threads, config.most_threads, n_chunks // least_rounds))
        n_rounds = min(n_chunks // size, most_rounds)
        is_reused = rows.n_entries >= config.copy_reuse * rows.n_features * size * n_rounds
        self._copies_all = rows.is_dense or is_reused
        # A hinge on many sparse features needs about twice the epochs on two threads.
        pays = self._copies_all or (is_smooth and n_chunks >= config.least_sparse_chunks)
        if size == 1 or not pays:
            size, n_rounds, self._copies_all = 1, 1, True
        self.size, self.n_rounds, self._is_smooth = size, n_rounds, is_smooth
        if not self._copies_all:
            self.n_rounds = least_rounds  # These weights are many, and far from the cache.
            self._columns = np.empty_like(rows.packed.columns)
        self.packed = rows.packed
        self._room: Floats = np.zeros((0, 0))
        self._n_rows, self._n_classes = rows.n_rows, data.n_classes
        self._sigmas: Floats = np.ones(rows.n_features)

    def scaled(self, inverse_shape: Floats, column_squares: Floats) -> Floats:
        """Adopt step sizes of this shape, and return it as the threads will see it."""
        if self.size == 1:
            return inverse_shape
        loads = column_squares * inverse_shape  # Their sum is known: a row's load is about one.
        loads *= self._n_rows / (self._n_classes * self.size * self.n_rounds * loads.sum() + 1e-300)
        # A kink settles every direction.
        settled = loads / (1 + loads) if self._is_smooth else np.ones(len(loads))
        least = self._config.least_sigma * self.size
        self._sigmas = np.maximum(1 + (self.size - 1) * settled, least)
        return inverse_shape * self._sigmas

    def hosted(self, weights: Floats) -> Floats:
        """``weights``, moved if need be to where copies of some lines can follow them in memory."""
        if self._copies_all or weights.ctypes.data == self._room.ctypes.data:
            return weights
        # The pages that no copy reaches are never touched, and take no memory.
        self._room = padded_zeros((1 + self.size) * len(weights), weights.shape[1], weights.dtype)
        self._room[: len(weights)] = weights
        return self._room[: len(weights)]

    def plan(
        self,
        order_of: Callable[[Integers, np.random.Generator], Integers],
        rng: np.random.Generator,
        n_parts: int = 1,
    ) -> list[Round]:
        """The rounds of one epoch. Their number is a multiple of ``n_parts``."""
        owners = rng.integers(self.size, size=self._n_rows, dtype=np.uint8)
        rngs, n_rounds = rng.spawn(self.size), -(-self.n_rounds // n_parts) * n_parts
        marks = (self.size, n_rounds, 0 if self._copies_all else len(self._sigmas))
        is_needed = np.zeros(marks, np.uint8)

        def plan_for(thread: int) -> list[Integers]:
            order = order_of(np.flatnonzero(owners == thread), rngs[thread])
            chunks = [order[span] for span in even_spans(len(order), n_rounds)]
            for number in range(0 if self._copies_all else n_rounds):
                _mark_features(self.packed, chunks[number], is_needed[thread, number])
            return chunks

        orders = zip(*map_parts(plan_for, range(self.size)), strict=True)
        if self._copies_all:
            return [Round(chunks) for chunks in orders]
        is_needed[:, :, -1] = 1
        users = is_needed.sum(axis=0, dtype=np.uint8)
        return [
            Round(chunks, np.flatnonzero(n > 1)) for chunks, n in zip(orders, users, strict=True)
        ]

    def run(
        self,
        update_rows: UpdateRows,
        planned: Round,
        step_sizes: Floats,
        weights: Floats,
        is_class_major: bool = False,
    ) -> None:
        """``weights`` are :meth:`hosted`. Class-major ones are classes x features."""
        if self.size == 1:
            update_rows(self.packed, planned.orders[0], step_sizes, weights)
            return
        dtype, (n_lines, width) = weights.dtype, weights.shape
        scaled = (step_sizes * self._sigmas).astype(dtype)
        if (shared := planned.shared) is None:
            if (self._room.shape, self._room.dtype) != ((self.size * n_lines, width), dtype):
                self._room = padded_zeros(self.size * n_lines, width, dtype)
            shared, copies = np.arange(n_lines), self._room
        else:
            copies = self._room[n_lines : n_lines + self.size * len(shared)]
            scaled = np.concatenate([step_sizes, *[scaled[shared]] * self.size])

        def run_chunk(thread: int) -> None:
            order, start = planned.orders[thread], thread * len(shared)
            _spread(weights, shared, own := copies[start : start + len(shared)])
            if planned.shared is None:
                update_rows(self.packed, order, scaled, own)
                return
            # The thread's copies come last, as kernels look for the constant feature there.
            places = np.arange(n_lines)
            places[shared] = n_lines + start + np.arange(len(shared))
            _renumber(self.packed, order, places, self._columns)
            rows = self.packed._replace(columns=read_only(self._columns))
            update_rows(rows, order, scaled, self._room[: places[-1] + 1])

        map_parts(run_chunk, range(self.size))
        inverse_sigmas = (1 / self._sigmas).astype(dtype)
        by_line = np.ones(n_lines, dtype) if is_class_major else inverse_sigmas
        by_column = padded_copy((inverse_sigmas if is_class_major else np.ones(width))[None], dtype)
        map_spans(
            lambda span: _merge(weights, shared, copies, by_line, by_column, span.start, span.stop),
            len(shared),
            copies.size,
            self.size,
        )


@kernel
def _mark_features(rows: Packed, order: Integers, is_needed: Array) -> None:
    for row in order:
        for t in range(rows.starts[row], rows.starts[row + 1]):
            is_needed[np.uint32(item(rows.columns, t))] = 1


@kernel
def _renumber(rows: Packed, order: Integers, places: Integers, columns: Integers) -> None:
    for row in order:
        for t in range(rows.starts[row], rows.starts[row + 1]):
            columns[np.uint64(t)] = item(places, item(rows.columns, t))


@kernel
def _spread(weights: Floats, shared: Integers, copy: Floats) -> None:
    width = weights.shape[1]
    for i in range(len(shared)):
        for j in range(0, width, lanes(weights)):
            store(copy, i * width + j, load(weights, shared[i] * width + j))


@kernel
def _merge(
    weights: Floats,
    shared: Integers,
    copies: Floats,
    by_line: Floats,
    by_column: Floats,
    start: int,
    stop: int,
) -> None:
    """Add the changes of all copies, over sigma, to these of the shared lines."""
    width = weights.shape[1]
    for i in range(start, stop):
        line = shared[i]
        for j in range(0, width, lanes(weights)):
            before, change = load(weights, line * width + j), splat(weights, 0.0)
            for place in range(i, len(copies), len(shared)):
                change += load(copies, place * width + j) - before
            store(weights, line * width + j, before + change * load(by_column, j) * by_line[line])
