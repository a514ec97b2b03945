"""Very many classes, on generated data: one large fit, or how an epoch grows with each size.

    python benchmarks/many_classes.py large [--n-jobs 2]
    python benchmarks/many_classes.py scaling

Each fit runs in a new process, whose peak memory includes the data.
"""

import argparse
import multiprocessing
import time
import warnings

from generated import long_tailed
from timing import peak_megabytes, warm_up

from manyclass import LinearClassifier

LARGE = {"n_rows": 400_000, "n_classes": 20_000, "n_features": 128}
SMALL = {"n_rows": 20_000, "n_classes": 2_000, "n_features": 32}
C, SWEEPS = 10, 6


def large(n_jobs: int) -> str:
    train = long_tailed(**LARGE)
    began = time.perf_counter()
    model = LinearClassifier(C=C, tol=1e-2, n_jobs=n_jobs, verbose=2).fit(*train)
    seconds, peak = time.perf_counter() - began, peak_megabytes()
    return (
        f"gap {model.gap_:.1e} after {model.n_iter_} epochs, {seconds:.0f} s, peak {peak:,.0f} MB, "
        f"accuracy {model.score(*long_tailed(**LARGE | {'n_rows': 10_000}, part=1)):.1%}"
    )


def epochs(sizes: dict[str, int]) -> tuple[float, float]:
    """Seconds an epoch, its share of the gap's passes included, and the peak in megabytes."""
    warnings.simplefilter("ignore")
    model = LinearClassifier(C=C, tol=0, max_iter=SWEEPS, solver="dual", n_jobs=1)
    warm_up(model, long_tailed(2_000, 2_000, 4))
    train = long_tailed(**sizes)
    began = time.process_time()
    model.fit(*train)
    return (time.process_time() - began) / model.n_iter_, peak_megabytes()


def in_new_process(job, argument):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(job, (argument,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=["large", "scaling"])
    parser.add_argument("--n-jobs", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.measure == "large":
        print(f"generated, {LARGE}: {in_new_process(large, arguments.n_jobs)}")
        return
    first = None
    for sizes in (SMALL, *(SMALL | {name: 10 * size} for name, size in SMALL.items())):
        found = in_new_process(epochs, sizes)
        first = first or found
        print(
            f"generated, {sizes}: {found[0]:.2f} s an epoch ({found[0] / first[0]:.1f}x), "
            f"{found[1]:,.0f} MB ({found[1] / first[1]:.1f}x)",
            flush=True,
        )


if __name__ == "__main__":
    main()
