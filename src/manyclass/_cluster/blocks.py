"""The blocks of rows of a Dask array or data frame, with their labels and weights beside them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import column_or_1d

from manyclass._cluster.clients import active_client
from manyclass._cluster.joint_graph import block_futures
from manyclass._cluster.tasks import checksum, require_same, results, submit
from manyclass._core.arrays import Array, Integers, is_dask
from manyclass._core.dask_input import in_whole_rows, plain
from manyclass._core.errors import InputError
from manyclass._core.wording import counted


class Part(NamedTuple):
    """What a task is given: some rows of one block of X, and as many values of each column."""

    X: Any
    columns: dict[str, Array]
    numbers: Integers  # Of these rows in all of X.


class _Block(NamedTuple):
    content: Any  # A future, or values that are in this process.
    start: int
    stop: int
    checksum: int | None


class _Segment(NamedTuple):
    block: _Block
    rows: range | Integers  # Within the block.


@dataclass(frozen=True)
class Blocks:
    """Blocks without rows are left out. The workers keep the rest for as long as this lives."""

    client: Any
    segments: list[_Segment]
    columns: Mapping[str, list[_Block]]

    @classmethod
    def of(cls, X: Any, **columns: Any) -> "Blocks":
        """A column has a value a row, in blocks of any sizes or in memory; None is left out."""
        client, given = active_client(), {"X": in_whole_rows(X), **columns}
        for name, column in columns.items():
            if is_dask(column) and getattr(column, "ndim", 0) not in (1, 2):
                raise InputError(f"{name} must be a Dask array or series, not {column!r}.")
        found = _computed(client, given)
        if not (blocks := found.pop("X")):
            raise InputError("X has no rows.")
        for name, column in columns.items():
            if column is not None and name not in found:
                values = flat(name, column)
                found[name] = [_Block(values, 0, len(values), None)]
        for name, pieces in found.items():
            if (count := pieces[-1].stop if pieces else 0) != blocks[-1].stop:
                rows = counted(blocks[-1].stop, "row")
                raise InputError(f"X has {rows}, but {name} has {count:,}.")
        return cls(client, [_Segment(b, range(b.stop - b.start)) for b in blocks], found)

    @property
    def sizes(self) -> list[int]:
        return [len(segment.rows) for segment in self.segments]

    def with_column(self, name: str, values: Array) -> "Blocks":
        return replace(self, columns={**self.columns, name: [_Block(values, 0, len(values), None)]})

    def take(self, rows: Integers) -> "Blocks":
        """``rows`` are sorted. Nothing is copied."""
        edges, segments = np.cumsum([0, *self.sizes]), []
        groups = np.split(rows, np.searchsorted(rows, edges[1:-1]))
        for (block, own), first, group in zip(self.segments, edges, groups, strict=False):
            if len(group):
                segments.append(_Segment(block, np.asarray(own)[group - first]))
        return replace(self, segments=segments)

    def cut(self, most_rows: int) -> "Blocks":
        segments = []
        for block, rows in self.segments:
            size = -(-len(rows) // -(-len(rows) // most_rows))
            segments += [_Segment(block, rows[at : at + size]) for at in range(0, len(rows), size)]
        return replace(self, segments=segments)

    def submit(self, task: Callable[[Part], Any]) -> list[Any]:
        """A future for each block. The task travels once, so it may hold a model."""
        sent, futures = submit(self.client, partial(_same, task)), []
        for block, rows in self.segments:
            pieces = [("X", block)] + [
                (name, _near(piece, block))
                for name, column in self.columns.items()
                for piece in column
                if piece.start < block.stop and block.start < piece.stop
            ]
            plan = [(name, piece._replace(content=None)) for name, piece in pieces]
            contents = [piece.content for _, piece in pieces]
            futures.append(submit(self.client, partial(_on_part, plan, rows), sent, *contents))
        return futures

    def fetch(self, name: str) -> Array:
        """A column's values, in this process."""
        return np.concatenate(self.map(partial(_column, name)))

    def without(self, name: str) -> tuple["Blocks", list[Any]]:
        """The same rows less a Dask column of any width, and its blocks in this process."""
        found = results(self.client, [piece.content for piece in self.columns[name]])
        for content, piece in zip(
            found := list(map(plain, found)), self.columns[name], strict=True
        ):
            require_same(checksum(content), piece.checksum or 0)
        return replace(self, columns={k: v for k, v in self.columns.items() if k != name}), found

    def map(self, task: Callable[[Part], Any]) -> list[Any]:
        return results(self.client, self.submit(task))


def flat(name: str, values: Any) -> Array:
    """As an estimator would read them from memory."""
    if isinstance(values, list | tuple) and len({isinstance(v, str) for v in values}) > 1:
        return np.fromiter(values, object)  # NumPy would turn 1 into "1".
    try:
        return column_or_1d(values)
    except ValueError:
        shape = np.shape(values)
        raise InputError(f"{name} must hold one value for each row, not shape {shape}.") from None


def _computed(client: Any, given: Mapping[str, Any]) -> dict[str, list[_Block]]:
    """The blocks of those that are Dask collections."""
    values = [
        it.rechunk({1: -1}) if is_dask(it) and getattr(it, "numblocks", ())[1:] > (1,) else it
        for it in given.values()
    ]
    names = [name for name, it in given.items() if is_dask(it)]
    futures = dict(zip(names, block_futures(client, values), strict=True))
    measuring = {
        name: [submit(client, _measured, future) for future in own] for name, own in futures.items()
    }
    found = {}
    for name, own in futures.items():
        sizes, sums = zip(*results(client, measuring[name]), strict=True)
        places = zip(own, sizes, accumulate(sizes), sums, strict=True)
        found[name] = [_Block(f, stop - size, stop, sum_) for f, size, stop, sum_ in places if size]
    return found


def _measured(block: Any) -> tuple[int, int]:
    return block.shape[0], checksum(plain(block))


def _near(piece: _Block, block: _Block) -> _Block:
    """Of values in this process, only the block's own are sent."""
    if piece.checksum is not None:
        return piece
    return block._replace(content=piece.content[block.start : block.stop], checksum=None)


def _column(name: str, part: Part) -> Array:
    return part.columns[name]


def _same(value: Any) -> Any:
    return value


def _on_part(
    plan: Sequence[tuple[str, _Block]],
    rows: range | Integers,
    task: Callable[[Part], Any],
    *contents: Any,
) -> Any:
    block, X = plan[0][1], plain(contents[0])
    pieces: dict[str, list[Array]] = {}
    for (name, piece), content in zip(plan, (X, *contents[1:]), strict=True):
        if piece.checksum is not None:
            require_same(checksum(content), piece.checksum)
        if name != "X":
            span = slice(max(block.start - piece.start, 0), block.stop - piece.start)
            pieces.setdefault(name, []).append(flat(name, content)[span])
    which = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
    if len(rows) < X.shape[0]:
        X = X.iloc[which] if hasattr(X, "iloc") else X[which]
    columns = {name: np.concatenate(own)[which] for name, own in pieces.items()}
    return task(Part(X, columns, block.start + np.asarray(rows)))
