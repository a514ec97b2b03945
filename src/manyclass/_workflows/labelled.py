"""A model's scores beside the true labels."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._estimators.model import Parts
from manyclass._prediction.ranking import UNKNOWN
from manyclass._readers.batch import Batch


class LabelledScores:
    """Blocks of scores with each row's class number, which is ``UNKNOWN`` for an unseen label."""

    def __init__(self, parts: Parts, labelled: Iterable[tuple[Batch, Array]]) -> None:
        self._parts, self._labelled = parts, labelled
        classes = parts.classifier.classes_.tolist()
        self._by_text = {str(label): code for code, label in enumerate(classes)}
        self._by_value = {label: code for code, label in enumerate(classes)}
        self.unseen: Counter[str] = Counter()

    def __iter__(self) -> Iterator[tuple[Floats, Integers]]:
        waiting: deque[int] = deque()

        def batches() -> Iterator[Batch]:
            for batch, labels in self._labelled:
                waiting.extend(map(self._code, labels.tolist()))
                if len(batch):
                    yield batch

        for scores in self._parts.scores(batches()):
            yield scores, np.array([waiting.popleft() for _ in scores], np.intp)

    def _code(self, label: Any) -> int:
        """Text classes match exactly. Numeric ones match a file's "1", "+1" or "1.0" by value."""
        code = self._by_value.get(label, self._by_text.get(str(label)))
        for number in (int, float) if isinstance(label, str) else ():
            try:
                code = self._by_value.get(number(label)) if code is None else code
                break
            except ValueError:
                continue
        if code is None:
            self.unseen[str(label)] += 1
        return UNKNOWN if code is None else code
