import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from referees import blobs
from scipy import stats

import manyclass
from manyclass._certificates.splits import split_rows
from manyclass._certificates.tails import binomial_upper
from manyclass._core.wording import at_most, percent_at_most


def held_out_rows(y, seed=0):
    return split_rows(y, seed).held_out


def test_known_values():
    assert binomial_upper(50, 1000, 0.05) == pytest.approx(0.062863, abs=5e-7)
    assert binomial_upper(0, 20, 0.05) == pytest.approx(1 - 0.05 ** (1 / 20))
    assert binomial_upper(7, 7, 0.05) == 1


@given(st.integers(1, 10**7), st.floats(0, 0.999), st.sampled_from([1e-9, 0.05, 0.5]))
def test_the_bound_is_the_exact_inversion_rounded_up(rows, share, delta):
    errors = int(rows * share)
    upper = binomial_upper(errors, rows, delta)
    assert stats.binom.cdf(errors, rows, upper) <= delta
    assert stats.binom.cdf(errors, rows, upper * (1 - 1e-7)) > delta


@given(st.floats(1e-12, 1))
def test_printed_bounds_are_rounded_up(value):
    assert value <= float(percent_at_most(value)[:-1]) / 100 * (1 + 1e-15) < value + 0.00101
    assert value <= float(at_most(value)) <= 1.1001 * value


def test_the_sentence_and_the_counts():
    y = np.array([0] * 950 + [1] * 30 + [5] * 15 + [9] * 5)
    scores = np.tile(-np.arange(6.0), (1000, 1))
    top1, top5 = (manyclass.certify(scores, y, top_k=k, classes=range(6)) for k in (1, 5))
    assert str(top1) == "error is at most 6.3%, with 95% confidence"
    assert str(top5).startswith("top-5 error is at most 2.9%")
    assert (top1.errors, top5.errors, top5.unseen_rows) == (50, 20, 5)


def test_a_fifth_is_held_out_or_a_tenth_with_many_classes():
    assert len(held_out_rows(np.arange(1000) % 10)) == 200
    assert len(held_out_rows(np.arange(1000) % 200)) == 100


def test_the_certificate_counts_the_deployed_models_errors_on_the_held_out_rows():
    X, y = blobs(500, 3, 8)
    model = manyclass.train({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "label": y})
    rows = held_out_rows(y)
    hits = model.predict_top_k(X[rows], 5) == y[rows, None]
    assert model.certificate_.errors == (~hits[:, 0]).sum()
    assert model.top5_certificate_.errors == (~hits.any(axis=1)).sum()
    assert model.certificate_.upper == binomial_upper(model.certificate_.errors, 100, 0.05)


@pytest.mark.parametrize("form", ["csv", "libsvm"])
@pytest.mark.filterwarnings("ignore:.*extremely far")  # The altered rows are.
def test_held_out_rows_have_no_effect_on_the_model(form, write):
    X, y = blobs(200, 2, 3)
    usual, strange = {
        "csv": ("{},{},word{} filler,{}", ",9e9,novel words only,new"),
        "libsvm": ("{3} 1:{0} 2:{1} {2}0:1", "new 0:5 1:9e9 777:1"),
    }[form]
    lines = [
        usual.format(*x, row % 7 + 1, label)
        for row, (x, label) in enumerate(zip(X, y, strict=True))
    ]
    header = "a,b,text,label\n" * (form == "csv")
    first = manyclass.train(write(header + "\n".join(lines), "first"))
    for row in held_out_rows(y):
        lines[row] = strange
    with pytest.warns(UserWarning, match="1 label fell among the held-out rows only: 'new'"):
        second = manyclass.train(write(header + "\n".join(lines), "second"))
    np.testing.assert_array_equal(first.classifier_.coef_, second.classifier_.coef_)
    assert first.classifier_.temperature_ == second.classifier_.temperature_
    assert (second.certificate_.unseen_rows, second.top5_certificate_.upper) == (40, 1)


@pytest.mark.filterwarnings("ignore:.*are duplicates of others")
def test_violations_stay_within_delta_where_the_true_error_is_known():
    """The population is finite, so a model's true error is a count. The classifier can memorise
    its training rows, so a certificate that had seen them would fail nearly every time."""
    rng = np.random.default_rng(0)
    texts = np.array([f"item{k} group{k % 3}" for k in range(300)])
    labels = np.where(rng.random(300) < 0.6, np.arange(300) % 3, rng.integers(3, size=300))
    violations = leaky_violations = 0
    for seed in range(50):
        drawn = rng.integers(300, size=250)
        data = {"text": texts[drawn], "label": labels[drawn]}
        model = manyclass.train(data, C=30, tol=1e-2, solver="dual", random_state=seed)
        is_wrong = model.predict(texts) != labels
        violations += is_wrong.mean() > model.certificate_.upper
        leaky_violations += is_wrong.mean() > binomial_upper(is_wrong[drawn].sum(), 250, 0.05)
    assert stats.binomtest(violations, 50, 0.05, "greater").pvalue > 0.01
    assert stats.binomtest(leaky_violations, 50, 0.05, "greater").pvalue < 1e-6


def test_a_model_cannot_be_changed_under_its_certificate():
    X, y = blobs(100, 1, 2)
    model = manyclass.train({"x": X[:, 0], "label": y})
    before = model.predict_proba(X)
    model.classifier_.fit(X, 1 - y)
    model.classes_[:] = 9
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert model.classes_.tolist() == [0, 1]
