"""The problems of the race."""

import math
from pathlib import Path
from typing import NamedTuple

import generated
import numpy as np
import problems
import referee
from problems import Split

MANY_CLASSES = 1000


class Row(NamedTuple):
    """A penalised problem, with ``C``, or a logistic one on a ball, with ``p`` and ``radius``."""

    data: str
    loss: str = "logistic"
    C: float | None = None
    p: float = 2
    radius: float | None = None

    @property
    def kind(self) -> str:
        return "block" if self.radius else self.loss

    @property
    def name(self) -> str:
        setting = f"p={self.p:g} radius={self.radius:g}" if self.radius else f"C={self.C:g}"
        return f"{self.kind} {self.data} {setting}"

    def load(self, folder: Path) -> Split:
        if self.data == "tall_dense":
            return generated.tall_dense()
        X, y = problems.load(folder, self.data)
        return Split(X, np.unique(y, return_inverse=True)[1].astype(np.int32))

    def objective(self, data: Split, W: np.ndarray) -> float:
        if self.radius:
            return referee.ball_objective(data, W, self.p, self.radius)
        return referee.objective(data, W, self.C, self.loss)

    def lower_bound(self, data: Split, W: np.ndarray) -> float:
        if self.radius:
            return referee.ball_lower_bound(data, W, self.p, self.radius)
        # Weights alone give no bound for a hinge.
        return referee.lower_bound(data, W, self.C) if self.loss == "logistic" else 0.0


def balls(data: str, n_classes: int, length: float) -> list[Row]:
    """Each just holds the weights whose classes all have this length, so they are alike in size."""
    return [
        Row(data, p=p, radius=float(f"{length * n_classes ** (1 / p):.3g}"))
        for p in (2, 1.33, 4, math.inf)
    ]


ROWS = [
    Row("letter", C=100),
    Row("mnist", C=0.1),
    Row("tall_dense", C=10),
    Row("news20", C=100),
    Row("clinc150", C=100),
    Row("aloi_quarter", C=100),
    Row("omniglot", C=100),
    Row("wordnet", C=100),
    Row("mnist", "crammer_singer", 0.01),
    Row("news20", "crammer_singer", 1),
    Row("aloi_quarter", "crammer_singer", 1),
    *balls("letter", 26, 10),
    *balls("news20", 20, 50),
]
