"""Free text as tf-idf weights of words, pairs of adjacent words, and character n-grams.

Saved models depend on exactly these terms and weights. Another scheme needs another class.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from manyclass._core.added_fields import added_field
from manyclass._core.arrays import Array, Floats, Integers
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
    earlier_sizes: tuple[tuple[int, int], ...] = added_field(())  # Of both lists, before updates.
    joined: tuple[str, ...] = added_field(())  # The columns whose texts follow this one's.

    def __post_init__(self) -> None:
        require_sound(are_floats(self.idf, self.n_features, positive=True), "a text")
        sizes = [(0, 0), *self.earlier_sizes, (len(self.terms), len(self.runs))]
        require_sound((np.diff(sizes, axis=0) >= 0).all(), "a text")

    @classmethod
    def fit(cls, name: str, cells: Any, fitting: Fitting) -> Self:
        terms, ngrams, n_rows = learn_vocabulary(as_strings(cells), *_budget(fitting))
        return cls(name, terms, ngrams, _idf(n_rows, len(cells)))

    def extended(self, cells: Any, fitting: Fitting, n_rows: int) -> tuple[Self, Array]:
        """A full vocabulary still grows by a quarter, since new classes need their own words."""
        lengths = sorted(set(map(len, self.runs)))
        found = learn_vocabulary(as_strings(cells), sys.maxsize, [lengths], math.inf)
        most, n_terms, n_runs = _budget(fitting)[0], len(self.terms), len(self.runs)
        terms = _unknown(found.terms, self.terms)[: max(most - n_terms, most // 4)]
        runs = _unknown(found.ngrams, self.runs)[: max(most - n_runs, most // 4)]
        is_added = np.repeat([False, True] * 2, [n_terms, len(terms), n_runs, len(runs)])
        if not is_added.any():
            return self, is_added
        idf = np.empty(len(is_added), self.idf.dtype)
        counts = found.n_rows[[*terms, *(len(found.terms) + place for place in runs)]]
        idf[~is_added], idf[is_added] = self.idf, _idf(counts, n_rows)
        return replace(
            self,
            terms=self.terms + [found.terms[place] for place in terms],
            runs=self.runs + [found.ngrams[place] for place in runs],
            idf=idf,
            earlier_sizes=(*self.earlier_sizes, (n_terms, n_runs)),
        ), is_added

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.name, *self.joined)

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
        name = " + ".join(self.sources)
        return [f"{name}: {term}" for term in self.terms + ngrams]

    @classmethod
    def describe(cls, columns: Sequence[Self]) -> str:
        terms = counted(sum(len(column.terms) for column in columns), "word n-gram")
        ngrams = counted(sum(len(column.runs) for column in columns), "character n-gram")
        apart = [column for column in columns if not column.joined]
        joined = ", apart and joined," * (len(apart) < len(columns))
        return f"{named(apart, 'text')}{joined} with {terms} and {ngrams}"

    @cached_property
    def _tf_idf(self) -> TfIdf:
        return TfIdf(self.idf, len(self.terms), self.earlier_sizes)

    @cached_property
    def _plain_lookup(self) -> PlainLookup:
        return PlainLookup(self.terms, self.runs)

    @cached_property
    def _arrow_lookup(self) -> ArrowLookup:
        return ArrowLookup(self.terms, self.runs)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _idf(counts: Integers, n_rows: int) -> Floats:
    return (1 + np.log((1 + n_rows) / (1.0 + counts))).astype(np.float32)


def _unknown(found: list[str], known: list[str]) -> list[int]:
    known_set = set(known)
    return [place for place, text in enumerate(found) if text not in known_set]


def _budget(fitting: Fitting) -> tuple[int, Sequence[Sequence[int]], float]:
    """The most features of a group, the choices of n-grams' lengths, and their most entries."""
    if fitting.sparse_weights:
        return sys.maxsize, _SPARSE_NGRAM_LENGTHS, _NGRAM_ENTRIES / fitting.n_alike
    most_entries = min(_NGRAM_PRODUCTS / fitting.n_classes, _NGRAM_ENTRIES) / fitting.n_alike
    return fitting.most_features // fitting.n_alike, _NGRAM_LENGTHS, most_entries
