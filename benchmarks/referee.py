"""The objective and a lower bound on it, in float64. It shares no code with any contestant."""

import numpy as np
from problems import Split
from scipy import special


def _blocks(data: Split, W: np.ndarray):
    W = np.ascontiguousarray(W, np.float64)
    for start in range(0, len(data.y), 2000):
        X = data.X[start : start + 2000].astype(np.float64)
        yield X, data.y[start : start + 2000], X @ W


def objective(data: Split, W: np.ndarray, C: float) -> float:
    """|W|^2 / 2 + C * summed multinomial logistic loss, for W of features x classes."""
    loss = sum(
        (special.logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]).sum()
        for _, y, scores in _blocks(data, W)
    )
    return float(np.square(W, dtype=np.float64).sum() / 2 + C * loss)


def lower_bound(data: Split, W: np.ndarray, C: float) -> float:
    """The objective is 1-strongly convex, so it cannot fall by more than |gradient|^2 / 2."""
    gradient = np.array(W, np.float64)
    for X, y, scores in _blocks(data, W):
        residuals = special.softmax(scores, axis=1)
        residuals[np.arange(len(y)), y] -= 1
        gradient += C * (X.T @ residuals)
    return objective(data, W, C) - float(np.square(gradient).sum() / 2)
