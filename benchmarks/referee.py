"""The objective and a lower bound on it, in float64. It shares no code with any contestant."""

import numpy as np
from problems import Split

_BLOCK_CELLS = 2**19


def _blocks(data: Split, W: np.ndarray, cells: int = _BLOCK_CELLS):
    W = np.ascontiguousarray(W, np.float64)
    size = max(64, min(2000, cells // W.shape[1]))
    for start in range(0, len(data.y), size):
        X = data.X[start : start + size].astype(np.float64)
        yield X, data.y[start : start + size], X @ W


def _logistic(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The losses. The scores become the probabilities."""
    scores -= scores.max(axis=1, keepdims=True)
    own = scores[np.arange(len(y)), y]
    totals = np.exp(scores, out=scores).sum(axis=1, keepdims=True)
    scores /= totals
    return np.log(totals[:, 0]) - own


def _crammer_singer(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    own = scores[np.arange(len(y)), y]
    scores[np.arange(len(y)), y] -= 1
    return scores.max(axis=1) + 1 - own


def summed_loss(data: Split, W: np.ndarray, loss: str = "logistic") -> float:
    values = {"logistic": _logistic, "crammer_singer": _crammer_singer}[loss]
    return float(sum(values(scores, y).sum() for _, y, scores in _blocks(data, W)))


def _tangent(data: Split, W: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed logistic loss, and its gradient."""
    total, gradient = 0.0, np.zeros(W.shape)
    for X, y, scores in _blocks(data, W, 8 * _BLOCK_CELLS):
        total += _logistic(scores, y).sum()
        scores[np.arange(len(y)), y] -= 1
        if isinstance(X, np.ndarray):
            gradient += X.T @ scores
        else:  # A block of text touches few of the features.
            used = np.unique(X.indices)
            gradient[used] += X[:, used].T @ scores
    return float(total), gradient


def _squares(W: np.ndarray) -> np.ndarray:
    return np.einsum("fc,fc->c", W, W, dtype=np.float64)


def block_norm(W: np.ndarray, p: float) -> float:
    """The l_p norm of the classes' Euclidean lengths."""
    return float(np.linalg.norm(np.sqrt(_squares(W)), p))


def objective(data: Split, W: np.ndarray, C: float, loss: str = "logistic") -> float:
    """|W|^2 / 2 + C * summed loss, for W of features x classes."""
    return float(_squares(W).sum() / 2 + C * summed_loss(data, W, loss))


def lower_bound(data: Split, W: np.ndarray, C: float) -> float:
    """The logistic objective is 1-strongly convex, so it can fall by |gradient|^2 / 2 at most."""
    total, gradient = _tangent(data, W)
    return float(_squares(W).sum() / 2 + C * total - _squares(W + C * gradient).sum() / 2)


def ball_objective(data: Split, W: np.ndarray, p: float, radius: float) -> float:
    """The mean logistic loss. Weights that lie outside the ball are first scaled into it."""
    shrinkage = radius / max(block_norm(W, p), radius)
    return summed_loss(data, np.asarray(W, np.float64) * shrinkage) / len(data.y)


def ball_lower_bound(data: Split, W: np.ndarray, p: float, radius: float) -> float:
    """The least that the tangent plane at W takes on the ball."""
    total, gradient = _tangent(data, W)
    q = np.inf if p == 1 else 1 + 1 / (p - 1)
    return float(total - np.vdot(gradient, W) - radius * block_norm(gradient, q)) / len(data.y)
