"""Free text as tf-idf weights of words and pairs of adjacent words.

Saved models depend on exactly these terms and weights. Another scheme needs another class.
"""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from manyclass._core.arrays import Floats, Matrix

# Thai, kana and Chinese characters come without spaces, so each one counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")


@dataclass(frozen=True)
class TextColumn:
    name: str
    terms: list[str]
    idf: Floats

    @classmethod
    def fit(cls, name: str, cells: Any, most_terms: int) -> "TextColumn":
        """Keep every word, and each pair that two rows share; if too many, the commonest."""
        rows_with: Counter[str] = Counter()
        for text in cells.to_pylist():
            rows_with.update(set(_terms(text)))
        useful = [term for term, count in rows_with.items() if count > 1 or " " not in term]
        terms = sorted(useful, key=lambda term: (-rows_with[term], " " in term, term))[:most_terms]
        counts = np.array([rows_with[term] for term in terms], np.float64)
        return cls(name, terms, (1 + np.log((1 + len(cells)) / (1 + counts))).astype(np.float32))

    def encode(self, cells: Any) -> Matrix:
        """(1 + ln count) * idf, in rows of unit length. Unknown terms are ignored."""
        places = self._places
        columns: list[int] = []
        starts = [0]
        for text in cells.to_pylist():
            columns += [places[term] for term in _terms(text) if term in places]
            starts.append(len(columns))
        parts = (np.ones(len(columns), np.float32), np.array(columns, np.int32), starts)
        matrix = sparse.csr_matrix(parts, (len(cells), len(self.terms)))
        matrix.sum_duplicates()
        matrix.data = (1 + np.log(matrix.data)) * self.idf[matrix.indices]
        return normalize(matrix, copy=False) if matrix.nnz else matrix

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms)}


def _terms(cell: object) -> list[str]:
    words = _WORD.findall(unicodedata.normalize("NFKC", "" if cell is None else str(cell)).lower())
    return words + list(map(" ".join, pairwise(words)))
