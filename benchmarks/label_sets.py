"""Coverage and size of label sets, as means over reshuffles of the pooled rows.

python benchmarks/label_sets.py FOLDER [NAME ...] [--coverage 0.9] [--seeds 3]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from pooling import Remembering, reshuffled

from manyclass import CertifiedClassifier

KINDS = {
    "lac": {},
    "aps": {"score": "aps"},
    "raps": {"score": "raps"},
    "top_k": {"score": "top_k"},
    "lac, delta 0.05": {"delta": 0.05},
    "lac, per class": {"per_class": True},
}


def measure(folder: Path, name: str, coverage: float, seed: int) -> list[list[float]]:
    train, test = reshuffled(folder, name, seed)
    model = CertifiedClassifier(Remembering(), random_state=seed).fit(*train)
    found = []
    for options in KINDS.values():
        sets = model.predict_set(test.X, coverage, **options)
        found.append([sets.covers(test.y).mean(), sets.sizes.mean(), len(set(sets.clusters))])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("names", nargs="*", default=["aloi", "wordnet"])
    parser.add_argument("--coverage", type=float, default=0.95)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".* fell among the held-out rows only")
    for name in arguments.names:
        job = (arguments.folder, name, arguments.coverage)
        means = np.mean([measure(*job, seed) for seed in range(arguments.seeds)], axis=0)
        for kind, (covered, size, clusters) in zip(KINDS, means, strict=True):
            figures = f"coverage {covered:.2%}  mean size {size:7.2f}  {clusters:.0f} clusters"
            print(f"{name:9} {kind:16} {figures}", flush=True)


if __name__ == "__main__":
    main()
