"""The sparse hinge loss split by classes: its speed on two workers, and what more of them cost.

    python benchmarks/split.py speed [--rows N]    # Needs a quiet machine with two cores.
    python benchmarks/split.py counts [--rows N]   # Counts only, in this process.
    python benchmarks/split.py disk [--memory 200MB]  # Needs Linux.

The data are generated: short texts, or for disk, dense rows of three times the memory allowed.
Every fit must give the weights of the first, or the run stops.
"""

import argparse
import math
import os
import resource
import tempfile
import time
from collections import Counter
from multiprocessing import get_context

for _pool in ("OMP", "OPENBLAS", "MKL"):  # Before any of them loads.
    os.environ[f"{_pool}_NUM_THREADS"] = "1"

import dask  # noqa: E402
import dask.array as da  # noqa: E402
import numpy as np  # noqa: E402
import psutil  # noqa: E402
from distributed import wait  # noqa: E402
from generated import long_tailed, short_texts  # noqa: E402

from manyclass import LinearClassifier  # noqa: E402
from manyclass._cluster.executor import Parcel  # noqa: E402
from manyclass._cluster.local import local_client  # noqa: E402
from manyclass._core.memory import parse_bytes  # noqa: E402
from manyclass._solvers.working_set import ascent, shares  # noqa: E402
from manyclass._solvers.working_set.split_rows import SplitRows  # noqa: E402

PROJECTED_ROWS, PROJECTED_CLASSES = 10**8, 10**7


