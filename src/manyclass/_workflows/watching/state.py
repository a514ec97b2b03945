"""A monitor's file, and its memory of the rows that it has counted."""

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
_LEAST_PREFIX = 20  # Fewer rows could start another file by chance.
_MOST_BYTES = 2**28


@dataclass(frozen=True)
class Counted:
    files: tuple[tuple[PositiveCount, int], ...] = ()  # Each one's rows, and its fingerprints' sum.
    latest: bytes = b""  # The fingerprints of the latest rows.

    def __post_init__(self) -> None:
        if len(self.latest) % 8:
            raise ValueError("the fingerprints are cut short")

    def after(self, fingerprints: Array) -> tuple["Counted", Array]:
        """With these rows, and which of them are new.

        A file may come again, in any order, or grow, or overlap others. Rows that recur no more
        often than chance would have them are new, since leaving them out would bias the rest.
        """
        n_rows, sums = len(fingerprints), fingerprints.cumsum(dtype=np.uint64)
        starts = (
            size
            for size, total in self.files
            if min(n_rows, _LEAST_PREFIX) <= size <= n_rows and int(sums[size - 1]) == total
        )
        is_new = np.arange(n_rows) >= max(starts, default=0)
        known, rest = np.frombuffer(self.latest, "<u8"), fingerprints[is_new]
        if len(rest) and len(known) and are_reused(known, rest):
            is_new[is_new] = ~np.isin(rest, known)
        if not is_new.any():
            return self, is_new
        latest = np.append(known, fingerprints[is_new])[-_REMEMBERED_ROWS:].astype("<u8")
        return Counted((*self.files, (n_rows, int(sums[-1]))), latest.tobytes()), is_new


@dataclass(frozen=True, kw_only=True)
class State:
    format: Literal["manyclass monitor 1"]
    model_hash: str
    max_error: Share | None
    watch: Watch
    inputs: Counted = Counted()
    labelled: Counted = Counted()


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
