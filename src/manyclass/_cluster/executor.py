"""The sparse hinge loss's tasks, as Dask's own.

Each result follows from its task's arguments and from the source of the rows. The scheduler keeps
those, so it makes a lost result again by itself, and that is the same result.
"""

import math
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from manyclass._cluster.resident import spare_bytes
from manyclass._cluster.tasks import live_workers, results, submit
from manyclass._core.arrays import Array
from manyclass._numerics.threads import blas_threads


class Parcel:
    """A value that Dask can weigh and move, but does not look into.

    Dask would strip named tuples of their names, and hand arrays over unaligned or read-only.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> Any:
        return _Sealed, self.contents()

    def __sizeof__(self) -> int:
        header, buffers = self.contents()
        return len(header) + sum(buffer.nbytes for buffer in buffers)

    def contents(self) -> tuple[bytes, list[Array]]:
        buffers: list[pickle.PickleBuffer] = []
        header = pickle.dumps(self.value, protocol=5, buffer_callback=buffers.append)
        return header, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]


class _Sealed(Parcel):
    """One that has travelled. The scheduler passes it on unopened."""

    def __init__(self, header: bytes, buffers: list[Array]) -> None:
        self._contents: tuple[bytes, list[Array]] | None = header, buffers

    @cached_property
    def value(self) -> Any:
        if (contents := self._contents) is None:  # Another thread has just opened it.
            return vars(self)["value"]
        buffers = [buffer.copy() for buffer in contents[1]]
        value = vars(self).setdefault("value", pickle.loads(contents[0], buffers=buffers))
        self._contents = None
        return value

    def contents(self) -> tuple[bytes, list[Array]]:
        return self._contents or super().contents()


class ClusterExecutor:
    """An :class:`Executor`, with a partition for each worker thread."""

    n_threads, room = 1, math.inf

    def __init__(self, client: Any) -> None:
        self._client = client
        self.n_partitions()

    def n_partitions(self) -> int:
        threads = live_workers(self._client)
        turns = range(max(threads.values()))
        self._places = [worker for turn in turns for worker in threads if turn < threads[worker]]
        return len(self._places)

    def has_room_for(self, n_bytes: float) -> bool:
        threads = live_workers(self._client)
        crowd = max(Counter(worker.rpartition(":")[0] for worker in threads).values())
        spare = self._client.run(spare_bytes, crowd, workers=list(threads), on_error="ignore")
        return all(room >= n_bytes * threads[worker] for worker, room in spare.items())

    def submit(self, task: Callable[..., Any], *arguments: Any, at: int | None = None) -> Any:
        from distributed import Future

        held = {k: each for k, each in enumerate(arguments) if isinstance(each, Future)}
        plain = [None if k in held else each for k, each in enumerate(arguments)]
        call = partial(manyclass_task, Parcel((task, plain, list(held))))
        place = None if at is None else self._places[at % len(self._places)]
        name = getattr(task, "__name__", "part").strip("_")
        return submit(self._client, call, *held.values(), at=place, name=f"manyclass_{name}")

    def cached(self, held: Any) -> Any:
        return held

    stored = cached

    def results(self, held: Iterable[Any]) -> Iterator[Any]:
        return (parcel.value for parcel in results(self._client, list(held)))


def manyclass_task(call: Parcel, *held: Parcel) -> Parcel:
    task, arguments, places = call.value
    arguments = list(arguments)
    for place, parcel in zip(places, held, strict=True):
        arguments[place] = parcel.value
    with blas_threads(1), np.errstate(all="ignore"):
        return Parcel(task(*arguments))
