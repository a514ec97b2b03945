"""A monitor's file, and its memory of the rows that it has counted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from manyclass._certificates.fingerprints import are_reused
from manyclass._certificates.watch import Watch
from manyclass._core.arrays import Array
from manyclass._core.atomic import replacing
from manyclass._core.errors import InputError
from manyclass._core.ranges import PositiveCount, Share

_REMEMBERED_ROWS = 2**18
_LEAST_PREFIX = 20  # Fewer rows, of inputs that recur, could start another file by chance.
_MOST_DOUBTFUL = 0.01  # The share of a file that may be left out without being surely old.
_MOST_BYTES = 2**28


@dataclass(frozen=True)
class Counted:
    files: tuple[tuple[PositiveCount, int], ...] = ()  # Each one's rows, and its fingerprints' sum.
    latest: bytes = b""  # The fingerprints of the latest rows,
    groups: bytes = b""  # and of the latest groups' names.

    def __post_init__(self) -> None:
        if len(self.latest) % 8 or len(self.groups) % 8:
            raise ValueError("the fingerprints are cut short")

    def after(self, fingerprints: Array, groups: Array | None = None) -> tuple["Counted", Array]:
        """With these rows, and which of them are new. ``groups`` are fingerprints too.

        A file may come again, in any order, or grow, or overlap others. Rows that recur no more
        often than chance would have them are new, since leaving them out would bias the rest.
        """
        n_rows, known_groups = len(fingerprints), self.groups
        is_new = np.arange(n_rows) >= self._n_leading(fingerprints)
        if groups is None:
            is_new[is_new] = ~self._overlap(fingerprints[is_new])
        else:
            is_new &= ~np.isin(groups, np.frombuffer(known_groups, "<u8"))
            known_groups = _with_latest(known_groups, np.unique(groups[is_new]))
        if not is_new.any():
            return self, is_new
        files = (*self.files, (n_rows, int(fingerprints.sum(dtype=np.uint64))))
        return Counted(files, _with_latest(self.latest, fingerprints[is_new]), known_groups), is_new

    def _n_leading(self, fingerprints: Array) -> int:
        """How many of the first rows are an earlier file, or the latest rows in their order."""
        n_rows, sums = len(fingerprints), fingerprints.cumsum(dtype=np.uint64)
        known = np.frombuffer(self.latest, "<u8")
        # Whether so many rows hold an input that nothing suggests could recur.
        has_rare = np.logical_or.accumulate(~_recur(fingerprints, known))
        sizes = [
            size
            for size, total in self.files
            if size <= n_rows
            and int(sums[size - 1]) == total
            and (size >= min(n_rows, _LEAST_PREFIX) or has_rare[size - 1])
        ]
        tails = known[::-1][:n_rows].cumsum(dtype=np.uint64)
        n_changes = np.append(0, fingerprints[1:] != fingerprints[:-1]).cumsum()
        is_telling = (has_rare | (n_changes >= _LEAST_PREFIX))[: len(tails)]
        ends = 1 + np.flatnonzero((tails == sums[: len(tails)]) & is_telling)[::-1]
        aligned = (n for n in ends.tolist() if np.array_equal(known[-n:], fingerprints[:n]))
        return max([*sizes, next(aligned, 0)])

    def _overlap(self, fingerprints: Array) -> Array:
        """Which rows came before, where their order does not tell."""
        known = np.frombuffer(self.latest, "<u8")
        if not (len(fingerprints) and len(known) and are_reused(known, fingerprints)):
            return np.zeros(len(fingerprints), bool)
        is_old = np.isin(fingerprints, known)
        if not is_old.all() and (is_old & _recur(fingerprints, known)).mean() > _MOST_DOUBTFUL:
            raise InputError(
                "Some of these rows were counted before, and many inputs recur, so the new rows "
                "cannot be told from the old. Give only the new ones, or keep a log's rows in the "
                "order in which they came."
            )
        return is_old


def _recur(fingerprints: Array, known: Array) -> Array:
    """Whether each is there more than once, or more than once among the ``known``."""
    found = (np.unique(each, return_counts=True) for each in (fingerprints, known))
    return np.isin(fingerprints, np.concatenate([values[counts > 1] for values, counts in found]))


def _with_latest(kept: bytes, fingerprints: Array) -> bytes:
    return (kept + fingerprints.astype("<u8").tobytes())[-8 * _REMEMBERED_ROWS :]


@dataclass(frozen=True, kw_only=True)
class State:
    format: Literal["manyclass monitor 1"]
    model_hash: str
    max_error: Share | None
    watch: Watch
    inputs: Counted = Counted()
    labelled: Counted = Counted()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """A second monitor waits, since one of two that began from the same counts would be lost."""
    from filelock import FileLock  # It is slow to import.

    target = path.resolve()
    with FileLock(target.with_name(f".{target.name}.lock")):
        yield


def read_state(path: Path) -> State | None:
    """None if there is none yet."""
    if not path.exists() or not path.stat().st_size:
        return None
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError("it is too large")
        return msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=State)
    except (msgspec.DecodeError, RecursionError, ValueError) as error:
        raise InputError(
            f"{path} is no monitor's state, or is damaged ({error}). It was left as it is. Restore "
            "it, or give a new path to start again."
        ) from None


def write_state(path: Path, state: State) -> None:
    with replacing(path) as stream:
        stream.write(msgspec.json.encode(state))
