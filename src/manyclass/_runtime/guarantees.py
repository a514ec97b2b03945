"""What any model that remembers some held-out rows can promise, at levels chosen later."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.conformal.sets import LabelSets
from manyclass._certificates.conformal.thresholds import (
    Members,
    SetRule,
    TooFewRowsWarning,
    set_rule,
)
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.rejection import rejection_threshold
from manyclass._certificates.request import Request
from manyclass._core.arrays import Array, Floats
from manyclass._core.dask_input import map_blocks
from manyclass._core.errors import InputError


class Guarantees:
    def predict_set(
        self,
        X: Any,
        coverage: float = 0.95,
        *,
        score: str = "lac",
        delta: float | None = None,
        per_class: bool = False,
        cluster: bool = True,
    ) -> LabelSets:
        """For each row, a list of labels that holds the true one with probability ``coverage``.

        Parameters
        ----------
        score : {"lac", "aps", "raps", "top_k"}
            "lac" takes each label that is likely enough, if there is one. "aps" takes labels until
            they hold enough probability, "raps" also shuns long lists, and "top_k" takes a number.
        delta : float, optional
            Without it, the coverage holds on average over the held-out rows that might have been
            drawn. With it, it holds for this very model, with confidence ``1 - delta``.
        per_class : bool
            Promise the coverage within each class.
        cluster : bool
            Let rare classes share a promise. If False, a class with too few rows is in every set.
        """
        evidence, classes = self._calibration(), self._classes()
        rule = set_rule(evidence, classes, coverage, score, delta, per_class, cluster)
        if not (blocks := map_blocks(partial(self._members, rule), X, [])):
            raise InputError("X has no rows.")
        return LabelSets(rule, classes, blocks)

    def predict_or_abstain(self, X: Any, abstain: float = 0.05, *, delta: float = 0.05) -> Array:
        """Labels, with None where the model is too unsure to keep its error within ``abstain``.

        ``restate(abstain=...)`` is the certificate of these answers.
        """
        threshold = answering_threshold(self.restate(delta, abstain=abstain))
        return map_blocks(partial(self._answers_above, threshold), X, np.empty(0, object))

    def predict_or_reject(self, X: Any, reject: float = 0.05, *, delta: float = 0.05) -> Array:
        """Labels, with None where an input seems to belong to none of the classes.

        With confidence ``1 - delta``, at most the share ``reject`` of the inputs that do belong to
        a class get None. Nothing is promised about how many of the others do.
        """
        threshold = rejection_threshold(self._calibration(), reject, delta)[0]
        return map_blocks(partial(self._answers_above, threshold), X, np.empty(0, object))

    def restate(
        self,
        delta: float = 0.05,
        top_k: int = 1,
        *,
        per_class: bool = False,
        abstain: float | None = None,
        measure: str | None = None,
        recall: float | None = None,
        precision: float | None = None,
    ) -> Certificate:
        """Another certificate from the same held-out rows; see :func:`manyclass.certify`.

        Each has its own ``delta``. For several to hold at once, divide it among them.
        With ``recall`` or ``precision``, it is the certificate of ``predict`` with the same.
        """
        evidence = self._held_out_rows()
        if (abstain or top_k != 1) and not evidence.tags:
            evidence = self._calibration()
        of_tags: dict[str, Any] = {"measure": measure, "recall": recall, "precision": precision}
        request = Request.of(
            delta=delta, top_k=top_k, per_class=per_class, abstain=abstain, **of_tags
        )
        return request.least([request.from_evidence(evidence, self._classes())])

    def predict(self, X: Any, /) -> Array:
        raise NotImplementedError

    def _classes(self) -> Array:
        raise NotImplementedError

    def _probabilities(self, X: Any) -> Iterator[Floats]:
        raise NotImplementedError

    def _evidence(self) -> Evidence | None:
        raise NotImplementedError

    def _members(self, rule: SetRule, X: Any) -> list[Members]:
        return [rule.members(block) for block in self._probabilities(X)]

    def _answers_above(self, threshold: float, X: Any) -> Array:
        confidences = np.concatenate([block.max(axis=1) for block in self._probabilities(X)])
        answers = np.array(self.predict(X), object)
        answers[~(confidences > threshold)] = None
        return answers

    def _tag_threshold(
        self, recall: float | None, precision: float | None, delta: float
    ) -> float | None:
        """None if the model's own is to be used."""
        if recall is None and precision is None:
            return None
        return self.restate(delta, recall=recall, precision=precision).threshold

    def _held_out_rows(self) -> Evidence:
        if (evidence := self._evidence()) is None:
            raise InputError(
                "This needs labelled rows that the model has not seen, and it remembers none: it "
                "was fitted or picked on all its rows, or has changed since. Give it some with "
                "manyclass.calibrate(model, X, y), or: manyclass certify MODEL DATA -o NEW_MODEL"
            )
        return evidence

    def _calibration(self) -> Evidence:
        if (evidence := self._held_out_rows()).tags:
            raise InputError(
                "Label sets, abstention and rejection are for one label a row. With several, "
                "ask predict for a recall or a precision, such as recall=0.9 (--recall 0.9)."
            )
        if not evidence.nonconformity:
            raise InputError(
                "This needs a score for each class, from decision_function or predict_proba, and "
                "the model gives none."
            )
        return evidence


def answering_threshold(certificate: Certificate) -> float:
    assert certificate.threshold is not None
    if certificate.threshold == 1:
        message = (
            f"The model {certificate} ({certificate.basis}). Add rows, or allow more error. Wrong "
            "labels count as errors too: find them with manyclass audit DATA."
        )
        warnings.warn(message, TooFewRowsWarning, stacklevel=3)
    return certificate.threshold
