"""The objective and a lower bound on it, in float64. It shares no code with any contestant."""

import numpy as np
from problems import Split
from scipy import special


def _blocks(data: Split, W: np.ndarray):
    W = np.ascontiguousarray(W, np.float64)
    for start in range(0, len(data.y), 2000):
        X = data.X[start : start + 2000].astype(np.float64)
        yield X, data.y[start : start + 2000], X @ W


def _logistic(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    return special.logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]


def _crammer_singer(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    is_rival = np.arange(scores.shape[1]) != y[:, None]
    return (scores + is_rival).max(axis=1) - scores[np.arange(len(y)), y]


def objective(data: Split, W: np.ndarray, C: float, loss: str = "logistic") -> float:
    """|W|^2 / 2 + C * summed loss, for W of features x classes."""
    values = {"logistic": _logistic, "crammer_singer": _crammer_singer}[loss]
    total = sum(values(scores, y).sum() for _, y, scores in _blocks(data, W))
    return float(np.square(W, dtype=np.float64).sum() / 2 + C * total)


def lower_bound(data: Split, W: np.ndarray, C: float) -> float:
    """The logistic objective is 1-strongly convex, so it can fall by |gradient|^2 / 2 at most."""
    gradient = np.array(W, np.float64)
    for X, y, scores in _blocks(data, W):
        residuals = special.softmax(scores, axis=1)
        residuals[np.arange(len(y)), y] -= 1
        gradient += C * (X.T @ residuals)
    return objective(data, W, C) - float(np.square(gradient).sum() / 2)
