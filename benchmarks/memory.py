"""The memory that a fit adds, beside the sizes that it should follow.

    python benchmarks/memory.py FOLDER [NAME ...] [--n-jobs 2]

It is the peak of the resident set during a fit in a new process, less the resident set before it.
It needs Linux.
"""

import argparse
import multiprocessing
import re
from pathlib import Path

import problems
from scipy import sparse

from manyclass import LinearClassifier

FITS = {"mnist": 0.1, "news20": 100, "clinc150": 100, "aloi": 100, "omniglot": 100, "wordnet": 100}


def resident(field: str) -> float:
    return (
        int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
    )


def measure(folder: Path, name: str, n_jobs: int) -> str:
    X, y = problems.load(folder, name)
    model = LinearClassifier(C=FITS[name], tol=1e-3, n_jobs=n_jobs)
    LinearClassifier(**model.get_params() | {"tol": 1}).fit(X[::4], y[::4])  # It loads the kernels.
    before = resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    model.fit(X, y)
    added, weights = resident("VmHWM") - before, model.coef_.nbytes / 1e6
    data = (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) / 1e6
    duals = 4 * len(y) * len(model.classes_) / 1e6
    return (
        f"{name:10} adds {added:6,.0f} MB; weights {weights:5.1f}, data {data:4.0f}, "
        f"a float32 for each row and class {duals:4.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("names", nargs="*", default=list(FITS))
    parser.add_argument("--n-jobs", type=int, default=1)
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(measure, (arguments.folder, name, arguments.n_jobs)), flush=True)


if __name__ == "__main__":
    main()