def problem(n_rows: int, rows_a_class: int):
    return short_texts(n_rows, n_rows // rows_a_class, n_rows // 2)


def fitted(X, y, like=None, **more):
    model = LinearClassifier(loss="sparse_hinge", C=2.5, tol=0.03, n_jobs=1, **more).fit(X, y)
    assert model.gap_ <= model.tol
    assert like is None or (model.sparse_coef_ != like.sparse_coef_).nnz == 0
    return model


def timed(X, y, like=None):
    began = time.perf_counter()
    return fitted(X, y, like), time.perf_counter() - began


def speed(given: argparse.Namespace) -> None:
    """The rows are on the workers, and the compiled code is loaded, before the clock starts."""
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "10GB"})
    (X, y), small = problem(given.rows, 5), problem(2000, 5)
    seconds, model = {}, None
    for n_workers in given.workers:
        if not n_workers:
            fitted(*small)
            model, seconds[0] = timed(X, y, model)
            print(f"In memory, one thread: {seconds[0]:.1f} s", flush=True)
            continue
        with local_client(n_workers) as client, client.as_current():
            fitted(da.from_array(small.X, (500, -1), asarray=False), small.y)
            rows = client.persist(da.from_array(X, (-(-len(y) // 4), -1), asarray=False))
            wait(rows)
            model, seconds[n_workers] = timed(rows, y, model)
        print(f"{n_workers} one-thread worker(s): {seconds[n_workers]:.1f} s", flush=True)
    if {1, 2} <= seconds.keys():
        print(f"Two workers are {seconds[1] / seconds[2]:.2f} times as fast as one. Target: 1.5.")


class Held:
    def __init__(self, value, home: int) -> None:
        self.value, self.homes, self.n_bytes = value, {home}, Parcel(value).__sizeof__()


class CountingExecutor:
    """It runs each task at once, and counts what a cluster would send."""

    n_threads, room = 1, math.inf

    def __init__(self, n_partitions: int) -> None:
        self.count, self.bytes = n_partitions, Counter()

    def n_partitions(self) -> int:
        return self.count

    def submit(self, task, *arguments, at=None) -> Held:
        held = [each for each in arguments if isinstance(each, Held)]
        if at is None:  # As Dask does: beside the largest argument.
            at = min(max(held, key=lambda each: each.n_bytes).homes) if held else 0
        at %= self.count
        self.bytes["client"] += Parcel(
            [a for a in arguments if not isinstance(a, Held)]
        ).__sizeof__()
        for each in held:
            kind = "rows" if hasattr(each.value, "indptr") else "weights"
            self.bytes[kind] += each.n_bytes * (at not in each.homes)
            each.homes.add(at)
        return Held(task(*(a.value if isinstance(a, Held) else a for a in arguments)), at)

    def cached(self, held: Held) -> Held:
        return held

    stored = cached

    def results(self, held):
        for each in held:
            self.bytes["client"] += each.n_bytes
            yield each.value


def counted_fit(X, y, n_partitions: int, like):
    """The model, the bytes a round, and the shares of the work and the rows that one worker has."""
    executor, ascents = CountingExecutor(n_partitions), []

    def divided(rows, starts, members, n_batches):
        division = shares.divided(rows, starts, members, n_batches)
        cells = [[cell.work for cell in own] for own in division.cells if own]
        held = max(len(cell.share.value.numbers) for own in division.cells for cell in own)
        ascents.append((sum(map(max, cells)), sum(map(sum, cells)), held, len(members)))
        return division

    spans = np.array_split(np.arange(len(y)), n_partitions)
    blocks = [Held(X[span], at) for at, span in enumerate(spans)]
    ascent.divided = divided
    model = fitted(SplitRows.of(executor, blocks, intercept=True), y, like)
    longest, whole, held, n_pairs = np.array(ascents).T
    traffic = {kind: executor.bytes[kind] / model.n_iter_ for kind in ("rows", "weights", "client")}
    return model, traffic, longest.sum() / whole.sum(), held.max() / len(y), n_pairs


def counts(given: argparse.Namespace) -> None:
    (X, y), model = problem(given.rows, PROJECTED_ROWS // PROJECTED_CLASSES), None
    n_bytes = X.data.nbytes + X.indices.nbytes
    print(f"{len(y):,} rows of {n_bytes / 1e6:.1f} MB in {y.max() + 1:,} classes. MB a round:\n")
    print("| Partitions | Rows | Weights | Client | Longest work | Most rows held |")
    print("|---|---|---|---|---|---|")
    for count in given.partitions:
        model, traffic, longest, held, n_pairs = counted_fit(X, y, count, model)
        sent = " | ".join(f"{size / 1e6:,.0f}" for size in traffic.values())
        print(f"| {count} | {sent} | {longest:.1%} | {held:.0%} |", flush=True)
    n_weights, factor = model.sparse_coef_.nnz, PROJECTED_ROWS / len(y)
    print(
        f"\nRounds: {model.n_iter_}. Ascents: {len(n_pairs)}. At most "
        f"{n_pairs.max() / len(y):.1f} pairs and {n_weights / len(y):.1f} weights a row.\n\n"
        f"A PROJECTION in proportion to the rows, for {PROJECTED_ROWS:,} in {PROJECTED_CLASSES:,} "
        f"classes on {count} partitions, in GB:"
    )
    sizes = {f"{kind}, sent a round": size for kind, size in traffic.items()} | {
        "rows in all": n_bytes,
        "rows on a worker": n_bytes * (held + 1 / count),
        "weights": 8 * n_weights,
        "weights and their index on a worker": 24 * n_weights,
        "pairs, rows' terms and weights on the client": 30 * n_pairs.max()
        + 120 * len(y)
        + 16 * n_weights,
    }
    for name, size in sizes.items():
        print(f"  {name}: {factor * size / 1e9:,.0f}")


def write_rows(path: str, n_rows: int, n_classes: int, n_features: int):
    X, y = long_tailed(n_rows, n_classes, n_features)
    order = np.argsort(y)
    np.save(path, X[order])
    return y[order]


def disk(given: argparse.Namespace) -> None:
    """The peak is the kernel's record of resident memory, with the mapped pages of files."""
    memory = parse_bytes(given.memory)
    shape = math.ceil(3 * memory / (4 * given.features)), given.classes, given.features
    with tempfile.TemporaryDirectory() as folder:
        with get_context("spawn").Pool(1) as pool:  # So that it adds nothing to the peak.
            y = pool.apply(write_rows, (path := f"{folder}/X.npy", *shape))
        X = np.load(path, mmap_mode="r")
        fitted(*long_tailed(2000, 20, 16))  # It loads the compiled code.
        before, began = psutil.Process().memory_info().rss, time.process_time()
        model, seconds = fitted(X, y, memory=memory), time.process_time() - began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
        print(
            f"{shape[0]:,} rows of {X.nbytes / 1e6:.0f} MB in {shape[1]:,} classes, under "
            f"{given.memory}: the fit adds {peak / 1e6:.0f} MB at its peak, and takes "
            f"{seconds:.0f} CPU seconds to a gap of {model.gap_:.3f}.",
            flush=True,
        )
        X, began = np.array(X), time.process_time()
        fitted(X, y, model)
        print(f"In memory it gives the same weights in {time.process_time() - began:.0f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    modes = parser.add_subparsers(required=True)
    for job, n_rows in ((speed, 1_400_000), (counts, 100_000)):
        modes.add_parser(job.__name__).set_defaults(job=job)
        modes.choices[job.__name__].add_argument("--rows", type=int, default=n_rows)
    modes.choices["speed"].add_argument(
        "--workers", nargs="+", type=int, default=[1, 2], help="0 is a fit in memory"
    )
    modes.choices["counts"].add_argument(
        "--partitions", nargs="+", type=int, default=[2, 4, 8, 16, 32, 64]
    )
    (from_disk := modes.add_parser("disk")).set_defaults(job=disk)
    from_disk.add_argument("--memory", default="200MB")
    from_disk.add_argument("--classes", type=int, default=500)
    from_disk.add_argument("--features", type=int, default=1536)
    given = parser.parse_args()
    given.job(given)
