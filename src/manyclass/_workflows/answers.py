"""What ``predict`` says about each row, as columns made from a block of scores."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._estimators.model import Parts
from manyclass._prediction import ranking


class Labels(NamedTuple):
    """One class number a row; ``ranking.UNKNOWN`` leaves the cell empty."""

    codes: Integers


class LabelLists(NamedTuple):
    """Any number of classes a row: row i has ``codes[starts[i]:starts[i + 1]]``."""

    codes: Integers
    starts: Integers


Column: TypeAlias = Labels | LabelLists | Floats | Integers
Answer: TypeAlias = Callable[[Floats], dict[str, Column]]


def ranked_labels(parts: Parts, top: int | None) -> Answer:
    """The best label or, with ``top``, that many labels and any probabilities."""
    temperature = parts.classifier.temperature_ if top else None

    def answer(scores: Floats) -> dict[str, Column]:
        best = ranking.top_k(scores, top or 1)
        if temperature:
            chances = np.take_along_axis(ranking.probabilities(scores, temperature), best, axis=1)
        columns: dict[str, Column] = {}
        for place in range(best.shape[1]):
            suffix = f"_{place + 1}" if place else ""
            columns[f"prediction{suffix}"] = Labels(best[:, place])
            if temperature:
                columns[f"probability{suffix}"] = chances[:, place]
        return columns

    return answer
