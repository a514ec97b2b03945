"""Computing Dask collections so that their rows stay in step.

Dask optimises an array that comes from a data frame on its own. So ``X`` and ``y`` each get a copy
of the steps behind them, and a step whose order is left to chance orders them differently.
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from manyclass._core.arrays import is_dask

Graph = dict[Any, Any]

_DISK_WRITE = "shuffle-partition-"  # Dask's name for a task that appends to a shuffle's files.


def computed_together(*values: Any) -> list[Any]:
    """The values in memory. Those that are no Dask collections come back as they are."""
    if not (lazy := [_optimised(value) for value in values if is_dask(value)]):
        return list(values)
    from dask.base import get_scheduler

    graph = _merged(lazy)
    _put_in_step(graph, any(_is_rows_in_memory(value) for value in values))
    blocks = get_scheduler(collections=lazy[:1])(graph, [it.__dask_keys__() for it in lazy])
    endings = zip(blocks, (it.__dask_postcompute__() for it in lazy), strict=True)
    found = (join(own, *arguments) for own, (join, arguments) in endings)
    return [next(found) if is_dask(value) else value for value in values]


def block_futures(client: Any, values: Sequence[Any]) -> list[list[Any]]:
    """For each Dask collection among the values, a future for each of its blocks, in order."""
    from dask.core import flatten
    from distributed import futures_of

    lazy = [value for value in values if is_dask(value)]
    graph = _merged(optimised := [_optimised(value) for value in lazy])
    n_arrays = sum(hasattr(value, "chunks") for value in lazy)
    has_copies, has_disk = _put_in_step(graph, any(map(_is_rows_in_memory, values)))
    if has_disk or (n_arrays and (has_copies or n_arrays < len(lazy))):
        keys = [list(flatten(value.__dask_keys__())) for value in optimised]
        return list(client.get(graph, keys, sync=False))
    # Dask optimises collections of one kind together, and then shares their steps by itself.
    return [sorted(futures_of(held), key=lambda it: it.key[1:]) for held in client.persist(lazy)]


def _is_rows_in_memory(value: Any) -> bool:
    return not is_dask(value) and hasattr(value, "__len__") and not isinstance(value, str)


def _optimised(collection: Any) -> Any:
    return collection.optimize() if hasattr(collection, "map_partitions") else collection


def _merged(collections: Sequence[Any]) -> Graph:
    return {key: task for it in collections for key, task in it.__dask_graph__().items()}


def _put_in_step(graph: Graph, has_rows_in_memory: bool) -> tuple[bool, bool]:
    """Whether a step would have run twice, and whether a shuffle on disk had to be ordered."""
    has_copies, has_disk = _share_steps(graph), _order_disk_shuffles(graph)
    if has_disk and has_rows_in_memory:
        warnings.warn(
            "These rows go through a Dask shuffle on disk, which may order them differently each "
            "time, so values in memory may not belong to the rows that they meet. Give them all "
            "as Dask collections, or call persist() on the data frame before taking any from it.",
            stacklevel=2,
        )
    return has_copies, has_disk


def _share_steps(graph: Graph) -> bool:
    """Take apart the fused tasks that hold a step which another task runs too."""
    fused = {key: task.args for key, task in graph.items() if _is_fused(task)}
    counts = Counter([*graph, *(step for steps, *_ in fused.values() for step in steps)])
    shared = [key for key, (steps, *_) in fused.items() if any(counts[s] > 1 for s in steps)]
    for key in shared:
        steps, last = fused[key][:2]
        graph[key] = last
        graph.update(steps)
    return bool(shared)


def _is_fused(task: Any) -> bool:
    return getattr(getattr(task, "func", None), "__name__", "") == "_execute_subgraph"


def _order_disk_shuffles(graph: Graph) -> bool:
    """Its rows come out in the order in which they were written, so write one block at a time."""
    shuffles = defaultdict(list)
    for key in graph:
        if isinstance(key, tuple) and str(key[0]).startswith(_DISK_WRITE):
            shuffles[key[0]].append(key)
    for writes in shuffles.values():
        for earlier, key in pairwise(sorted(writes)):
            graph[key] = (_after, earlier, graph[key])
    return any(len(writes) > 1 for writes in shuffles.values())


def _after(_earlier: Any, result: Any) -> Any:
    return result
