"""The three columns of Table 4, read from a search's table of test accuracies."""

import numpy as np


def columns(table: dict[str, list]) -> dict[str, tuple[float, float]]:
    """Each column's test accuracy in per cent, and its p."""
    accuracy, p = 100 * np.array(table["accuracy"]), np.array(table["p"])
    picks = {
        "p = 2": np.where(p == 2, accuracy, -1).argmax(),
        "oracle": accuracy.argmax(),
        "eq. 33": np.argmin(table["structural_risk"]),
    }
    return {name: (float(accuracy[pick]), float(p[pick])) for name, pick in picks.items()}


def written(accuracy: float, p: float, column: str) -> str:
    return f"{accuracy:.2f}" + ("" if column == "p = 2" else f" (p = {p:g})".replace("inf", "∞"))
