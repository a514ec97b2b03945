"""Time whole processes from start to end: the first run, which compiles, and later ones.

python benchmarks/startup.py
"""

import compileall
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import manyclass

_EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
_PEER = "from sklearn.linear_model import LogisticRegression"


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(clock: Callable[[], float] = time.perf_counter) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        model, answers = Path(scratch, "letter.model"), Path(scratch, "answers.csv")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(scratch, "kernels"))}

        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        compileall.compile_dir(Path(manyclass.__file__).parent, quiet=2)  # As installing does.

        def seconds(*words: object, repeats: int = 3) -> float:
            command, times = [sys.executable, *map(str, words)], []
            for _ in range(repeats):
                began = clock()
                subprocess.run(command, env=environment, check=True, capture_output=True)
                times.append(clock() - began)
            return min(times)

        train = ("-m", "manyclass", "train", _EXAMPLES / "letter.train.csv", "-o", model)
        predict = (
            "-m",
            "manyclass",
            "predict",
            model,
            _EXAMPLES / "letter.test.csv",
            "-o",
            answers,
        )
        return {
            "`manyclass --help`": seconds("-m", "manyclass", "--help"),
            "`train` on Letter, first run": seconds(*train, repeats=1),
            "`train` on Letter, cached": seconds(*train),
            "`predict` on Letter": seconds(*predict),
            "Importing scikit-learn's `LogisticRegression`": seconds("-c", _PEER),
        }


if __name__ == "__main__":
    # On a busy machine, --cpu gives steadier figures.
    for task, taken in measure(children_cpu if "--cpu" in sys.argv else time.perf_counter).items():
        print(f"{task:48} {taken:6.2f} s")
