"""Finding a learned vocabulary in texts, as the keys of ``tf_idf``.

The two ways find the same keys. One starts at once and needs only NumPy; Arrow's suits many texts.
"""

import itertools
from array import array
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from manyclass._core.arrays import Integers
from manyclass._core.deferred import pa, pc
from manyclass._features.corpus import Corpus, coded, ngrams_of
from manyclass._features.ragged import Ragged
from manyclass._features.tf_idf import LAST_KEY
from manyclass._features.words import LONGEST_SPLIT_WORD, split_ngrams, split_words
from manyclass._readers.cells import TEXT

_KEPT_WORDS = 2**16  # About 15 MB.
_END = array("i", [LAST_KEY + 1]).tobytes()


class PlainLookup(dict[str, bytes]):
    """It keeps the features of the words met lately, as 32-bit numbers that count from 1."""

    def __init__(self, terms: list[str], ngrams: list[str]) -> None:
        self._terms = dict(zip(terms, itertools.count(1)))
        self._ngrams = dict(zip(ngrams, itertools.count(1 + len(terms))))
        self._lengths = sorted(set(map(len, ngrams)))
        self._n_features = len(terms) + len(ngrams)

    def keys_of(self, texts: list[str]) -> Integers:
        rows = list(map(self._features_of, texts))
        keys = np.frombuffer(b"".join([*rows, _END]), np.int32) - 1
        if len(rows) > 1:
            offsets = np.arange(len(rows), dtype=np.int32) * self._n_features
            keys[:-1] += offsets.repeat([len(row) // keys.itemsize for row in rows])
        return keys

    def _features_of(self, text: str) -> bytes:
        words = split_words(text)
        pairs = array("i", filter(None, map(self._terms.get, map(" ".join, pairwise(words)))))
        return b"".join([pairs, *map(self.__getitem__, words)])

    def __missing__(self, word: str) -> bytes:
        found = [self._terms.get(word), *map(self._ngrams.get, split_ngrams(word, self._lengths))]
        features = array("i", filter(None, found)).tobytes()
        if len(self) >= _KEPT_WORDS:
            self.clear()
        if len(word) <= LONGEST_SPLIT_WORD:
            self[word] = features
        return features


class ArrowLookup:
    """The words of the terms are numbered, and a pair is known by the numbers of its two."""

    def __init__(self, terms: list[str], ngrams: list[str]) -> None:
        self._n_terms, self._n_features = len(terms), len(terms) + len(ngrams)
        self._ngrams, self._lengths = pa.array(ngrams, TEXT), sorted(set(map(len, ngrams)))
        split = pc.split_pattern(pa.array(terms, TEXT), " ", max_splits=1)
        self._words, numbers = coded(split.flatten())
        starts = split.offsets.to_numpy()
        firsts, sizes = numbers.take(starts[:-1]).astype(np.int64), np.diff(starts)
        words, pairs = np.flatnonzero(sizes == 1), np.flatnonzero(sizes == 2)
        self._pairs = pa.array(firsts[pairs] * len(self._words) + numbers[starts[pairs] + 1])
        # Both end in -1, the feature of whatever has the place -1 for not being found.
        self._pair_features = np.append(pairs, -1).astype(np.int32)
        self._word_features = np.full(len(self._words) + 1, -1, np.int32)
        self._word_features[firsts[words]] = words

    def keys_of(self, strings: Any) -> Iterator[tuple[Integers, int]]:
        """For a few rows at a time, with their number."""
        for corpus in Corpus.in_blocks(strings):
            numbers = _places(corpus.words, self._words)
            pairs = _places(pa.array(corpus.pairs(numbers, len(self._words))), self._pairs)
            of_words = self._features_of(corpus.words, numbers)
            yield from corpus.keys(of_words, self._pair_features.take(pairs), self._n_features)

    def _features_of(self, words: Any, numbers: Integers) -> Ragged:
        ngrams, owners = ngrams_of(words, self._lengths)
        places = _places(ngrams, self._ngrams)
        own = self._word_features.take(numbers)
        features = np.r_[own[own >= 0], places[places >= 0] + self._n_terms]
        owners = np.r_[np.flatnonzero(own >= 0), owners[places >= 0]]
        return Ragged.grouped(features, owners, len(words))


def _places(values: Any, known: Any) -> Integers:
    """-1 for a value that is not known."""
    return pc.fill_null(pc.index_in(values, known), -1).to_numpy()
