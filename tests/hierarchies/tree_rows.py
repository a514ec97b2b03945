"""Rows whose classes lie in an uneven tree, and a referee for backing off that walks its paths."""

import numpy as np
import pandas as pd

# "Other" stands under two parents, and "Shop" is both a label and an inner node.
PATHS = [
    *("Bank > Card > Lost", "Bank > Card > New", "Bank > Card > Other", "Bank > Loan"),
    *("Shop", "Shop > Refund", "Shop > Other", "Weather"),
]
UNSEEN = ["Bank > Card > Stolen", "Bank > Card", "Sport > Golf"]


def steps(label):
    return () if label is None else tuple(label.split(" > "))


def rows(n_rows, seed, labels=PATHS):
    """Each node moves its rows along an axis of its own, so that siblings look alike."""
    rng = np.random.default_rng(seed)
    nodes = sorted({steps(each)[:n] for each in PATHS + UNSEEN for n in (1, 2, 3)})
    centres = [[(steps(label)[: len(n)] == n) * 3 / len(n) for n in nodes] for label in labels]
    codes = rng.integers(len(labels), size=n_rows)
    X = (np.array(centres)[codes] + rng.normal(size=(n_rows, len(nodes)))).round(3)
    return pd.DataFrame(X).add_prefix("x").assign(label=np.take(labels, codes))


def is_under(label, node):
    return steps(label)[: len(steps(node))] == steps(node)


def climbs(classes, probabilities):
    """For each row, the nodes from its best class upwards, with their masses."""
    for chances in probabilities:
        best = steps(classes[chances.argmax()])
        nodes = [" > ".join(best[:n]) for n in range(len(best), 0, -1)]
        yield [(node, chances[[is_under(c, node) for c in classes]].sum()) for node in nodes]


def answers(classes, probabilities, threshold):
    found = climbs(classes, probabilities)
    return [next((node for node, mass in path if mass > threshold), None) for path in found]


def error(labels, nodes):
    return np.mean([not is_under(*pair) for pair in zip(labels, nodes, strict=True)])
