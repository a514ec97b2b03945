"""Learning which words, pairs and character n-grams of a corpus become features."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Integers
from manyclass._core.deferred import pa, pc
from manyclass._features.corpus import Corpus, coded, ngrams_of
from manyclass._features.ragged import Ragged
from manyclass._features.tf_idf import count
from manyclass._features.words import LONGEST_SPLIT_WORD
from manyclass._readers.cells import TEXT

_WORD_MERIT = 4  # A pair says little that its words do not, so it must be this much commoner.


class Vocabulary(NamedTuple):
    terms: list[str]
    ngrams: list[str]
    n_rows: Integers  # How many rows hold each term, then each character n-gram.


def learn_vocabulary(
    strings: Any, most: int, choices: Sequence[Sequence[int]], most_entries: float
) -> Vocabulary:
    """Every word, and each pair or n-gram of two rows; if a group has too many, its commonest.

    The n-grams' lengths are the first of ``choices`` that gives the rows no more than
    ``most_entries`` of them, or else the last.
    """
    corpus = Corpus.of(pa.array(strings, TEXT) if isinstance(strings, list) else strings)
    word_rows, pairs, pair_rows = _words_and_pairs(corpus)
    terms, term_rows = _commonest(
        pa.concat_arrays([corpus.words, pairs]),
        np.r_[word_rows, pair_rows],
        np.r_[word_rows * _WORD_MERIT, pair_rows],
        most,
    )
    sizes = np.minimum(pc.utf8_length(corpus.words).to_numpy(), LONGEST_SPLIT_WORD) + 2
    for lengths in choices:
        if sum(word_rows @ np.maximum(sizes + 1 - n, 0) for n in lengths) <= most_entries:
            break
    ngrams, ngram_rows = _ngrams(corpus, lengths)
    ngrams, ngram_rows = _commonest(ngrams, ngram_rows, ngram_rows, most)
    return Vocabulary(terms, ngrams, np.r_[term_rows, ngram_rows])


def _words_and_pairs(corpus: Corpus) -> tuple[Integers, Any, Integers]:
    """How many rows hold each word; the pairs of two rows or more, and how many hold each."""
    n_words = len(corpus.words)
    each = np.arange(n_words + 1, dtype=np.int32)
    pairs, codes = coded(pa.array(corpus.pairs(each[:-1], n_words)))
    n_terms, pairs = n_words + len(pairs), pairs.to_numpy()
    n_rows = _rows_with(corpus.keys(Ragged(each[:-1], each), codes + n_words, n_terms), n_terms)
    word_rows, pair_rows = np.split(n_rows, [n_words])
    is_kept = (pair_rows > 1) & (pairs >= 0)
    firsts, seconds = map(corpus.words.take, np.divmod(pairs[is_kept], n_words))
    spelled = pc.binary_join_element_wise(firsts, seconds, pa.scalar(" ", TEXT))
    return word_rows, spelled, pair_rows[is_kept]


def _ngrams(corpus: Corpus, lengths: Sequence[int]) -> tuple[Any, Integers]:
    """Those of two rows or more, and how many hold each."""
    ngrams, owners = ngrams_of(corpus.words, lengths)
    ngrams, codes = coded(ngrams)
    of_words = Ragged.grouped(codes, owners, len(corpus.words))
    n_rows = _rows_with(corpus.keys(of_words, None, len(ngrams)) if lengths else (), len(ngrams))
    return ngrams.filter(n_rows > 1), n_rows[n_rows > 1]


def _rows_with(blocks: Iterable[tuple[Integers, int]], n_features: int) -> Integers:
    found = np.zeros(n_features, np.int64)
    for keys, n_rows in blocks:
        np.add.at(found, count(keys, n_rows, n_features)[1], 1)
    return found


def _commonest(
    strings: Any, n_rows: Integers, merits: Integers, most: int
) -> tuple[list[str], Integers]:
    """By falling merit, then by code points, which is the order of their bytes in UTF-8."""
    by_spelling = pc.sort_indices(strings).to_numpy()
    order = by_spelling[(-merits[by_spelling]).argsort(kind="stable")[:most]]
    return strings.take(order).to_pylist(), n_rows[order]
