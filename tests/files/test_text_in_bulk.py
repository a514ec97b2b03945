"""Texts that are learned and encoded in bulk, against a twin in plain Python."""

import math
import pickle
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise, product
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from manyclass._features import corpus, text, tf_idf
from manyclass._features.column import Fitting
from manyclass._features.corpus import Corpus
from manyclass._features.table import TableEncoder
from manyclass._features.text import TextColumn
from manyclass._features.vocabulary import learn_vocabulary
from manyclass._features.words import split_words
from manyclass._readers.sources import read_batches
from manyclass._workflows.train.loading import Roles

AWKWARD = [
    *"aAbI_9  \t\n\x00\x1c\x7f\x85\xa0.'<=ßİΣé¨字กｶﾞ🙂ﬁ½\ufdfa\uffff\U00020000",
    *"\u0301\u0307\u0338\u0e31\u200d\xad\ufe0f\u3000",  # They combine, vanish or become blanks.
    *["the ", "cat ", "The cat", "é" * 39, "x" * 41],
]
TEXTS = st.lists(
    st.none() | st.lists(st.sampled_from(AWKWARD), max_size=12).map("".join) | st.text(max_size=5),
    min_size=1,
    max_size=12,
)
LENGTHS = st.sampled_from([(), (4,), (3, 4), (2, 3, 4, 5)])
SETTINGS = settings(max_examples=80, deadline=None, derandomize=True)


def in_arrow(texts):
    """In two chunks, neither of which starts where its buffers do."""
    whole = pa.array(["before", *texts], "large_string")
    return pa.chunked_array([whole[1:3], whole[3:]])


def in_bulk(is_in_small_blocks=False):
    patches = ExitStack()
    patches.enter_context(mock.patch.object(text, "_ARROW_BYTES", -math.inf))
    if is_in_small_blocks:
        patches.enter_context(mock.patch.multiple(corpus, _BLOCK_BYTES=40, _COUNTED_WORDS=5))
        patches.enter_context(mock.patch.object(tf_idf, "_MOST_ROWS", 3))
    return patches


def twin_counts(written, lengths):
    words = split_words(written or "")
    padded = [f" {word[:40]} " for word in words]
    ngrams = [w[at : at + n] for w in padded for n in lengths for at in range(len(w) - n + 1)]
    return Counter([*words, *map(" ".join, pairwise(words))]), Counter(ngrams)


def twin_vocabulary(texts, most, lengths):
    counts = [twin_counts(written, lengths) for written in texts]
    terms, ngrams = (Counter(each for row in counts for each in row[group]) for group in (0, 1))
    merits = {t: n if " " in t else 4 * n for t, n in terms.items() if n > 1 or " " not in t}
    kept = sorted(merits, key=lambda term: (-merits[term], term))[:most]
    runs = sorted((r for r in ngrams if ngrams[r] > 1), key=lambda r: (-ngrams[r], r))[:most]
    return kept, runs, [*map(terms.get, kept), *map(ngrams.get, runs)]


def twin_row(column, written):
    terms, ngrams = twin_counts(written, set(map(len, column.runs)))
    counts = np.array([terms[t] for t in column.terms] + [ngrams[r] for r in column.runs])
    row = (1 + np.log(np.maximum(counts, 1))) * (counts > 0) * column.idf
    for group in np.split(row, [len(column.terms)]):
        group /= np.linalg.norm(group) * math.sqrt(2 if column.runs else 1) or 1
    return row


def assert_same_bits(found, expected):
    assert found.shape == expected.shape
    assert found.data.tobytes() == expected.data.tobytes()
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_array_equal(found.indptr, expected.indptr)


