"""The calibration that ``loss="auto"`` adds where one temperature is not enough."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import manyclass
from manyclass import LinearClassifier
from manyclass._estimators.adapters import parts_of
from manyclass._prediction.spline import LEAST_SLOPE, SHAPE, Spline
from manyclass._selection.spline import Deficits, fit_spline
from manyclass._selection.temperature import Scored

EXAMPLES = Path(__file__).parents[2] / "examples"


def calibration_error(probabilities, codes):
    stated, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == codes
    bins = np.minimum(10 * stated, 9).astype(int)
    return np.abs(np.bincount(bins, stated - is_right)).sum() / len(codes)


def fitted_to(scores, labels):
    return fit_spline(Deficits.of_scores([Scored(scores, labels, np.ones(len(labels)))], 1.0))


@pytest.fixture(scope="module")
def letter():
    return manyclass.train(EXAMPLES / "letter.train.csv", tol=1e-2)


@pytest.mark.parametrize("seed", range(5))
def test_any_spline_keeps_each_rows_ranking_and_its_ties(seed):
    rng = np.random.default_rng(seed)
    spline = Spline(tuple(np.exp(rng.uniform(np.log(LEAST_SLOPE), 2, SHAPE)).ravel().tolist()))
    scores = (rng.normal(size=(200, 12)) * np.geomspace(0.3, 300, 200)[:, None]).round(1)
    before, after = (np.sign(a[:, :, None] - a[:, None]) for a in (scores, spline.logits(scores)))
    np.testing.assert_array_equal(after, before)


def test_slopes_of_one_change_nothing():
    scores = 5 * np.random.default_rng(0).normal(size=(50, 7))
    found = Spline((1.0,) * np.prod(SHAPE)).logits(scores)
    np.testing.assert_allclose(found, scores - scores.max(axis=1, keepdims=True), atol=1e-12)


def test_it_mends_label_noise_and_leaves_true_probabilities_alone():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(24_000, 20)) * rng.uniform(0.5, 6, (24_000, 1))
    clean = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    assert not any(fitted_to(scores[part::12], clean[part::12]) for part in range(12))
    noisy = np.where(rng.random(len(clean)) < 0.15, rng.integers(20, size=len(clean)), clean)
    mended = fitted_to(scores[:4000], noisy[:4000]).logits(scores[4000:])
    assert calibration_error(special.softmax(mended, axis=1), noisy[4000:]) < 0.02
    assert calibration_error(special.softmax(scores, axis=1), noisy) > 0.07


def test_letter_is_calibrated_within_two_points_and_saved_so(letter, tmp_path):
    rows = pd.read_csv(EXAMPLES / "letter.test.csv")
    codes, found = np.searchsorted(letter.classes_, rows["letter"]), letter.predict_proba(rows)
    plain = special.softmax(letter.decision_function(rows) / letter.classifier_.temperature_, 1)
    assert calibration_error(found, codes) < 0.02 < 0.04 < calibration_error(plain, codes)
    manyclass.save(letter, tmp_path / "model")
    again = manyclass.load(tmp_path / "model")
    np.testing.assert_array_equal(again.predict_proba(rows), found)
    assert again.restate(abstain=0.1) == letter.restate(abstain=0.1)


def test_a_named_loss_or_temperature_gives_the_plain_softmax():
    rows = pd.read_csv(EXAMPLES / "letter.train.csv")[:8000]
    X, y = rows.drop(columns="letter").to_numpy(float) / 4 - 2, rows["letter"].to_numpy()
    named, auto = (LinearClassifier(loss=each, tol=0.01).fit(X, y) for each in ("logistic", "auto"))
    plain = special.softmax(named.decision_function(X) / named.temperature_, axis=1)
    np.testing.assert_allclose(named.predict_proba(X), plain, atol=1e-12)
    np.testing.assert_array_equal(auto.coef_, named.coef_)
    assert np.abs(auto.predict_proba(X) - plain).max() > 0.05
    np.testing.assert_allclose(np.exp(auto.predict_log_proba(X)), auto.predict_proba(X))
    edited = copy.copy(auto)
    edited.temperature_ = auto.temperature_
    np.testing.assert_allclose(edited.predict_proba(X), plain, atol=1e-12)


@pytest.mark.parametrize("loss", ["auto", "sparse_hinge"])
def test_a_resumed_fit_keeps_the_spline_of_a_trial_from_before_the_break(
    loss, tmp_path, monkeypatch
):
    monkeypatch.setattr("manyclass._selection.spline._LEAST_GAIN", 0)
    rows = pd.read_csv(EXAMPLES / "letter.train.csv")[:400]
    X, y = rows.drop(columns="letter").to_numpy(float) / 4 - 2, rows["letter"].to_numpy()
    options = {"loss": loss, "tol": 0.03, "checkpoint": tmp_path / "progress", "resume": True}
    heads = [parts_of(LinearClassifier(**options).fit(X, y)).head for _ in range(2)]
    first, resumed = (
        head.spline or (head.calibration and head.calibration.spline) for head in heads
    )
    assert first is not None
    assert resumed == first
