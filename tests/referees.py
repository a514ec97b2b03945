"""Plain NumPy and CVXPY statements of what the package computes, and data to try them on."""

import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
from scipy import sparse, special

ROOT = Path(__file__).parent.parent
LETTER_TRAIN = ROOT / "examples" / "letter.train.csv"
LETTER_TEST = ROOT / "examples" / "letter.test.csv"


def blobs(n=120, d=6, c=4, *, seed=0, separation=1.0, density=1.0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % c
    X = separation * rng.normal(size=(c, d))[y] + rng.normal(size=(n, d))
    return X * (rng.random((n, d)) < density), y


def letter(n=16_000):
    cells = np.loadtxt(LETTER_TRAIN, str, delimiter=",", skiprows=1, max_rows=n)
    return cells[:, :-1].astype(float) / 7.5 - 1, cells[:, -1]


def with_constant(X, fit_intercept=True):
    X = X.toarray() if sparse.issparse(X) else np.asarray(X)
    return np.column_stack([X.astype(float), np.full(len(X), float(fit_intercept))])


def weights_of(model):
    return np.vstack([model.coef_.T, model.intercept_]).astype(float)


def block_norm(W, p):
    lengths = np.linalg.norm(W, axis=0)
    return lengths.max() and lengths.max() * np.linalg.norm(lengths / lengths.max(), p)


def logistic_losses(scores, y):
    return special.logsumexp(scores - scores[np.arange(len(y)), y][:, None], axis=1)


def objective(model, X, y, sample_weight=None):
    """The objective that the model's parameters pose, at its weights."""
    W, codes = weights_of(model), np.searchsorted(model.classes_, y)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    summed = weights @ logistic_losses(with_constant(X) @ W, codes)
    if model.radius is not None:
        return summed / weights.sum()
    return block_norm(W, model.p) ** 2 / 2 + model.C_ * summed


def conic_optimum(model, X, y, sample_weight=None):
    """The optimum of the problem that the model's parameters pose, good to about 1e-7."""
    X = with_constant(X, model.fit_intercept)
    onehot = np.eye(y.max() + 1)[y]
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    W = cp.Variable((X.shape[1], onehot.shape[1]))
    scores = X @ W
    summed = weights @ (cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(scores, onehot), 1))
    lengths = cp.Variable(onehot.shape[1])
    constraints, size = [cp.norm(W, 2, axis=0) <= lengths], cp.norm(lengths, model.p)
    if model.radius is None:
        goal = cp.square(size) / 2 + model.C * summed
    else:
        goal, constraints = summed / weights.sum(), [*constraints, size <= model.radius]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return cp.Problem(cp.Minimize(goal), constraints).solve(solver="CLARABEL")
