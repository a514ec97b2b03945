"""Train from a file four times the size of a memory cap, against the same command without a cap.

python benchmarks/from_disk.py [--cap 450MB] [--features 512] [--classes 30] [--scratch FOLDER]

The data is generated, and sorted by label. The cap is on the whole process's resident memory, with
Python, the libraries and the mapped pages of files: a watchdog kills the process if it goes over,
and the kernel's own record of the peak is checked at the end. The system's file cache is not
capped. To cap that too, run this in a control group.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
from generated import long_tailed

from manyclass._core.memory import format_bytes, parse_bytes

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def generate(stem: Path, n_rows: int, n_classes: int, n_features: int) -> None:
    X, y = long_tailed(n_rows, n_classes, n_features)
    order = np.argsort(y, kind="stable")
    np.save(f"{stem}.npy", X[order])
    np.save(f"{stem}.labels.npy", y[order])


def train(stem: Path, flags: list[str], cap: float = math.inf) -> dict:
    words = [sys.executable, "-m", "manyclass", "train", f"{stem}.npy", "-o", f"{stem}.model"]
    words += ["--label-file", f"{stem}.labels.npy", "--scratch", str(stem.parent), "--json"]
    began = time.perf_counter()
    with tempfile.TemporaryFile() as printed:
        job = subprocess.Popen([*words, *flags], stdout=printed, env=os.environ | ONE_THREAD)
        process = psutil.Process(job.pid)
        while not (ended := os.wait4(job.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                if process.memory_info().rss > cap:
                    process.kill()
            time.sleep(0.01)
        job.returncode, usage = os.waitstatus_to_exitcode(ended[1]), ended[2]
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        if job.returncode or peak > cap:
            sys.exit(f"Training ended with code {job.returncode}, at {format_bytes(peak)}.")
        printed.seek(0)
        cost = {"wall": time.perf_counter() - began, "cpu": usage.ru_utime + usage.ru_stime}
        return json.load(printed) | cost | {"peak": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", default="450MB")
    parser.add_argument("--features", type=int, default=512)
    parser.add_argument("--classes", type=int, default=30)
    parser.add_argument("--tol", default="1e-3")
    parser.add_argument("--C", default="0.01", help="or 'tuned'")
    parser.add_argument("--scratch", help="a folder on the disk to be measured")
    options = parser.parse_args()
    cap = parse_bytes(options.cap)
    n_rows = math.ceil(4 * cap / (4 * options.features))
    flags = ["--tol", options.tol, *([] if options.C == "tuned" else ["--C", options.C])]

    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        # In a process of its own: on Linux, a child's recorded peak starts at its parent's.
        with get_context("spawn").Pool(1) as pool:
            for stem, size in ((small, 10_000), (large, n_rows)):
                pool.apply(generate, (stem, size, options.classes, options.features))
        os.sync()
        train(small, [*flags, "--memory", "20MB"])  # Compiles.
        n_bytes = Path(f"{large}.npy").stat().st_size
        print(
            f"Generated data: {n_rows:,} rows, {options.features} features, {options.classes} "
            f"classes; {format_bytes(n_bytes)}, which is {n_bytes / cap:.1f} times the cap."
        )
        runs = {
            "in memory": train(large, [*flags, "--memory", "1TB"]),
            f"under {options.cap}": train(large, [*flags, "--memory", options.cap], cap),
        }
    print("| Run | Streamed | Seconds | CPU seconds | Peak memory | Sweeps | Gap | Error at most |")
    print("|---|---|---|---|---|---|---|---|")
    for name, run in runs.items():
        is_streamed = "is_drawn_by_row" in run["certificate"]["settings"]
        print(
            f"| {name} | {'yes' if is_streamed else 'no'} | {run['wall']:.1f} | {run['cpu']:.1f} | "
            f"{format_bytes(run['peak'])} | {run['n_iter']} | {run['gap']:.1e} | "
            f"{run['certificate']['upper']:.3g} |"
        )
    whole, capped = runs.values()
    wall, cpu = (capped[clock] / whole[clock] for clock in ("wall", "cpu"))
    print(f"From disk takes {wall:.2f} times as long, and {cpu:.2f} times the CPU. Target: 2.")


if __name__ == "__main__":
    main()
