"""The time and memory of a bound table, beside the time of the fit that it describes.

python benchmarks/bound_table.py FOLDER [NAME ...] [--C 100] [--show]
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import problems

from manyclass import LinearClassifier
from manyclass.bounds import bound_table


def timed(task):
    wall, cpu = time.perf_counter(), time.process_time()
    result = task()
    return result, f"{time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s CPU)"


def measure(rows: problems.Split, C: float | None, show: bool) -> str:
    model, fit_time = timed(lambda: LinearClassifier(C=C).fit(*rows))
    table, table_time = timed(lambda: bound_table(model, *rows))
    tracemalloc.start()  # In a run of its own, because tracing is slow.
    bound_table(model, *rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if show:
        print(table)
    return (
        f"fit {fit_time}  table {table_time}, {peak / 1e6:.0f} MB\n"
        f"{'':10} training error {table.observed_error:.4f}, norm {table.ball.radius:.4g}\n"
        f"{'':10} {table.tightest}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("names", nargs="*", default=["letter", "aloi", "wordnet"])
    parser.add_argument("--C", type=float, help="by default it is tuned")
    parser.add_argument("--show", action="store_true", help="print each whole table")
    arguments = parser.parse_args()
    for name in arguments.names:
        rows = problems.load(arguments.folder, name)
        LinearClassifier(C=1).fit(rows.X[::50], rows.y[::50] % 60)  # Compilation is not timed.
        print(f"{name:10} {measure(rows, arguments.C, arguments.show)}", flush=True)


if __name__ == "__main__":
    main()
