"""What the benchmarks of guarantees share: rows dealt at random, and fits made only once."""

import copy
from pathlib import Path
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from problems import Split, load
from scipy import sparse

from manyclass import LinearClassifier


def reshuffled(folder: Path, name: str, seed: int) -> tuple[Split, Split]:
    """Training and test rows of the usual numbers, dealt at random from the two together.

    An official split need not be exchangeable, and a guarantee assumes that it is.
    """
    train, test = load(folder, name), load(folder, name, "test")
    stack = sparse.vstack if sparse.issparse(train.X) else np.vstack
    X, y = stack([train.X, test.X]), np.concatenate([train.y, test.y])
    first, second = np.split(np.random.default_rng(seed).permutation(len(y)), [len(train.y)])
    return Split(X[first], y[first]), Split(X[second], y[second])


class Remembering(LinearClassifier):
    """``LinearClassifier()``, which skips a cold fit that this process has made before.

    Several methods start from the same fit on the same rows, and on ALOI that takes a minute.
    """

    _fits: ClassVar[dict[str, dict[str, Any]]] = {}

    def fit(self, X: Any, y: Any) -> Self:
        if self.warm_start:
            return super().fit(X, y)
        key = joblib.hash((X, y, self.get_params()))
        if key not in self._fits:
            self._fits[key] = copy.deepcopy(vars(super().fit(X, y)))
        self.__dict__ = copy.deepcopy(self._fits[key])
        return self
