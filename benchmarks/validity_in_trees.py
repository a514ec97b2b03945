"""Trials for validity.py: backing off in a hierarchy. Each returns an error and its bound."""

from functools import cache

import numpy as np

from manyclass import calibrate, train

LIMIT, ROWS = 0.1, 600


@cache
def population():
    """A model of 27 leaves and 3 inner labels, and rows of which a tenth have other leaves."""
    rng = np.random.default_rng(0)
    steps = rng.integers(3, size=(3000, 3))
    X = np.hstack([size * np.eye(3)[steps[:, level]] for level, size in enumerate((2.5, 2, 2))])
    X += rng.normal(size=X.shape)
    kinds = rng.random(len(X))
    steps[1500:, 2] = np.where(kinds[1500:] < 0.1, 3, steps[1500:, 2])
    depths = np.where(kinds > 0.97, 1, 3)
    y = np.array(["/".join(map(str, row[:n])) for row, n in zip(steps, depths, strict=True)])
    rows = {f"x{n}": column for n, column in enumerate(X[:1500].T)} | {"label": y[:1500]}
    model = train(rows, hierarchy="/", all_rows=True, C=1, tol=1e-2, n_jobs=1)
    return model, X[1500:], y[1500:]


def backing_off(*, has_margin=True, has_unseen_labels=True):
    def trial(rng, delta):
        model, X, y = population()
        rows = rng.integers(len(y), size=ROWS)
        rows = rows if has_unseen_labels else rows[np.isin(y[rows], model.classes_)]
        model = calibrate(model, X[rows], y[rows])
        # At a delta of one half, the order statistic is the plain quantile.
        nodes = model.predict_or_back_off(X, LIMIT, delta=delta if has_margin else 0.5)
        pairs = zip(y.tolist(), nodes, strict=True)
        return np.mean([not label.startswith(node or "") for label, node in pairs]), LIMIT

    return trial


VALID = {"back-off": backing_off()}
INVALID = {
    "invalid: back-off at the plain quantile": backing_off(has_margin=False),
    "invalid: back-off without unseen labels": backing_off(has_unseen_labels=False),
}
