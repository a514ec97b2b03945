"""Plain NumPy and CVXPY statements of what the package computes, and data to try them on."""

import warnings
from pathlib import Path

import numpy as np
from scipy import sparse, special

from manyclass import LinearClassifier
from manyclass._losses import LOSSES
from manyclass._losses.scalar import BASES

ROOT = Path(__file__).parent.parent
LETTER_TRAIN = ROOT / "examples" / "letter.train.csv"
LETTER_TEST = ROOT / "examples" / "letter.test.csv"

SUM_TO_ZERO = ("lee_lin_wahba", "scatter")
EVERY_LOSS = [
    {"loss": "logistic"},
    *({"loss": "top_k", "k": k} for k in (1, 2, 3)),
    *(
        {"loss": loss, "base": base}
        for loss in ("crammer_singer", "weston_watkins", *SUM_TO_ZERO)
        for base in ("hinge", "logistic", "squared_hinge")
    ),
]


def loss_from(options):
    model = LinearClassifier(**options)
    return LOSSES[model.loss](BASES[model.base], model.k)


def name_of(options):
    return "-".join(str(v) if np.isscalar(v) else type(v).__name__ for v in options.values())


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


def norm_value(model, W):
    if not isinstance(model.norm, str):
        return model.norm.value(W if model.fit_intercept else W[:-1])
    if model.norm == "block":
        return block_norm(W, model.p)
    if model.norm == "coefficients":
        return block_norm(W.reshape(1, -1), model.p)
    return block_norm(np.linalg.svd(W, compute_uv=False)[None], model.p)


def losses(model, scores, y):
    """Each row's loss, from its definition."""
    base = {
        "hinge": lambda u: np.maximum(0, 1 - u),
        "logistic": lambda u: np.logaddexp(0, -u),
        "squared_hinge": lambda u: np.maximum(0, 1 - u) ** 2,
    }[model.base]
    is_rival = np.arange(scores.shape[1]) != y[:, None]
    own, rivals = scores[~is_rival], scores[is_rival].reshape(len(y), -1)
    largest = np.sort(is_rival + scores - own[:, None])[:, -model.k :]
    return {
        "logistic": logistic_losses(scores, y),
        "crammer_singer": base(own - rivals.max(axis=1)),
        "weston_watkins": base(own[:, None] - rivals).sum(axis=1),
        "lee_lin_wahba": base(-rivals).sum(axis=1),
        "scatter": base(own),
        "top_k": np.maximum(0, largest.mean(axis=1)),
    }[model.loss]


def objective(model, X, y, sample_weight=None):
    """The objective that the model's parameters pose, at its weights, which must be feasible."""
    W, codes = weights_of(model), np.searchsorted(model.classes_, y)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    summed = weights @ losses(model, with_constant(X) @ W, codes)
    if model.loss in SUM_TO_ZERO:
        assert np.abs(W.sum(axis=1)).max() <= 1e-12 * max(np.abs(W).max(), 1)
    if model.radius is not None:
        assert norm_value(model, W) <= model.radius * (1 + 1e-12)
        return summed / weights.sum()
    return norm_value(model, W) ** 2 / 2 + model.C_ * summed


def conic_losses(model, scores, y):
    import cvxpy as cp

    base = {
        "hinge": lambda u: cp.pos(1 - u),
        "logistic": lambda u: cp.logistic(-u),
        "squared_hinge": lambda u: cp.square(cp.pos(1 - u)),
    }[model.base]
    n, c = scores.shape
    is_rival = np.arange(c) != y[:, None]
    own = scores[np.arange(n), y]
    rivals = cp.reshape(scores[np.nonzero(is_rival)], (n, c - 1), "C")
    own_column = cp.reshape(own, (n, 1), "C")
    if model.loss == "top_k":
        terms = is_rival + scores - own_column
        return cp.hstack([cp.pos(cp.sum_largest(terms[i], model.k) / model.k) for i in range(n)])
    return {
        "logistic": cp.log_sum_exp(scores, axis=1) - own,
        "crammer_singer": base(own - cp.max(rivals, axis=1)),
        "weston_watkins": cp.sum(base(own_column - rivals), axis=1),
        "lee_lin_wahba": cp.sum(base(-rivals), axis=1),
        "scatter": base(own),
    }[model.loss]


def conic_optimum(model, X, y, sample_weight=None):
    """The optimum of the problem that the model's parameters pose, good to about 1e-7."""
    import cvxpy as cp

    X = with_constant(X)[:, : None if model.fit_intercept else -1]
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    W, lengths = cp.Variable((X.shape[1], y.max() + 1)), cp.Variable(y.max() + 1)
    summed = weights @ conic_losses(model, X @ W, y)
    constraints = [cp.sum(W, axis=1) == 0] if model.loss in SUM_TO_ZERO else []
    if model.norm == "block":
        constraints.append(cp.norm(W, 2, axis=0) <= lengths)
        size = cp.norm(lengths, model.p)
    elif model.norm == "coefficients":
        size = cp.norm(cp.vec(W, "C"), model.p)
    elif model.norm == "schatten":
        size = cp.norm(W, {1: "nuc", 2: "fro", np.inf: 2}[model.p])
    else:
        size = model.norm.conic(W)
    if model.radius is None:
        goal = cp.square(size) / 2 + model.C * summed
    else:
        goal, constraints = summed / weights.sum(), [*constraints, size <= model.radius]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        problem = cp.Problem(cp.Minimize(goal), constraints)
        try:
            return problem.solve(solver="CLARABEL")
        except cp.SolverError:
            return problem.solve(solver="SCS", eps=1e-10)


class EntrywiseL1:
    """A user's norm whose ball is a polytope."""

    def value(self, W):
        return np.abs(W).sum()

    def dual(self, G):
        return np.abs(G).max()

    def oracle(self, G):
        return -np.sign(G) * (np.arange(G.size) == np.abs(G).argmax()).reshape(G.shape)

    def conic(self, W):
        import cvxpy as cp

        return cp.sum(cp.abs(W))


class FeatureGroups:
    """A user's norm whose ball is curved: the sum of the features' lengths."""

    def value(self, W):
        return np.linalg.norm(W, axis=1).sum()

    def dual(self, G):
        return np.linalg.norm(G, axis=1).max()

    def oracle(self, G):
        return (
            -G * (np.arange(len(G)) == np.linalg.norm(G, axis=1).argmax())[:, None] / self.dual(G)
        )

    def conic(self, W):
        import cvxpy as cp

        return cp.sum(cp.norm(W, 2, axis=1))


def plain_logistic_step(scores, held, stiffness):
    """The twin of the logistic row step, on probabilities."""
    softmax, ratio = special.softmax(scores), 1.0
    for _ in range(4):
        guess = ratio
        w = 1 / (1 + stiffness * np.maximum(held, guess * softmax))
        ratio = w @ held / (w @ softmax)
        if 0.5 * guess < ratio < 1.5 * guess:
            break
    return held + w * (ratio * softmax - held)
