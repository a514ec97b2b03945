"""Free text as tf-idf weights of words, pairs of adjacent words, and character n-grams.

Saved models depend on exactly these terms and weights. Another scheme needs another class.
"""

import itertools
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.csr import Csr, segment_sums, vstack
from manyclass._core.deferred import sparse
from manyclass._core.wording import counted
from manyclass._features.base import are_floats, require_sound
from manyclass._features.column import Column, Fitting, named
from manyclass._features.words import split_words
from manyclass._readers.batch import Batch
from manyclass._readers.cells import as_strings, as_values

# The lengths of the character n-grams, from the most accurate choice to the cheapest.
_NGRAM_LENGTHS = ((2, 3, 4, 5), (3, 4), (4,), ())
_NGRAM_PRODUCTS = 2**31  # Their entries x classes: what they add to a pass over the rows.
_NGRAM_ENTRIES = 2**26
_LONGEST_SPLIT_WORD = 40
_WORD_MERIT = 4  # A pair says little that its words do not, so it must be this much commoner.
_BLOCK_ROWS = 2**12
_ENCODED_ROWS = 2**7
_KEPT_WORDS = 2**16  # About 15 MB.
_LAST_KEY = array("i", [2**31 - 1]).tobytes()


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
        """Keep every word, and each pair or n-gram of two rows; if too many, the commonest."""
        most = fitting.most_features // fitting.n_alike
        most_entries = min(_NGRAM_PRODUCTS / fitting.n_classes, _NGRAM_ENTRIES) / fitting.n_alike
        if fitting.sparse_weights:
            most = sys.maxsize
        term_rows: Counter[str] = Counter()
        blocks = []
        for block in map(_Block.of, _texts(cells, _BLOCK_ROWS)):
            term_rows.update(_rows_with(block.words + block.pairs, block.counts))
            blocks.append((list(map(sys.intern, block.words)), block.counts[:, : len(block.words)]))
        words = {term: count for term, count in term_rows.items() if " " not in term}
        lengths = next(
            lengths
            for lengths in _NGRAM_LENGTHS
            if sum(count * _n_ngrams(word, lengths) for word, count in words.items())
            <= most_entries
        )
        lengths = (4,) if fitting.sparse_weights else lengths
        ngram_rows: Counter[str] = Counter()
        for own_words, word_counts in blocks if lengths else ():
            places: dict[str, int] = {}
            spelling = [
                [places.setdefault(ngram, len(places)) for ngram in _ngrams(word, lengths)]
                for word in own_words
            ]
            ngram_rows.update(_rows_with(places, word_counts @ _incidence(spelling, len(places))))
        terms, ngrams = _commonest(term_rows, most, words), _commonest(ngram_rows, most, {})
        counts = np.array([*map(term_rows.get, terms), *map(ngram_rows.get, ngrams)], np.float64)
        idf = 1 + np.log((1 + len(cells)) / (1 + counts))
        return cls(name, terms, ngrams, idf.astype(np.float32))

    @property
    def n_features(self) -> int:
        return len(self.terms) + len(self.runs)

    def encode(self, cells: Any, batch: Batch) -> Csr:
        """(1 + ln count) * idf; terms and n-grams weigh the same. Unknown ones are ignored."""
        size = max(1, min(_ENCODED_ROWS, 2**30 // (self.n_features + 1)))
        return vstack(list(map(self._encode, _texts(cells, size))))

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

    def _encode(self, texts: list[str]) -> Csr:
        """Row i's feature j has the key i * width + j, so one sort counts them all."""
        vocabulary, n_rows, width = self._vocabulary, len(texts), self.n_features
        rows = list(map(vocabulary.features_of, texts))
        # The last key ends the last run of equal ones.
        keys = np.frombuffer(b"".join([*rows, _LAST_KEY]), np.int32) - 1
        if n_rows > 1:
            offsets = np.arange(n_rows, dtype=np.int32) * width
            keys[:-1] += offsets.repeat([len(row) // keys.itemsize for row in rows])
        keys.sort()
        ends = (keys[1:] != keys[:-1]).nonzero()[0]
        counts, keys = ends + 1, keys[ends]
        counts[1:] -= counts[:-1]
        indices = keys % max(width, 1) if n_rows > 1 else keys
        data = np.log(counts.astype(np.float32))
        data += 1
        data *= self.idf.take(indices)
        bounds = keys.searchsorted(vocabulary.bounds[: 2 * n_rows + 1])
        squares = segment_sums(np.square(data, dtype=np.float64), bounds)
        data /= np.sqrt(squares * (2 if self.runs else 1)).repeat(bounds[1:] - bounds[:-1])
        return Csr(data, indices, bounds[::2], (n_rows, width))

    @cached_property
    def _vocabulary(self) -> "_Vocabulary":
        return _Vocabulary(self.terms, self.runs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_vocabulary"}


class _Vocabulary(dict[str, bytes]):
    """The features of the words met lately, as 32-bit numbers that count from 1."""

    def __init__(self, terms: list[str], ngrams: list[str]) -> None:
        self._terms = dict(zip(terms, itertools.count(1)))
        self._ngrams = dict(zip(ngrams, itertools.count(1 + len(terms))))
        self._lengths = sorted(set(map(len, ngrams)))
        # The keys at which each row's terms start, and its character n-grams.
        starts = np.arange(_ENCODED_ROWS + 1)[:, None] * (len(terms) + len(ngrams))
        self.bounds = (starts + np.array([0, len(terms)])).ravel().astype(np.int32)

    def features_of(self, text: str) -> bytes:
        """Each as often as it occurs."""
        words = split_words(text)
        pairs = array("i", filter(None, map(self._terms.get, map(" ".join, pairwise(words)))))
        return b"".join([pairs, *map(self.__getitem__, words)])

    def __missing__(self, word: str) -> bytes:
        found = [self._terms.get(word), *map(self._ngrams.get, _ngrams(word, self._lengths))]
        features = array("i", filter(None, found)).tobytes()
        if len(self) >= _KEPT_WORDS:
            self.clear()
        if len(word) <= _LONGEST_SPLIT_WORD:
            self[word] = features
        return features


class _Block(NamedTuple):
    """The words and the pairs of some rows, and how often each row has each."""

    words: list[str]
    pairs: list[str]
    counts: Matrix

    @classmethod
    def of(cls, texts: list[str]) -> "_Block":
        places: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        coded = [array("q", map(places.__getitem__, split_words(text))) for text in texts]
        words, codes = list(places), np.frombuffer(b"".join(coded), np.int64)
        rows = np.arange(len(texts)).repeat(list(map(len, coded)))
        is_pair = rows[1:] == rows[:-1]
        keys, pair_codes = np.unique(
            (codes[:-1] * len(words) + codes[1:])[is_pair], return_inverse=True
        )
        pairs = [f"{words[key // len(words)]} {words[key % len(words)]}" for key in keys.tolist()]
        entries = np.r_[rows, rows[1:][is_pair]], np.r_[codes, len(words) + pair_codes]
        shape = (len(texts), len(words) + len(pairs))
        return cls(words, pairs, sparse.csr_matrix((np.ones(len(entries[0]), "f"), entries), shape))


def _texts(cells: Any, size: int) -> Iterator[list[str]]:
    for start in range(0, len(cells), size):
        yield [text or "" for text in as_values(as_strings(cells[start : start + size]))]


def _ngrams(word: str, lengths: Sequence[int]) -> list[str]:
    padded = f" {word[:_LONGEST_SPLIT_WORD]} "
    return [padded[at : at + n] for n in lengths for at in range(len(padded) - n + 1)]


def _n_ngrams(word: str, lengths: Sequence[int]) -> int:
    return sum(max(0, min(len(word), _LONGEST_SPLIT_WORD) + 3 - n) for n in lengths)


def _incidence(columns: Sequence[list[int]], width: int) -> Matrix:
    starts: Integers = np.cumsum([0, *map(len, columns)])
    indices = np.fromiter((column for row in columns for column in row), np.int32, starts[-1])
    return sparse.csr_matrix((np.ones(len(indices), "f"), indices, starts), (len(columns), width))


def _rows_with(texts: Iterable[str], counts: Matrix) -> dict[str, int]:
    n_rows = np.bincount(counts.indices, minlength=counts.shape[1])
    return dict(zip(texts, n_rows.tolist(), strict=True))


def _commonest(n_rows: Counter[str], most: int, words: dict[str, int]) -> list[str]:
    useful = [text for text, count in n_rows.items() if count > 1 or text in words]
    merits = {text: n_rows[text] * (_WORD_MERIT if text in words else 1) for text in useful}
    return sorted(merits, key=lambda text: (-merits[text], text))[:most]
