"""Each short cut in checking, labelling, ranking and fingerprinting gives the long way's answer."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, integer_dtypes, unsigned_integer_dtypes
from referees import blobs
from scipy import sparse

import manyclass
from manyclass import InputError, LinearClassifier
from manyclass._certificates.fingerprints import row_fingerprints
from manyclass._features import table
from manyclass._prediction import ranking
from manyclass._training import inputs

ROWS = np.arange(6.0).reshape(2, 3)
INPUTS = [
    *(
        ROWS.astype(kind)
        for kind in ("f2", "f4", "f8", ">f4", "g", "i1", "u8", "?", "c8", "O", "U3")
    ),
    *(np.asfortranarray(ROWS), ROWS[:, ::-1], ROWS[0], ROWS[None], ROWS[:0], ROWS[:, :0], ROWS.T),
    *(np.ma.array(ROWS), ROWS.view(np.matrix), pd.DataFrame(ROWS, columns=list("abc"))),
    *(sparse.csr_matrix(ROWS, dtype=kind) for kind in ("f4", "f8", "i4", "?", "c8")),
    *(sparse.csr_array(ROWS), sparse.csr_array(ROWS[0]), sparse.csc_matrix(ROWS)),
    *(sparse.csr_matrix(shape) for shape in ((0, 3), (2, 0), (2, 3), (2, 4))),
    *([[1, 2.5, 3]], [[1, 2]], [[]], [], [[1, None, 3]], [[1, "2", 3]], [[1, [2], 3]], [1, 2, 3]),
    [[1, 2, 10**400]],
]


def outcome(X, fitted_on, reset):
    model = LinearClassifier()
    inputs.validate_data(model, fitted_on)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = inputs.checked_features(model, X, reset=reset)
            cells = found.toarray() if sparse.issparse(found) else found
            result = type(found), found.dtype, cells.tolist()
        except (ValueError, TypeError, OverflowError) as error:
            result = repr(error)
    state = {name: str(value) for name, value in vars(model).items()}
    return result, state, [str(warning.message) for warning in caught]


@pytest.mark.parametrize("reset", [True, False])
@pytest.mark.parametrize("fitted_on", [ROWS, pd.DataFrame(ROWS, columns=list("abc"))])
def test_validation_is_scikit_learns(fitted_on, reset, monkeypatch):
    quick = [outcome(X, fitted_on, reset) for X in INPUTS]
    monkeypatch.setattr(inputs, "_plain_matrix", lambda *_: None)
    assert quick == [outcome(X, fitted_on, reset) for X in INPUTS]


EXTREMES = [0, 1, 3e38, -3e38, 1e60, 1e100, -1e100, 1.1e100, -1e200, np.inf, -np.inf, np.nan]


@given(
    arrays(float, (2, 2), elements=st.sampled_from(EXTREMES)),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([np.asarray, np.transpose, sparse.csr_matrix]),
)
def test_exactly_the_bad_values_are_refused(values, dtype, storage):
    with np.errstate(over="ignore"):
        values = values.astype(dtype)
    if (abs(values.astype(float)) <= 1e100).all():
        inputs.check_values(None, storage(values))
    else:
        with pytest.raises(InputError, match="in row"):
            inputs.check_values(None, storage(values))


@given(integer_dtypes() | unsigned_integer_dtypes(), st.lists(st.integers(-1, 127)))
def test_counted_labels_are_the_sorted_ones(dtype, values):
    labels = np.array(values, int).astype(dtype)
    (classes, codes), expected = inputs.distinct_labels(labels), np.unique_inverse(labels)
    assert (classes.dtype, classes.tolist()) == (labels.dtype, expected.values.tolist())
    assert codes.tolist() == expected.inverse_indices.tolist()


@pytest.mark.parametrize("k", [1, 2, 5, 50, 51, 69, 70, 99])
@pytest.mark.parametrize("n_values", [1, 3, 40, 10**6])
def test_the_earlier_class_wins_every_tie(k, n_values):
    scores = np.random.default_rng(k).integers(n_values, size=(70, 30)).astype(np.float32).T
    expected, before = np.argsort(-scores, axis=1, kind="stable")[:, :k], scores.copy()
    np.testing.assert_array_equal(ranking.top_k(scores, k), expected)
    np.testing.assert_array_equal(scores, before)
    np.testing.assert_array_equal(ranking.top_k(before, k, overwrite=True), expected)
    assert ranking.top_k(scores[:0], k).shape == expected[:0].shape


def test_top_k_takes_no_more_memory_for_more_rows():
    model = LinearClassifier(C=1).fit(*blobs(60))
    model.classes_, model.intercept_ = np.arange(500), np.zeros(500)
    model.coef_ = np.ones((500, model.n_features_in_))

    def peak(n_rows):
        X = np.ones((n_rows, model.n_features_in_))
        tracemalloc.start()
        answer = model.predict_top_k(X)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most - answer.nbytes

    assert peak(20_000) < 1.1 * peak(2000)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8"])
def test_a_models_columns_are_scaled_at_once_as_they_are_in_turn(dtype, monkeypatch):
    X, y = blobs(60)
    columns = {f"x{place}": values for place, values in enumerate(X.T)}
    model = manyclass.train(columns | {"y": y}, label="y", C=1, all_rows=True)
    rows = (9 * X).astype(dtype)
    quick = model.decision_function(rows)
    with pytest.raises(InputError, match="row 0"):
        model.predict(np.full_like(X, np.nan))
    monkeypatch.setattr(table, "_FEW_CELLS", 0)
    np.testing.assert_array_equal(quick, model.decision_function(rows))


def mixed(word):
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        word = (word ^ word >> shift) * factor % 2**64
    return word ^ word >> 31


@pytest.mark.parametrize("density", [0, 0.02, 1])
@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, np.float64, sparse.csr_array])
def test_row_fingerprints_are_as_defined_in_whole_numbers(density, storage):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((9, 200), np.float32) * (rng.random((9, 200)) < density)
    stored = storage(X.copy())
    terms = [
        [int(value.view(np.uint32)) * (mixed(at + 1) | 1) for at, value in enumerate(row) if value]
        for row in X
    ]
    assert row_fingerprints(stored).tolist() == [mixed(sum(row) % 2**64) for row in terms]
    assert sparse.issparse(stored) or (np.signbit(stored) == np.signbit(X)).all()
