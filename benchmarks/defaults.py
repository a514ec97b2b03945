"""Test accuracy, time and peak memory of the default fit, each data set in a new process.

python benchmarks/defaults.py FOLDER [NAME ...] [--C 100] [--kernel rbf]
"""

import argparse
import multiprocessing
import time
from pathlib import Path

import problems
from timing import peak_megabytes

NAMES = ["letter", "mnist", "news20", "banking77", "clinc150", "omniglot", "aloi", "wordnet"]


def measure(folder: Path, name: str, C: float | None, n_jobs: int, kernel: str | None) -> str:
    from manyclass import KernelClassifier, LinearClassifier

    train = problems.load(folder, name)
    model = KernelClassifier(kernel=kernel) if kernel else LinearClassifier()
    model.set_params(C=C, n_jobs=n_jobs)
    began = time.perf_counter()
    model.fit(*train)
    seconds = time.perf_counter() - began
    megabytes = peak_megabytes()
    accuracy = model.score(*problems.load(folder, name, "test"))
    return (
        f"{name:10} accuracy {accuracy:.2%}  C {model.C_:<6.3g} gap {model.gap_:.0e} "
        f"{seconds:6.1f} s  process peak {megabytes:,.0f} MB"
    ) + (f"  {model.approximation_}, gamma {model.gamma_}" if kernel else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--C", type=float, help="by default it is tuned")
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--kernel", help="by default the model is linear")
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            job = (arguments.folder, name, arguments.C, arguments.n_jobs, arguments.kernel)
            print(pool.apply(measure, job), flush=True)


if __name__ == "__main__":
    main()
