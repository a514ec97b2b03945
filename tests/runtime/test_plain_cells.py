"""Python lists and Arrow columns give the same features, bit for bit, and the same refusals."""

import platform
import unicodedata
import warnings
from contextlib import contextmanager
from datetime import UTC, timedelta, timezone
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from manyclass import InputError
from manyclass._core import csr, deferred
from manyclass._core.arrays import dense
from manyclass._features import term_lookup
from manyclass._features.categories import CategoryColumn
from manyclass._features.kinds import Roles
from manyclass._features.matching import Columns
from manyclass._features.notations import Notation
from manyclass._features.numbers import NumberColumn
from manyclass._features.table import TableEncoder
from manyclass._features.vectors import VectorColumn
from manyclass._features.words import split_words
from manyclass._readers import dates
from manyclass._readers.cells import as_strings, as_table, as_values
from manyclass._readers.plain_table import plain_table
from manyclass._readers.sources import read_batches
from manyclass._readers.style import Style

SETTINGS = settings(max_examples=150, derandomize=True, deadline=None, database=None)

NUMBERS = [
    *("1", "-2.5", "1e3", "1,234", "1.234", "1,5", "1.234,5", "1,234.5", "1 234,5", "1\xa0234"),
    *("1.234.567", " 7 ", "7\n", "5%", "5 %", "$5", "$ 1,200", "5 kg", "5g", "pH 7", "é,5", "½,5"),
    *("", " ", "NA", "n/a", "N.D.", "-999", "-999.0", "nan", "inf", "1e999", "true", "abc", "٣"),
    *("MİSSİNG", "<0.1", "(5)", "+3", ".5", "5.", "1_0", "\u22124", "\uff15", "20240131"),
]
MOMENTS = [
    *("2024-01-31", "2024-01-31 10", "2024-01-31T10:20", "2024-01-31 10:20:30.123", "2024-02-30"),
    *("2024-01-31T10:20:30Z", "2024-01-31T10:20:30+02:00", "2024-01-31 10:20-0530", "01/02/24"),
    *("2024-01-31 10:20:30.1234567", "2024-01-31 24:00", "2024-01-31 23:59:60", "13/02/2024"),
    *("02/13/2024", "1.2.2024", "3 May 2024 5pm", "45000", "10:20", "10:20:30.5", "1h30m", "25:10"),
    *("", "NA", "soon"),
]
ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=-5, minutes=-30))])
VALUES = [
    st.sampled_from(NUMBERS),
    st.sampled_from(MOMENTS),
    st.text("0123456789,.- e%$\n", max_size=8),
    st.text(max_size=5),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.floats(width=32).map(np.float32),
    st.integers(-99, 99).map(np.int16),
    st.booleans(),
    st.integers(-(2**60), 2**60) | st.floats(),
    st.sampled_from(NUMBERS) | st.integers(-9, 9) | st.floats() | st.booleans(),
    st.dates(),
    ZONES.flatmap(lambda zone: st.datetimes(timezones=st.just(zone))).filter(
        lambda moment: 1 < moment.year < 9999
    ),
    st.times(),
    st.timedeltas(timedelta(-9999), timedelta(9999)),
    st.lists(st.floats(-9, 9) | st.integers(0, 9) | st.none(), min_size=1, max_size=2),
    st.lists(st.sampled_from(NUMBERS), max_size=2),
    st.sampled_from(["[1, 2]", "1;2", "(0.5 -1e3)", "[]", "NA", "[1,]", "1\x0b2", "[1 2 3]"]),
]
COLUMNS = st.sampled_from(VALUES).flatmap(
    lambda values: st.lists(values | st.none(), min_size=1, max_size=4)
)
UNITS = ["", "%", "$", "kg", dates.DATE, dates.DAY_FIRST, dates.TIME, dates.MINUTES_FIRST]
NOTATIONS = [
    Notation(),
    Notation("x", True, False),
    Notation(None, True, None),
    Notation("x", False, True, "pH ", True),
]


