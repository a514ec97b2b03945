import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mapie.classification import SplitConformalClassifier
from referees import blobs
from sklearn.linear_model import LogisticRegression
from validity import NARROW, Centres

import manyclass
from manyclass import InputError, LinearClassifier, calibrate
from manyclass._certificates.conformal.scores import SCORES, every_score, own_scores

ALL_X, ALL_Y = blobs(2000, 6, 12, separation=0.8)
TRAIN, HELD_OUT, TEST = ((ALL_X[a:b], ALL_Y[a:b]) for a, b in ((0, 600), (600, 1500), (1500, 2000)))


@pytest.fixture(scope="module")
def model():
    return LinearClassifier(C=1).fit(*TRAIN)


def as_mask(sets, n_classes=12):
    return np.array([np.isin(np.arange(n_classes), labels) for labels in sets])


def rank_of(rows, coverage):
    return int(np.ceil((rows + 1) * coverage))


@pytest.mark.parametrize("score", ["lac", "top_k"])
@pytest.mark.parametrize("coverage", [0.8, 0.95])
@pytest.mark.parametrize("kind", [LinearClassifier, LogisticRegression])
def test_sets_agree_with_mapie(score, coverage, kind):
    fitted = kind(C=1).fit(*TRAIN)
    peer = SplitConformalClassifier(fitted, coverage, score, prefit=True).conformalize(*HELD_OUT)
    sets = calibrate(fitted, *HELD_OUT).predict_set(TEST[0], coverage, score=score)
    np.testing.assert_array_equal(as_mask(sets), peer.predict_set(TEST[0])[1][:, :, 0])


@given(st.lists(st.integers(0, 4), min_size=2, max_size=9).filter(any))
def test_scores_follow_their_definitions_with_ties_and_zeros(votes):
    probabilities = np.array(votes) / sum(votes)
    above = probabilities > probabilities[:, None]
    ranks, mass = 1 + above.sum(axis=1), above @ probabilities
    expected = {
        "lac": probabilities,
        "aps": 1 - mass,
        "raps": np.exp(-mass - 0.01 * np.maximum(ranks - 5, 0)),
        "top_k": np.exp(-1.0 * ranks),
    }
    for name in SCORES:
        every = every_score(name, probabilities[None])[0]
        own = own_scores(name, np.tile(probabilities, (len(votes), 1)), np.arange(len(votes)))
        np.testing.assert_allclose(every, own, atol=1e-12)
        np.testing.assert_allclose(np.exp(-every), expected[name], atol=1e-12)


def test_unclustered_classes_each_get_their_own_quantile(model):
    sets = calibrate(model, *HELD_OUT).predict_set(TEST[0], 0.9, per_class=True, cluster=False)
    own = model.predict_proba(HELD_OUT[0])[np.arange(900), HELD_OUT[1]]
    floors = [np.sort(own[HELD_OUT[1] == k])[-rank_of(75, 0.9)] for k in range(12)]
    np.testing.assert_array_equal(as_mask(sets), model.predict_proba(TEST[0]) >= floors)
    assert "90% of rows in each of 12 classes" in sets.guarantee


@pytest.mark.parametrize("score", SCORES)
def test_marginal_coverage_holds_on_average(score):
    rng = np.random.default_rng(0)
    covered = [
        calibrate(Centres(), *NARROW.draw(rng, 19))
        .predict_set(NARROW.X[:1000], 0.9, score=score)
        .covers(NARROW.y[:1000])
        .mean()
        for _ in range(100)
    ]
    assert np.mean(covered) > 0.9 - 3 * np.std(covered) / 10


