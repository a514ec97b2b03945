"""How sure a model is of a sample of the rows that it answers, beside its held-out rows."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property

import numpy as np

from manyclass._certificates.drift import LEAST_ROWS, Shift, plain_shift
from manyclass._certificates.evidence import Evidence
from manyclass._core.arrays import Floats, Matrix
from manyclass._prediction import ranking
from manyclass._runtime.head import Head, Where, row_of_X

_GOLDEN = (5**0.5 - 1) / 2  # Its multiples are spread evenly, and follow no cycle of the rows.
_WINDOW = 200


class UnlikeInputsWarning(UserWarning):
    """The held-out rows say nothing of these."""


def confidences(
    head: Head,
    features: Matrix,
    where: Where = row_of_X,
    kernel_values: Callable[[Matrix], Floats] | None = None,
) -> Floats:
    """Each row's top probability, as :class:`Evidence` has it."""
    if not head.calibration:
        blocks = head.score_blocks(features, where, kernel_values)
        return np.concatenate([head.precise_probabilities(each).max(axis=1) for each in blocks])
    found = head.top_blocks(features, head.depth_for(1), where, kernel_values)
    return np.concatenate([head.top_probabilities(b, ranking.top_k(b, 1))[:, 0] for b in found])


class RowSample:
    """The confidences of about ``size`` rows, spread over all that have come so far."""

    def __init__(self, size: int) -> None:
        self.confidences, self._draws = np.zeros(0), np.zeros(0)
        self._size, self._n_rows = size, 0

    def add(self, features: Matrix, measure: Callable[[Matrix], Floats]) -> None:
        first, self._n_rows = self._n_rows, self._n_rows + features.shape[0]
        draws, share = (
            np.arange(first, self._n_rows) * _GOLDEN % 1,
            self._size / max(self._n_rows, 1),
        )
        if len(rows := np.flatnonzero(draws < share)):
            found = measure(features if len(rows) == len(draws) else features[rows])
            is_kept = self._draws < share
            self.confidences = np.append(self.confidences[is_kept], found)
            self._draws = np.append(self._draws[is_kept], draws[rows])


# That of the rows which this thread is answering, if they are to be checked.
CURRENT_SAMPLE: ContextVar[RowSample | None] = ContextVar("sample", default=None)


class InputCheck:
    """Rows that come in too small a number to judge are judged with the latest others that did."""

    def __init__(self, evidence: Evidence | None) -> None:
        self._evidence, self._lock = evidence, threading.Lock()
        self._latest: Floats = np.zeros(0)
        self._n_unjudged = 0
        self._shift: Shift | None = None

    @contextmanager
    def sampling(self, size: int) -> Iterator[RowSample]:
        is_able = self._evidence is not None and len(self._evidence.confidences)
        sample = RowSample(size)
        token = CURRENT_SAMPLE.set(sample if is_able else None)
        try:
            yield sample
        finally:
            CURRENT_SAMPLE.reset(token)

    def warning(self, sample: RowSample) -> str | None:
        if len(found := sample.confidences) >= LEAST_ROWS:
            return _in_words("These rows", plain_shift(self._held_out, found))
        with self._lock:
            self._latest = np.append(self._latest, found)[-_WINDOW:]
            self._n_unjudged += len(found)
            if self._n_unjudged >= LEAST_ROWS:
                self._shift, self._n_unjudged = plain_shift(self._held_out, self._latest), 0
            return _in_words("The latest rows", self._shift)

    @cached_property
    def _held_out(self) -> Floats:
        assert self._evidence
        return np.sort(self._evidence.confidences)


def _in_words(rows: str, shift: Shift | None) -> str | None:
    return shift and (
        f"{rows} are plainly unlike the model's held-out rows: it is unusually "
        f"{'unsure' if shift.is_less_sure else 'sure'} of {shift.new_share:.0%} of them, against "
        f"{shift.held_out_share:.0%} of those. No certificate or promise holds for them. Check "
        "the data and the model, or certify it on labelled rows of this kind."
    )
