"""A data set's two parts need not come from one distribution, and a guarantee assumes they do."""

from pathlib import Path

import numpy as np
from problems import Split, load
from scipy import sparse


def reshuffled(folder: Path, name: str, seed: int) -> tuple[Split, Split]:
    """Training and test rows of the usual numbers, dealt at random from the two together."""
    train, test = load(folder, name), load(folder, name, "test")
    stack = sparse.vstack if sparse.issparse(train.X) else np.vstack
    X, y = stack([train.X, test.X]), np.concatenate([train.y, test.y])
    first, second = np.split(np.random.default_rng(seed).permutation(len(y)), [len(train.y)])
    return Split(X[first], y[first]), Split(X[second], y[second])
