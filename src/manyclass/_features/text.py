"""Free text as tf-idf weights of words, pairs of adjacent words, and character n-grams.

Saved models depend on exactly these terms and weights. Another scheme needs another class.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._core.csr import Csr, vstack
from manyclass._core.wording import counted
from manyclass._features.base import are_floats, require_sound
from manyclass._features.column import Column, Fitting, named
from manyclass._features.term_lookup import ArrowLookup, PlainLookup
from manyclass._features.tf_idf import TfIdf, most_rows
from manyclass._features.vocabulary import learn_vocabulary
from manyclass._readers.batch import Batch
from manyclass._readers.cells import as_strings, as_values

# The lengths of the character n-grams, from the most accurate choice to the cheapest.
_NGRAM_LENGTHS = ((2, 3, 4, 5), (3, 4), (4,), ())
_SPARSE_NGRAM_LENGTHS = ((4,), ())  # Shorter ones have a weight in most classes, and gain little.
_NGRAM_PRODUCTS = 2**31  # Their entries x classes: what they add to a pass over the rows.
_NGRAM_ENTRIES = 2**26
_PLAIN_ROWS = 2**7
# Arrow hashes the vocabulary anew at each call, which only so much text repays.
_ARROW_BYTES, _ARROW_BYTES_A_FEATURE = 2**15, 0.5


@dataclass(frozen=True)
class TextColumn(Column):
    role: ClassVar[str] = "text"
    takes_text: ClassVar[bool] = True
    is_always_sparse: ClassVar[bool] = True

    name: str
    terms: list[str]  # Words, and pairs with a space between.
    runs: list[str]  # Character n-grams, with a space where a word starts or ends.
    idf: Floats  # Of the terms, then of the character n-grams.

    def __post_init__(self) -> None:
        require_sound(are_floats(self.idf, self.n_features, positive=True), "a text")

    @classmethod
    def fit(cls, name: str, cells: Any, fitting: Fitting) -> Self:
        terms, ngrams, n_rows = learn_vocabulary(as_strings(cells), *_budget(fitting))
        idf = 1 + np.log((1 + len(cells)) / (1.0 + n_rows))
        return cls(name, terms, ngrams, idf.astype(np.float32))

    @property
    def n_features(self) -> int:
        return len(self.terms) + len(self.runs)

    def encode(self, cells: Any, batch: Batch) -> Csr:
        """Unknown terms and n-grams are ignored."""
        strings, weigh = as_strings(cells), self._tf_idf.weigh
        least_bytes = _ARROW_BYTES + _ARROW_BYTES_A_FEATURE * self.n_features
        if not isinstance(strings, list) and strings.nbytes >= least_bytes:
            return vstack([weigh(*found) for found in self._arrow_lookup.keys_of(strings)])
        texts = [text or "" for text in as_values(strings)]
        size = min(_PLAIN_ROWS, most_rows(self.n_features))
        blocks = [texts[start : start + size] for start in range(0, len(texts), size)]
        return vstack([weigh(self._plain_lookup.keys_of(block), len(block)) for block in blocks])

    def feature_names(self) -> list[str]:
        """A character n-gram is shown with "…" where its word may go on."""
        ngrams = [
            ("" if text[:1] == " " else "…") + text.strip() + ("" if text[-1:] == " " else "…")
            for text in self.runs
        ]
        ngrams = [text if "…" in text else f"{text} (letters)" for text in ngrams]
        return [f"{self.name}: {term}" for term in self.terms + ngrams]

    @classmethod
    def describe(cls, columns: Sequence[Self]) -> str:
        terms = counted(sum(len(column.terms) for column in columns), "word n-gram")
        ngrams = counted(sum(len(column.runs) for column in columns), "character n-gram")
        return f"{named(columns, 'text')} with {terms} and {ngrams}"

    @cached_property
    def _tf_idf(self) -> TfIdf:
        return TfIdf(self.idf, len(self.terms))

    @cached_property
    def _plain_lookup(self) -> PlainLookup:
        return PlainLookup(self.terms, self.runs)

    @cached_property
    def _arrow_lookup(self) -> ArrowLookup:
        return ArrowLookup(self.terms, self.runs)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _budget(fitting: Fitting) -> tuple[int, Sequence[Sequence[int]], float]:
    """The most features of a group, the choices of n-grams' lengths, and their most entries."""
    if fitting.sparse_weights:
        return sys.maxsize, _SPARSE_NGRAM_LENGTHS, _NGRAM_ENTRIES / fitting.n_alike
    most_entries = min(_NGRAM_PRODUCTS / fitting.n_classes, _NGRAM_ENTRIES) / fitting.n_alike
    return fitting.most_features // fitting.n_alike, _NGRAM_LENGTHS, most_entries
