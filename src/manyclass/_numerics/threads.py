"""Our own threads, and the number that BLAS may use."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

_A = TypeVar("_A")
_T = TypeVar("_T")

_WORK_PER_THREAD = 2**19  # Entries of a matrix whose reading repays the waking of a thread.
_LEAVE = 4  # After holding the caller up, the helpers rest for so many times as long.


class _Helpers:
    """They sleep while they wait: spinning is quicker on an idle machine, and ruins a busy one."""

    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool, self._back_at = pool, 0.0

    def map(self, task: Callable[[_A], _T], parts: list[_A]) -> list[_T]:
        """The caller takes the first part, and then any that no helper has begun."""
        if (began := time.perf_counter()) < self._back_at:
            return [task(part) for part in parts]
        # The context holds NumPy's settings for overflow.
        futures = [self._pool.submit(copy_context().run, task, part) for part in parts[1:]]
        try:
            results = [task(parts[0])]
            alone = len(parts) * (time.perf_counter() - began)
            for part, future in zip(parts[1:], futures, strict=True):
                results.append(task(part) if future.cancel() else future.result())
        finally:
            for future in futures:
                future.cancel()
        now = time.perf_counter()
        self._back_at = now + _LEAVE * (now - began - alone)
        return results


_helpers: ContextVar[_Helpers | None] = ContextVar("helpers", default=None)


@contextmanager
def keeping_threads(count: int) -> Iterator[None]:
    """Let :func:`map_parts` reuse threads. None outlives the block, so a later fork is safe."""
    if count < 2 or _helpers.get():
        yield
        return
    with ThreadPoolExecutor(count - 1, "manyclass") as pool:
        token = _helpers.set(_Helpers(pool))
        try:
            yield
        finally:
            _helpers.reset(token)


def map_parts(task: Callable[[_A], _T], parts: Iterable[_A]) -> list[_T]:
    """Run ``task`` on the parts side by side. The results do not depend on who ran which."""
    parts = list(parts)
    if len(parts) < 2:
        return [task(part) for part in parts]
    with keeping_threads(len(parts)):
        helpers = _helpers.get()
        assert helpers is not None
        return helpers.map(task, parts)


def even_spans(count: int, n_parts: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(count * k // n_parts for k in range(n_parts + 1))]


def map_spans(task: Callable[[slice], _T], count: int, work: int, n_threads: int) -> list[_T]:
    """Run ``task`` on even parts of ``range(count)``, on as many threads as ``work`` repays."""
    return map_parts(
        task, even_spans(count, max(1, min(n_threads, count, work // _WORK_PER_THREAD)))
    )


class _BlasLimits:
    """Most BLAS libraries have one setting for the whole process.

    A limit restores what it found, which is wrong once limits end in another order than they began.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._in_force: dict[Any, tuple[int, int]] = {}  # Threads and counts, oldest first.
        self._first: Any = None
        self._is_out_of_order = False

    @contextmanager
    def __call__(self, count: int) -> Iterator[None]:
        with self._lock:
            limit = _pools().limit(limits=count).__enter__()
            if not self._in_force:
                self._first, self._is_out_of_order = limit, False
            self._in_force[limit] = threading.get_ident(), count
        try:
            yield
        finally:
            with self._lock:
                self._is_out_of_order |= limit is not next(reversed(self._in_force))
                thread, _ = self._in_force.pop(limit)
                limit.__exit__(None, None, None)
                if self._is_out_of_order and not sys.is_finalizing():
                    self._mend(thread)

    def _mend(self, thread: int) -> None:
        """threadpoolctl reserves OpenBLAS for the thread that sets it, so a passing one does."""
        counts = list(self._in_force.values())
        if own := [count for other, count in counts if other == thread]:
            _pools().limit(limits=own[-1])
            return
        restore = self._first.restore_original_limits
        mend = partial(_pools().limit, limits=counts[-1][1]) if counts else restore
        (passing := threading.Thread(target=mend)).start()
        passing.join()


blas_threads = _BlasLimits()


@cache
def _pools() -> Any:
    """Finding the libraries takes as long as a small fit, so it is done once."""
    return ThreadpoolController().select(user_api="blas")
