"""Time and peak memory of reading generated LIBSVM files, against scikit-learn's reader.

python benchmarks/reading.py [--megabytes 20 200] [--values full short]
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

ENTRIES_A_ROW, N_FEATURES = 60, 50_000
# As scikit-learn writes weights, and as counts are written. The second has more entries a byte.
SPELLINGS = {"full": "{}:{:.16g}", "short": "{}:{:.0f}"}


def generate(path: Path, megabytes: float, values: str) -> None:
    """Two thousand random rows, over and over."""
    rng, lines = np.random.default_rng(0), []
    for label in rng.integers(100, size=2000):
        indices = np.sort(rng.choice(N_FEATURES, ENTRIES_A_ROW, replace=False)) + 1
        pairs = map(SPELLINGS[values].format, indices, rng.uniform(1, 9, ENTRIES_A_ROW))
        lines.append(f"{label} {' '.join(pairs)}\n")
    block = "".join(lines).encode()
    with path.open("wb") as file:
        for _ in range(max(1, round(megabytes * 1e6 / len(block)))):
            file.write(block)


def measure(reader: str, path: Path, warm_up: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the peak memory added, as a multiple of the matrix."""
    from sklearn.datasets import load_svmlight_file

    from manyclass._workflows.train.loading import load_labelled

    def read(path: Path):
        if reader == "manyclass":  # With the labels coded and the file hashed, as train does it.
            return load_labelled(path, None).batch.cells
        return load_svmlight_file(path)[0]

    read(warm_up)
    process, is_done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not is_done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    began, cpu_began = time.perf_counter(), time.process_time()
    matrix = read(path)
    seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_began
    is_done.set()
    peak = max(*sizes, process.memory_info().rss) - sizes[0]
    return seconds, cpu_seconds, peak / (matrix.data.nbytes + matrix.indices.nbytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=float, nargs="+", default=[20, 200])
    parser.add_argument("--values", nargs="+", choices=SPELLINGS, default=list(SPELLINGS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, warm_up = Path(folder, "data"), Path(folder, "small")
        generate(warm_up, 5, "full")
        for values in arguments.values:
            for megabytes in arguments.megabytes:
                generate(path, megabytes, values)
                results = {}
                for reader in ("manyclass", "scikit-learn"):
                    with multiprocessing.get_context("spawn").Pool(1) as pool:
                        results[reader] = pool.apply(measure, (reader, path, warm_up))
                for reader, (seconds, cpu_seconds, peak) in results.items():
                    print(
                        f"{values:5} {path.stat().st_size / 1e6:6,.0f} MB  {reader:12} "
                        f"{seconds:6.2f} s ({results['scikit-learn'][0] / seconds:4.1f}x)  "
                        f"CPU {cpu_seconds:6.2f} s  peak {peak:.2f} x the matrix",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
