"""Shards in this process, behind the interface that files and clusters have."""

import pickle
from collections import defaultdict

import numpy as np

from manyclass._data.base import Shard
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._data.sharded import ShardedData


class PickledPartitions:
    """Jobs and results are pickled, as they would be on their way to and from a worker."""

    rows_in_memory = 0
    room_per_row = 1e6

    def __init__(self, shards, n_partitions):
        self.shards, self.n_partitions = shards, n_partitions
        self.before_job = lambda store: None

    def new_store(self):
        return defaultdict(dict)

    def run(self, job, store=None):
        store = self.new_store() if store is None else store
        self.before_job(store)
        loaders = [lambda k=k: Shard(self.shards[k], k, store[k]) for k in range(len(self.shards))]
        partitions = [
            loaders[partition :: self.n_partitions] for partition in range(self.n_partitions)
        ]
        return [sent(sent(job)(partition)) for partition in partitions]


def sent(value):
    return pickle.loads(pickle.dumps(value))


def sharded(X, y, n_shards, n_partitions):
    shards = [
        Dataset(
            Rows(X[rows], intercept=True),
            y[rows].astype("i4"),
            np.ones(len(rows)),
            int(y.max()) + 1,
        )
        for rows in np.array_split(np.arange(len(y)), n_shards)
    ]
    return ShardedData(PickledPartitions(shards, n_partitions))
