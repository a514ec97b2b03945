"""File size and test accuracy after compression, and under max_features.

python benchmarks/compact_models.py FOLDER news20 clinc150
"""

import argparse
import tempfile
from pathlib import Path

from problems import load

import manyclass
from manyclass import LinearClassifier
from manyclass._workflows.compression import compress

SETTINGS = [(None, 16), (None, 8), (0.3, 8), (0.1, 8), (0.03, 8), (0.01, 8)]
FEATURE_SHARES = [1 / 2, 1 / 4, 1 / 16]


def measure(folder: Path, name: str, options: dict[str, float], shares: list[float]) -> None:
    train, test = load(folder, name), load(folder, name, "test")

    def show(setting: str, model: LinearClassifier) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            manyclass.save(model, path := Path(scratch, "model"))
            megabytes, accuracy = path.stat().st_size / 1e6, manyclass.load(path).score(*test)
        print(f"| {name} | {setting} | {megabytes:.2f} MB | {accuracy:.2%} |", flush=True)

    whole = LinearClassifier(**options).fit(*train)
    show(f"original, C = {whole.C_:.3g}", whole)
    for keep, bits in SETTINGS:
        show(f"keep={keep}, bits={bits}", compress(whole, keep=keep, bits=bits))
    for share in shares:
        most = int(share * train.X.shape[1])
        show(f"max_features={most}", LinearClassifier(**options, max_features=most).fit(*train))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("-C", type=float, help="By default, every fit is tuned.")
    parser.add_argument("--tol", type=float, default=1e-4)
    parser.add_argument("--shares", type=float, nargs="*", default=FEATURE_SHARES)
    given = parser.parse_args()
    for name in given.names:
        measure(given.folder, name, {"C": given.C, "tol": given.tol}, given.shares)