def test_rare_classes_share_thresholds_and_sets_stay_ragged():
    rng = np.random.default_rng(0)
    labels = np.minimum(rng.zipf(1.3, 9000), rng.integers(1, 300, 9000))
    rows = rng.normal(size=(300, 12))[labels] + 0.6 * rng.normal(size=(9000, 12))
    fitted = LinearClassifier(C=1, tol=1e-2).fit(rows[:2000], labels[:2000])
    known = np.flatnonzero(np.isin(labels, fitted.classes_))
    held_out, test = known[2000:5000], known[5000:]
    calibrated = calibrate(fitted, rows[held_out], labels[held_out])
    sets = calibrated.predict_set(rows[test], 0.9, per_class=True)
    clusters = sets.clusters[np.searchsorted(fitted.classes_, labels[test])]
    is_rare = np.bincount(sets.clusters)[clusters] > 1
    assert sets.covers(labels[test])[is_rare].mean() > 0.87
    assert "rarer classes" in sets.guarantee
    with pytest.warns(UserWarning, match="trivially in every set.* needs 9 held-out rows of each"):
        plain = calibrated.predict_set(rows[test], 0.9, per_class=True, cluster=False)
    assert 5 * sets.sizes.mean() < plain.sizes.mean()

    many = np.tile(rows, (4, 1))
    tracemalloc.start()
    calibrated.predict_set(many, 0.8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(many) * len(fitted.classes_) / 3


@pytest.mark.parametrize(("delta", "needed"), [(None, 19), (0.05, 59)])
def test_too_few_rows_are_said_with_how_many_are_needed(delta, needed, model):
    few, enough = (calibrate(model, *(a[:n] for a in HELD_OUT)) for n in (needed - 1, needed))
    with pytest.warns(UserWarning, match=f"trivial.* needs {needed} held-out rows"):
        assert (few.predict_set(TEST[0], delta=delta).sizes == 12).all()
    assert enough.predict_set(TEST[0], delta=delta).sizes.mean() < 12


def test_a_per_class_promise_that_shrinks_to_a_marginal_one_says_so(model):
    with pytest.warns(UserWarning, match="No class has the 38 or so held-out rows"):
        sets = calibrate(model, *(a[:120] for a in HELD_OUT)).predict_set(TEST[0], per_class=True)
    assert "in 12 rarer classes together" in sets.guarantee


def test_unseen_labels_are_left_out_of_a_mean_and_count_against_a_confidence(model):
    labels = np.where(np.arange(900) < 90, -1, HELD_OUT[1])
    calibrated = calibrate(model, HELD_OUT[0], labels)
    sets = calibrated.predict_set(HELD_OUT[0], 0.8)
    assert sets.covers(labels).sum() == rank_of(810, 0.8)
    assert "of rows with a known label" in sets.guarantee
    assert calibrated.predict_set(HELD_OUT[0], 0.8, delta=0.05).covers(labels).sum() > 720
    with pytest.raises(InputError, match="90 of 900 held-out rows have a label that the model"):
        calibrated.predict_set(TEST[0], 0.95, delta=0.05)


def test_sets_list_the_likeliest_first_and_survive_saving(tmp_path):
    columns = {f"x{k}": ALL_X[:1500, k] for k in range(6)}
    trained = manyclass.train(columns | {"label": [f"c{k}" for k in ALL_Y[:1500]]}, tmp_path / "m")
    sets, ranked = trained.predict_set(TEST[0]), trained.predict_top_k(TEST[0], 12)
    assert list(sets) == [row[:size].tolist() for row, size in zip(ranked, sets.sizes, strict=True)]
    assert manyclass.load(tmp_path / "m").predict_set(TEST[0])[-3:] == list(sets)[-3:]
    with pytest.raises(InputError, match="score must be one of"):
        trained.predict_set(TEST[0], score="best")


def test_abstention_answers_what_its_certificate_counted(model):
    calibrated = calibrate(model, *HELD_OUT)
    found, answers = (
        calibrated.restate(abstain=0.25),
        calibrated.predict_or_abstain(HELD_OUT[0], 0.25),
    )
    is_answered = np.not_equal(answers, None)
    assert (found.rows, found.errors) == (
        is_answered.sum(),
        (answers != HELD_OUT[1])[is_answered].sum(),
    )
    assert 0 < found.answered < is_answered.mean() < 1
    assert found.upper <= 0.25
    assert (
        found.upper
        == manyclass.certify(model.predict_proba(HELD_OUT[0]), HELD_OUT[1], abstain=0.25).upper
    )
    assert str(found).startswith("answers at least")
    with pytest.warns(UserWarning, match="answers no input.* needs 3,100 or more"):
        assert not np.not_equal(calibrated.predict_or_abstain(TEST[0], 0.001), None).any()
