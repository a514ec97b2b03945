"""A text column as a sentence encoder sees it: a block of features beside the column's n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from manyclass._core.arrays import Floats, Matrix
from manyclass._core.wording import counted
from manyclass._features.base import require_sound
from manyclass._features.column import Column, Fitting, named
from manyclass._features.sentences.encoder import SentenceEncoder
from manyclass._features.sentences.landmarks import Landmarks
from manyclass._readers.batch import Batch
from manyclass._readers.cells import as_strings, as_values


@dataclass(frozen=True, eq=False)
class SentenceColumn(Column):
    role: ClassVar[str] = "sentence"
    takes_text: ClassVar[bool] = True

    name: str
    encoder: SentenceEncoder
    landmarks: Landmarks | None = None  # Sparse weights need sparse rows.

    def __post_init__(self) -> None:
        does_fit = self.landmarks is None or self.landmarks.width == self.encoder.width
        require_sound(does_fit, "an encoded text")

    @classmethod
    def fit(cls, name: str, cells: Any, fitting: Fitting) -> Self:
        raise TypeError("No column of the data has this role: it goes beside a text column.")

    @classmethod
    def of(cls, name: str, cells: Any, fitting: Fitting, encoder: SentenceEncoder) -> Self:
        column = cls(name, encoder)
        if not fitting.sparse_weights:
            return column
        return replace(column, landmarks=Landmarks.among(column._vectors(cells)))

    @property
    def n_features(self) -> int:
        return len(self.landmarks.vectors) if self.landmarks else self.encoder.width

    def encode(self, cells: Any, batch: Batch) -> Matrix:
        vectors = self._vectors(cells)
        return self.landmarks.code(vectors) if self.landmarks else vectors

    def feature_names(self) -> list[str]:
        return [f"{self.name}: encoder[{place}]" for place in range(self.n_features)]

    @classmethod
    def describe(cls, columns: Sequence[Self]) -> str:
        found = f"{named(columns, 'text')} through the encoder {columns[0].encoder.describe()}"
        n_landmarks = sum(column.n_features for column in columns if column.landmarks)
        return found + f", as nearness to {counted(n_landmarks, 'text')}" * bool(n_landmarks)

    def _vectors(self, cells: Any) -> Floats:
        return self.encoder.vectors(as_values(as_strings(cells)))


def sentence_encoder_of(encoder: object) -> SentenceEncoder | None:
    """That of a model's preprocessing. All its text columns share one."""
    columns = getattr(encoder, "columns", ())
    return next((each.encoder for each in columns if isinstance(each, SentenceColumn)), None)


def exact_features(encoder: Any, features: Matrix) -> Matrix:
    """Those that a hash may rest on. A network's last digits depend on the processor."""
    if sentence_encoder_of(encoder) is None:
        return features
    are_exact = [not isinstance(column, SentenceColumn) for column in encoder.columns]
    widths = [column.n_features for column in encoder.columns]
    return features[:, np.flatnonzero(np.repeat(are_exact, widths))]