@pytest.mark.parametrize(
    "texts",
    [
        ["".join(kinds) for kinds in product("\u0301\u0e31字q. \xad", repeat=5)],
        [f"a{chr(code)}B{chr(code)}\u0338" for code in [*range(0x3100), *range(0xFB00, 0x10000)]],
    ],
    ids=["each order of kinds", "each character"],
)
def test_many_texts_are_cut_as_each_is_alone(texts):
    words, (codes, starts) = Corpus.of(in_arrow(texts))
    words = words.take(codes).to_pylist()
    assert [words[start:stop] for start, stop in pairwise(starts)] == list(map(split_words, texts))


@SETTINGS
@given(TEXTS, st.sampled_from([3, 10**6]), LENGTHS, st.booleans())
@example([None, "", " "], 3, (4,), True)
@example(["a", "b", "a", "b"], 10, (), False)  # A pair never spans two rows.
def test_the_vocabulary_is_the_twins(texts, most, lengths, is_in_small_blocks):
    texts = texts + texts[::2]
    with in_bulk(is_in_small_blocks):
        terms, ngrams, n_rows = learn_vocabulary(in_arrow(texts), most, [lengths], math.inf)
    assert (terms, ngrams, n_rows.tolist()) == twin_vocabulary(texts, most, lengths)


@SETTINGS
@given(TEXTS, TEXTS, LENGTHS, st.integers(1, 3), st.booleans())
@example([None], ["a b", None], (), 1, False)
def test_rows_are_the_twins_and_have_the_bits_of_the_plain_way(seen, new, lengths, step, is_small):
    terms, ngrams, _ = twin_vocabulary(seen * 2, 10**6, lengths)
    terms, ngrams = terms[::-step], ngrams[::step]  # So a pair may be known, and its words not.
    idf = np.linspace(1, 9, len(terms) + len(ngrams), dtype=np.float32)
    column, texts = TextColumn("t", terms, ngrams, idf), new + seen
    with in_bulk(is_small):
        found = column.encode(in_arrow(texts), None)
        assert "_plain_lookup" not in vars(column)
        assert_same_bits(found, column.encode(texts, None))
    expected = [twin_row(column, written) for written in texts]
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-6)


def test_the_keys_of_many_rows_and_features_do_not_overflow():
    words = [f"w{number}" for number in range(1500)]
    column = TextColumn("t", [""] * 2**21 + words, [], np.ones(2**21 + len(words), np.float32))
    with in_bulk():
        found = column.encode(in_arrow(words), None)
    assert found.indices.tolist() == list(range(2**21, column.n_features))
    assert found.indptr.tolist() == list(range(len(words) + 1))


@pytest.mark.parametrize("n_classes", [2, 10**6])
def test_sparse_weights_keep_the_whole_vocabulary_at_any_number_of_classes(n_classes):
    texts = [" ".join(f"w{row}x{at}" for at in range(50)) for row in range(250)] * 2
    (batch,) = read_batches({"t": texts})
    (column,) = TableEncoder.fit(batch, Roles(text=["t"]), n_classes, sparse_weights=True).columns
    assert (column.terms, column.runs) == twin_vocabulary(texts, 10**6, (4,))[:2]
    (cut,) = TableEncoder.fit(batch, Roles(text=["t"]), 10**6).columns
    assert (cut.terms, cut.runs) == (column.terms[:20_000], [])
    assert len(column.terms) > 20_000


def test_sparse_weights_lose_their_character_n_grams_only_to_the_amount_of_text(monkeypatch):
    fitting, texts = Fitting(None, 10**6, sparse_weights=True), ["some words"] * 2
    for budget, n_ngrams in [(14, 7), (13, 0)]:
        monkeypatch.setattr(text, "_NGRAM_ENTRIES", budget)
        assert len(TextColumn.fit("t", texts, fitting).runs) == n_ngrams


def test_a_pickle_leaves_out_the_lookups():
    column = TextColumn.fit("t", ["a cat", "a cat"], Fitting(None, 2))
    before = pickle.dumps(column)
    with in_bulk():
        assert_same_bits(column.encode(in_arrow(["a cat"]), None), column.encode(["a cat"], None))
    assert pickle.dumps(column) == before
