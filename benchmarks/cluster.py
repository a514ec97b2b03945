"""Fits on a cluster: two workers against one, and what more shards cost in rounds and bytes.

    python benchmarks/cluster.py speed FOLDER     # Needs a quiet machine with two cores.
    python benchmarks/cluster.py rounds FOLDER    # Counts only, in this process.

FOLDER holds mnist.npz and aloi.npz.
"""

import argparse
import os
import pickle
import time
import warnings
from collections import defaultdict
from pathlib import Path

for _pool in ("OMP", "OPENBLAS", "MKL"):  # Before any of them loads.
    os.environ[f"{_pool}_NUM_THREADS"] = "1"

import dask  # noqa: E402
import dask.array as da  # noqa: E402
import numpy as np  # noqa: E402
import problems  # noqa: E402
from distributed import wait  # noqa: E402

from manyclass import LinearClassifier  # noqa: E402
from manyclass._cluster.local import local_client  # noqa: E402
from manyclass._data.base import Shard  # noqa: E402
from manyclass._data.dataset import Dataset  # noqa: E402
from manyclass._data.rows import Rows, compact  # noqa: E402
from manyclass._data.sharded import ShardedData  # noqa: E402
from manyclass._training.shards.sharded_rows import ShardedRows  # noqa: E402

ALOI = {"C": 100, "tol": 1e-3}
PROBLEMS = {"mnist": {"C": 0.1, "tol": 1e-4}, "aloi": ALOI, "aloi100": ALOI}
USUAL = {"speed": ["mnist", "aloi"], "rounds": ["mnist", "aloi100"]}
MOST_SWEEPS = 400


def load(folder: Path, name: str) -> problems.Split:
    """Shuffled. ``aloi100`` is the first hundred classes of ``aloi``."""
    X, y = problems.load(folder, name.removesuffix("100"))
    rows = np.flatnonzero(y < 100) if name == "aloi100" else np.arange(len(y))
    rows = np.random.default_rng(0).permutation(rows)
    return problems.Split(X[rows], y[rows])


class CountingPartitions:
    """A partition for each shard, run in turn. It counts a cluster's traffic with one."""

    rows_in_memory, room_per_row = 0, 1e9

    def __init__(self, shards: list[Dataset]) -> None:
        self.shards, self.n_partitions = shards, len(shards)
        self.traffic: list[float] = []

    def new_store(self):
        return defaultdict(dict)

    def run(self, job, store=None):
        store, sent = self.new_store() if store is None else store, pickle.dumps(job)
        answers = [
            pickle.dumps(pickle.loads(sent)([lambda k=k, data=data: Shard(data, k, store[k])]))
            for k, data in enumerate(self.shards)
        ]
        self.traffic.append(len(sent) + np.mean([len(answer) for answer in answers]))
        return [pickle.loads(answer) for answer in answers]


def counted_fit(data: problems.Split, order: np.ndarray, n_shards: int, options: dict):
    matrix, n_classes = data.X, int(data.y.max()) + 1
    partitions = CountingPartitions(
        [
            Dataset(Rows(matrix[rows], intercept=True), data.y[rows], np.ones(len(rows)), n_classes)
            for rows in np.array_split(order, n_shards)
        ]
    )
    rows = ShardedRows(ShardedData(partitions), np.arange(n_classes))
    return LinearClassifier(**options, max_iter=MOST_SWEEPS).fit(rows, None), partitions.traffic


def rounds(folder: Path, names: list[str], counts: list[int]) -> None:
    print("data    order     shards  epochs  rounds  kB a round and shard  MB in all  CPU s  gap")
    for name in names:
        data = load(folder, name)
        data, shuffled = data._replace(X=compact(data.X)), np.arange(len(data.y))
        by_label = np.argsort(data.y, kind="stable")
        runs = [("shuffled", shuffled, count) for count in counts]
        for kind, order, n_shards in [*runs, ("by label", by_label, 2)]:
            began = time.process_time()
            model, traffic = counted_fit(data, order, n_shards, PROBLEMS[name])
            print(
                f"{name:7} {kind:9} {n_shards:6} {model.n_iter_:7} {len(traffic):7} "
                f"{np.mean(traffic) / 1e3:20,.0f} {sum(traffic) * n_shards / 1e6:10,.0f} "
                f"{time.process_time() - began:6.1f}  {model.gap_:.1e}",
                flush=True,
            )


def best_time(X, y, name: str) -> tuple[float, int]:
    """The whole of ``fit``, after a short one that loads the compiled code."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        LinearClassifier(**PROBLEMS[name], max_iter=1).fit(X, y)
    times = []
    while len(times) < 3 and sum(times) < 5:
        began = time.perf_counter()
        model = LinearClassifier(**PROBLEMS[name]).fit(X, y)
        times.append(time.perf_counter() - began)
    assert model.gap_ <= model.tol
    return min(times), model.n_iter_


def speed(folder: Path, names: list[str]) -> None:
    """The rows are shuffled, and on the workers before the clock starts, a block for each."""
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
    for name in names:
        X, y = load(folder, name)
        found = {"in memory": best_time(X, y, name)}
        for n_workers in (1, 2):
            with local_client(n_workers) as client, client.as_current():
                rows = client.persist(da.from_array(X, (-(-len(y) // n_workers), -1)))
                wait(rows)
                found[f"{n_workers} worker(s)"] = best_time(rows, y, name)
        for where, (seconds, epochs) in found.items():
            print(f"{name:7} {where:12} {seconds:6.2f} s {epochs:4} epochs")
        ratio = found["1 worker(s)"][0] / found["2 worker(s)"][0]
        print(f"{name:7} two workers are {ratio:.2f} times as fast as one", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mode", choices=["speed", "rounds"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", nargs="+", choices=list(PROBLEMS))
    parser.add_argument("--shards", nargs="+", type=int, default=[1, 2, 4, 8, 16, 32])
    given = parser.parse_args()
    if given.mode == "speed":
        speed(given.folder, given.data or USUAL[given.mode])
    else:
        rounds(given.folder, given.data or USUAL[given.mode], given.shards)
