"""Work of uneven size, shared among threads so that the results do not depend on their number."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from manyclass._core.arrays import Integers
from manyclass._numerics.threads import map_parts

_A = TypeVar("_A")
_S = TypeVar("_S")
_T = TypeVar("_T")

_FEWEST_ENTRIES = 2**16


def spans_by_size(starts: Integers, size: int) -> list[slice]:
    """Runs of the lists that ``starts`` delimits, with about ``size`` entries in each run."""
    inner = np.searchsorted(starts, np.arange(size, starts[-1], size))
    ends = np.unique(np.concatenate([[0], inner, [len(starts) - 1]]))
    return [slice(*pair) for pair in pairwise(ends.tolist())]


def even_shares(starts: Integers, n_threads: int) -> list[slice]:
    """A run for each thread, or fewer if there are too few entries to repay it."""
    return spans_by_size(starts, max(int(starts[-1]) // n_threads + 1, _FEWEST_ENTRIES))


def shrinking_spans(starts: Integers, n_threads: int, least: int) -> list[slice]:
    """Few runs, of which the last have about ``least`` entries, so that threads end together."""
    ends, last = [0], len(starts) - 1
    while ends[-1] < last:
        done = starts[ends[-1]]
        size = (starts[-1] - done) // (2 * n_threads - 1)
        ends.append(min(int(np.searchsorted(starts, done + max(size, least))), last))
    return [slice(*pair) for pair in pairwise(ends)]


def map_chunks(
    task: Callable[[_A, _S], _T], chunks: Sequence[_A], workspaces: Sequence[_S]
) -> list[_T]:
    """A thread for each workspace takes the next chunk, until none is left."""
    waiting = list(enumerate(chunks))[::-1]
    results: dict[int, _T] = {}

    def work(workspace: _S) -> None:
        try:
            while True:
                try:
                    number, chunk = waiting.pop()
                except IndexError:
                    return
                results[number] = task(chunk, workspace)
        finally:
            waiting.clear()  # After an error or Ctrl-C, the other threads stop too.

    map_parts(work, workspaces[: len(chunks)])
    return [results[number] for number in range(len(chunks))]


def starts_of(counts: Integers) -> Integers:
    """Where each of some lists begins if they lie end to end, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts
