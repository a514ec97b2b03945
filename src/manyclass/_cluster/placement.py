"""Which worker thread takes which shards."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

_EVEN_ENOUGH = 1.05  # A round lasts as long as its fullest partition.


class PlacedPartition(NamedTuple):
    worker: str
    shards: list[int]


def partitions_at(
    sizes: Sequence[int], homes: Sequence[str], threads: Mapping[str, int]
) -> list[PlacedPartition]:
    """Each worker's shards, dealt to its threads. Some partitions may be empty."""
    partitions = []
    for worker, count in threads.items():
        own = [shard for shard, home in enumerate(homes) if home == worker]
        partitions += [PlacedPartition(worker, shards) for shards in _dealt(sizes, own, count)]
    return partitions


def even_homes(sizes: Sequence[int], homes: Sequence[str], threads: Mapping[str, int]) -> list[str]:
    """A worker for each shard, so that the partitions are even and few shards move."""
    partitions = partitions_at(sizes, homes, threads)
    loads = [sum(sizes[shard] for shard in partition.shards) for partition in partitions]
    while max(loads) > _EVEN_ENOUGH * sum(loads) / len(loads) or not min(loads):
        light = loads.index(min(loads))
        # Moving a shard of size s across a difference d lowers the sum of squares by 2 s (d - s).
        gain, heavy, shard = max(
            (sizes[shard] * (loads[place] - loads[light] - sizes[shard]), place, shard)
            for place, partition in enumerate(partitions)
            for shard in partition.shards
        )
        if gain <= 0:
            break
        partitions[heavy].shards.remove(shard)
        partitions[light].shards.append(shard)
        loads[heavy], loads[light] = loads[heavy] - sizes[shard], loads[light] + sizes[shard]
    found = {shard: partition.worker for partition in partitions for shard in partition.shards}
    return [found[shard] for shard in range(len(sizes))]


def can_be_even(sizes: Sequence[int], n_partitions: int) -> bool:
    hands = _dealt(sizes, range(len(sizes)), n_partitions)
    fullest = max(sum(sizes[shard] for shard in hand) for hand in hands)
    return fullest <= _EVEN_ENOUGH * sum(sizes) / n_partitions


def _dealt(sizes: Sequence[int], shards: Sequence[int], n_hands: int) -> list[list[int]]:
    """The largest first, each to the lightest hand."""
    hands: list[list[int]] = [[] for _ in range(n_hands)]
    loads = [0] * n_hands
    for shard in sorted(shards, key=lambda shard: -sizes[shard]):
        hands[lightest := loads.index(min(loads))].append(shard)
        loads[lightest] += sizes[shard]
    return [sorted(hand) for hand in hands]