def outcome(encoder, data, is_plain):
    """The features or the refusal, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            (batch,) = read_batches(data, encoder.style, to_predict=is_plain)
            found = dense(encoder.encode(batch, for_scores=is_plain)[0]).tobytes()
        except InputError as error:
            found = str(error)
    return found, [str(each.message) for each in caught]


def assert_read_alike(column, cells, notation=None):
    style = Style(width=2, missing=("-999",))
    layout = Columns(["x"], None, True, style=style, notations=(notation or Notation(),))
    encoder = TableEncoder([column], layout, [])
    assert outcome(encoder, {"x": cells}, True) == outcome(encoder, {"x": cells}, False)


@SETTINGS
@given(COLUMNS, st.sampled_from(NOTATIONS))
def test_any_cells_are_the_same_numbers(cells, notation):
    for unit in UNITS:
        assert_read_alike(NumberColumn("x", 0.5, 3.0, unit), cells, notation)


@pytest.mark.parametrize("notation", NOTATIONS[1::2])
def test_each_awkward_cell_is_the_same_number(notation):
    for cells, units, other in ((NUMBERS, UNITS[:4], "1,234"), (MOMENTS, UNITS[4:], "03/04/24")):
        for cell in cells:
            for unit in units:
                assert_read_alike(NumberColumn("x", 0.5, 3.0, unit), [cell], notation)
            assert_read_alike(NumberColumn("x", 0.5, 3.0, units[0]), [other, cell], notation)


@SETTINGS
@given(COLUMNS)
def test_any_cells_are_the_same_texts_categories_and_vectors(cells):
    spelled = as_strings(as_table({"x": cells}).column(0)).to_pylist()
    if (plain := plain_table({"x": cells})) is not None:
        assert as_values(as_strings(plain.column(0))) == spelled
    categories = sorted({(cell or "").casefold() for cell in spelled})
    assert_read_alike(CategoryColumn("x", categories, False), cells)
    assert_read_alike(VectorColumn("x", np.zeros(2), np.full(2, 3.0)), cells)


def test_nested_objects_are_columns_of_their_own():
    columns = {"user": [{"age": 3, "home": {"town": "Ulm"}}, None, {"home": None}], "n": range(3)}
    plain, table = plain_table(columns), as_table(columns)
    assert dict(zip(plain.column_names, plain.columns, strict=True)) == table.to_pydict()


def words_by_re2(texts):
    """As the first release cut them."""
    scripts = "Han Hiragana Katakana Thai Lao Khmer Myanmar Tibetan".split()  # noqa: SIM905
    unspaced = "".join(rf"\p{{{script}}}" for script in scripts)
    plain = pa.array([unicodedata.normalize("NFKC", each).casefold() for each in texts])
    plain = pc.replace_substring_regex(plain, r"[\p{Cf}\x{fe00}-\x{fe0f}]", "")
    plain = pc.replace_substring_regex(plain, rf"([{unspaced}]\pM*|[^\pL\pM\pN\s_])", r" \1 ")
    return [list(filter(None, row)) for row in pc.utf8_split_whitespace(plain).to_pylist()]


def test_every_character_is_cut_as_re2_cuts_it():
    """Of those that Python and Arrow both know; each follows its own version of Unicode."""
    codes = [
        *range(0x3500),
        *range(0x9F00, 0xAD00),
        *range(0xE000, 0x20100),
        *range(0xE0000, 0xE0200),
    ]
    codes += range(0x2A600, 0x32400, 7)
    letters = [chr(c) for c in codes if unicodedata.category(chr(c)) not in ("Cn", "Co")]
    is_known = pc.match_substring_regex(pa.array(letters), r"[\pL\pM\pN\pP\pS\pZ\p{Cc}\p{Cf}]")
    texts = [f"a{c}b 字{c}\u0301" for c in pa.array(letters).filter(is_known).to_pylist()]
    texts += [f"a{chr(code)}B" for code in range(128)]
    assert list(map(split_words, texts)) == words_by_re2(texts)


@SETTINGS
@given(st.text("aZ_9 \t\x1c\x85.'ßİ\u0301\u200d\xad\ufe0f字ก\u0e31ｶﾞ🙂ﬁ½") | st.text())
def test_any_text_is_cut_as_re2_cuts_it(written):
    assert [split_words(written)] == words_by_re2([written])


@contextmanager
def by_scipy(is_used):
    with mock.patch.object(deferred.sparse, "is_faster_for", return_value=is_used):
        yield


def test_a_row_has_the_same_features_alone_and_among_others(monkeypatch):
    monkeypatch.setattr(term_lookup, "_KEPT_WORDS", 5)
    rng, words = np.random.default_rng(0), ["card", "cards", "my", "lost", "東京", "é" * 50, "?"]
    columns = {
        "t": [" ".join(rng.choice(words, size)) for size in rng.integers(0, 30, 200)],
        "c": rng.choice(["a", "b", "NA"], 200).tolist(),
        "n": rng.normal(size=200).tolist(),
    }
    (batch,) = read_batches(columns)
    encoder = TableEncoder.fit(batch, Roles(text=["t"]), 3)
    whole = encoder.encode(batch)[0]
    for rows in [slice(row, row + 1) for row in range(30)] + [slice(30, 37)]:
        (few,) = read_batches({k: v[rows] for k, v in columns.items()}, to_predict=True)
        found = encoder.encode(few, for_scores=True)[0]
        for part in ("data", "indices", "indptr"):
            np.testing.assert_array_equal(getattr(found, part), getattr(whole[rows], part))
    assert len(encoder.columns[0]._plain_lookup) <= 5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kinds", ["sd", "ss", "ds", "ssd", "sss", "sF"])
@pytest.mark.parametrize("width", [2, 3, 77, 3001])
def test_products_are_scipys(kinds, width, dtype):
    rng, sizes = np.random.default_rng(0), [5, 300, *[40] * (len(kinds) - 2), width]
    matrices = []
    for kind, *shape in zip(kinds, sizes, sizes[1:], strict=False):
        values = (rng.normal(size=shape) * (rng.random(shape) < 0.4)).astype(dtype)
        values[1] = 0
        forms = {"s": csr.Csr.of_dense, "d": np.asarray, "F": np.asfortranarray}
        matrices.append(forms[kind](values))
    with by_scipy(True):
        expected = csr.product(matrices[0], matrices[1:])
    with by_scipy(False):
        found = csr.product(matrices[0], matrices[1:])
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e3 * np.finfo(dtype).eps)
    if platform.machine() in ("x86_64", "AMD64"):  # Elsewhere one may fuse its multiplications.
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("indices", "starts"),
    [([0, 3], [0, 1, 2]), ([-1, 0], [0, 1, 2]), ([0, 1], [0, 3, 2]), ([0, 1], [1, 1, 2])],
)
def test_arrays_that_make_no_matrix_are_refused(indices, starts):
    with pytest.raises(ValueError, match="unsound"):
        csr.Csr.checked(np.ones(2), np.array(indices), np.array(starts), (2, 3))


def test_the_order_of_a_rows_entries_is_known():
    for indices in ([0, 2, 1], [2, 0, 1], [1, 1, 0], [0, 1, 0]):
        content = (np.arange(3.0), np.array(indices), np.array([0, 0, 2, 3]))
        own, theirs = csr.Csr(*content, (3, 3)), sparse.csr_matrix(content, (3, 3), copy=True)
        assert own.has_canonical_format == theirs.has_canonical_format
        np.testing.assert_array_equal(own.T.toarray(), theirs.T.toarray())
        np.testing.assert_array_equal(own.sorted_indices().data, theirs.sorted_indices().data)
