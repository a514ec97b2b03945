"""What ``predict`` says about each row, as columns made from a block of scores."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from manyclass._certificates.conformal.thresholds import set_rule
from manyclass._core.arrays import Floats, Integers
from manyclass._estimators.certification.cases import chances_of
from manyclass._estimators.certification.guarantees import answering_threshold
from manyclass._estimators.model import Model, Parts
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


def with_sets(
    answer: Answer, parts: Parts, coverage: float, score: str, delta: float | None, per_class: bool
) -> tuple[Answer, str]:
    """``answer`` with each row's label set, and what the sets promise."""
    classifier, evidence = parts.classifier, Model(parts)._calibration()
    rule = set_rule(evidence, classifier.classes_, coverage, score, delta, per_class, cluster=True)

    def with_set(scores: Floats) -> dict[str, Column]:
        sets = LabelLists(*rule.members(chances_of(classifier, scores)))
        return {**answer(scores), "set_size": np.diff(sets.starts), "set": sets}

    return with_set, rule.guarantee


def abstaining(answer: Answer, parts: Parts, max_error: float, delta: float) -> tuple[Answer, str]:
    """``answer`` with no prediction where the model is too unsure, and the certificate of that."""
    certificate = Model(parts).restate(delta, abstain=max_error)
    threshold = answering_threshold(certificate)

    def where_sure(scores: Floats) -> dict[str, Column]:
        is_sure = chances_of(parts.classifier, scores).max(axis=1) > threshold
        best = np.where(is_sure, scores.argmax(axis=1), ranking.UNKNOWN)
        return {**answer(scores), "prediction": Labels(best)}

    return where_sure, str(certificate)
