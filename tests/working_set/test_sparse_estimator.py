"""The sparse hinge loss as ``LinearClassifier`` offers it."""

import logging
import pickle
import signal
import tracemalloc

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, log_loss
from working_set import twins

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier, NormSearch
from manyclass._data.rows import Rows
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass._solvers.working_set.data import LabelSetData, label_sets
from manyclass._solvers.working_set.objective import SparseProblem
from manyclass._solvers.working_set.priors import Scales
from manyclass._training.loss_choice import resolved
from manyclass._training.options import FitOptions

X, Y = twins.documents(1500, 60, 900, noise=0.1)
X_NEW, Y_NEW = twins.documents(1000, 60, 900, part=1, noise=0.1)


def hinge(**parameters):
    return LinearClassifier(**{"loss": "sparse_hinge", "tol": 0.03, **parameters})


def documented_objective(model, X, y, row_weights):
    s, t, u = model.scales_
    coef, shifts = model.sparse_coef_.toarray().astype(float), np.zeros((2, len(y), 1))
    scores = X.astype(float) @ coef.T + model.intercept_
    is_label = y[:, None] == model.classes_

    def losses(h):
        own, rival = u * (1 + h - scores).clip(0) ** 2, (scores - 1 / 4 - h).clip(0) ** 2
        return (np.where(is_label, own, rival).sum(axis=1, keepdims=True) + h**2 / 4) / 2

    low, high = shifts[0], shifts[1] + 10
    for _ in range(70):  # A ternary search.
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        falls = losses(left) > losses(right)
        low, high = np.where(falls, left, low), np.where(falls, high, right)
    norm = ((coef / s) ** 2).sum() + ((model.intercept_ / t) ** 2).sum()
    return norm / 2 + model.C_ * row_weights @ losses(low)[:, 0]


@pytest.fixture(scope="module")
def tuned():
    return hinge().fit(X, Y)


@pytest.mark.parametrize(("is_dense", "intercept", "C"), [(False, True, None), (True, False, 3)])
def test_the_objective_is_the_documented_one_and_the_gap_is_true(is_dense, intercept, C):
    X, y = twins.documents(70, 7, 40, noise=0.2)
    X, weights = X.toarray() if is_dense else X, np.arange(70) % 4 / 2
    model = LinearClassifier(loss="sparse_hinge", C=C, fit_intercept=intercept, class_weight={2: 3})
    model.fit(X, y, weights)
    weights = weights * np.where(y == 2, 3, 1)
    assert model.objective_ == pytest.approx(documented_objective(model, X, y, weights), rel=1e-9)
    s, t, u = model.scales_
    data = LabelSetData(Rows(X, intercept=intercept), label_sets(y, 7), weights, u)
    best = twins.conic_optimum(SparseProblem(data, SparseHinge(), model.C_, Scales(s * 1.0, t)))
    assert -1e-8 < model.objective_ / best - 1 <= model.gap_ <= 1e-4
    assert intercept or not model.intercept_.any()


def test_the_tuned_C_poses_the_same_problem_again(tuned):
    again = clone(tuned).set_params(C=tuned.C_).fit(X, Y)
    assert again.objective_ == pytest.approx(tuned.objective_, rel=0.03)
    assert all(map(np.array_equal, again.scales_, tuned.scales_))
    assert not hasattr(again, "predict_proba")


def test_it_has_the_attributes_of_any_tuned_model(tuned):
    usual = LinearClassifier(tol=0.01).fit(X, Y)
    assert tuned.score(X_NEW, Y_NEW) > usual.score(X_NEW, Y_NEW) - 0.02
    assert tuned.path_[0].keys() == usual.path_[0].keys()
    for model in (tuned, usual):
        assert sparse.issparse(model.sparse_coef_)
        assert np.array_equal(model.sparse_coef_.toarray(), model.coef_)
    assert (tuned.loss_, usual.loss_, usual.scales_) == ("sparse_hinge", "logistic", None)
    assert tuned.sparse_coef_.nnz < 0.3 * tuned.coef_.size
    scores = X_NEW.astype(float) @ tuned.coef_.T + tuned.intercept_
    np.testing.assert_allclose(tuned.decision_function(X_NEW), scores, atol=1e-12)


def test_probabilities_are_calibrated_and_keep_the_order_of_all_scores(tuned):
    found, scores = tuned.predict_proba(X_NEW), tuned.decision_function(X_NEW)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_allclose(np.log(found), tuned.predict_log_proba(X_NEW))
    in_order = np.take_along_axis(found, np.argsort(-scores, axis=1, kind="stable"), axis=1)
    assert (np.diff(in_order) <= 1e-15).all()
    # The calibration rests on 300 rows, whose accuracy has a standard error of 0.023.
    assert found.max(axis=1).mean() == pytest.approx(tuned.score(X_NEW, Y_NEW), abs=0.07)
    softmax = special.softmax(scores / tuned.temperature_, axis=1)
    assert log_loss(Y_NEW, found) < log_loss(Y_NEW, softmax) < 1.3 * log_loss(Y_NEW, found)
    edited = pickle.loads(pickle.dumps(tuned))
    edited.temperature_ = tuned.temperature_
    np.testing.assert_allclose(edited.predict_proba(X_NEW), softmax)


@pytest.mark.parametrize("aim", ["accuracy", "top_k", "macro_f1"])
def test_each_aim_is_measured_on_the_given_rows_and_followed(aim):
    model = hinge(aim=aim, k=3).fit(X, Y, X_val=X_NEW, y_val=Y_NEW)
    best = max(model.path_, key=lambda step: (step["score"], -step["log_loss"]))
    assert best["C"] == model.C_
    ranked = model.predict_top_k(X_NEW, 3 if aim == "top_k" else 1)
    expected = (ranked == Y_NEW[:, None]).any(axis=1).mean()
    if aim == "macro_f1":
        expected = f1_score(Y_NEW, ranked[:, 0], average="macro")
    assert best["score"] == pytest.approx(expected, abs=0.015)


def test_groups_are_held_out_whole():
    rows, y = X[np.arange(900) // 3], np.random.default_rng(0).integers(20, size=300).repeat(3)
    leaky = hinge().fit(rows, y)
    honest = hinge().fit(rows, y, groups=np.arange(900) // 3)
    assert max(step["accuracy"] for step in honest.path_) < 0.2 < leaky.path_[-1]["accuracy"]


def test_labels_that_mean_nothing_get_a_warning():
    with pytest.warns(UserWarning, match="no better than always answering"):
        hinge().fit(X, np.random.default_rng(0).integers(5, size=len(Y)))


def test_classes_of_one_row_cannot_be_tuned_but_have_probabilities():
    model = hinge().fit(X[:40], np.arange(40))
    assert model.path_ == []
    assert (model.predict_proba(X[:40]).argmax(axis=1) == np.arange(40)).all()


def test_threads_do_not_change_the_weights(tuned):
    for n_jobs in (1, 3):
        assert np.array_equal(hinge(n_jobs=n_jobs).fit(X, Y).coef_, tuned.coef_)


@pytest.mark.parametrize("first_loss", ["sparse_hinge", "logistic"])
def test_a_warm_start_reaches_the_same_optimum(first_loss):
    model = hinge(loss=first_loss, C=2, warm_start=True).fit(X, Y)
    model.set_params(loss="sparse_hinge", tol=1e-3).fit(X, Y)
    assert model.objective_ == pytest.approx(hinge(C=2, tol=1e-3).fit(X, Y).objective_, rel=1e-3)


@pytest.mark.parametrize(
    ("limit", "words"), [({"max_iter": 1}, "max_iter"), ({"time_budget": 1e-9}, "out of time")]
)
def test_a_fit_that_is_cut_short_warns_and_has_a_true_gap(limit, words):
    with pytest.warns(ConvergenceWarning, match=words):
        model = hinge(C=5, tol=1e-4, **limit).fit(X, Y)
    assert model.objective_ / hinge(C=5, tol=1e-3).fit(X, Y).objective_ - 1 <= model.gap_


def test_ctrl_c_keeps_a_model_and_a_checkpoint_that_resumes(tuned, tmp_path, caplog):
    def interrupt(record):
        if "trying" in record.msg and len(caplog.records) == 4:
            signal.raise_signal(signal.SIGINT)
        return True

    model = hinge(checkpoint=tmp_path / "checkpoint", resume=True)
    caplog.set_level(logging.INFO, "manyclass.tuning")
    caplog.handler.addFilter(interrupt)
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        done = model.set_params(tol=1e-6).fit(X, Y).path_[:1]
    caplog.handler.removeFilter(interrupt)
    assert model.score(X_NEW, Y_NEW) > 0.7
    caplog.clear()
    model.set_params(tol=0.03).fit(X, Y)
    assert caplog.text.count("trying") == len(model.path_) - 2
    assert done[0] in model.path_
    # It starts from the saved weights, so a tie within the tuner's margin may fall otherwise.
    log_loss = {step["C"]: step["log_loss"] for step in tuned.path_}
    assert log_loss[model.C_] == pytest.approx(log_loss[tuned.C_], rel=0.005)
    assert model.objective_ == pytest.approx(hinge(C=model.C_).fit(X, Y).objective_, rel=0.03)
    with pytest.raises(InputError, match="another fit"):
        model.fit(X_NEW, Y_NEW)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (hinge(radius=1), "a radius"),
        (hinge(p=1), "another norm"),
        (hinge(solver="dual"), "solver='dual'"),
        (hinge(max_features=10), "max_features"),
        (KernelClassifier(loss="sparse_hinge"), "a kernel"),
        (NormSearch(hinge()), "cannot be fitted with"),
    ],
)
def test_what_it_cannot_honour_is_refused(model, words):
    with pytest.raises(InputError, match=words):
        model.fit(X, Y)


def test_each_memory_error_names_its_size_and_a_way_out_that_works():
    X, y = twins.documents(600, 200, 20_000)
    with pytest.raises(MemoryError, match=r"MB.*loss='sparse_hinge'"):
        LinearClassifier(memory="20MB").fit(X, y)
    assert LinearClassifier(loss="auto", memory="20MB").fit(X, y).loss_ == "sparse_hinge"
    with pytest.raises(MemoryError, match=r"needs about [\d.]+ MB"):
        hinge(memory="100kB").fit(X, y)


def test_auto_takes_the_sparse_loss_only_for_many_classes_on_wide_sparse_rows():
    wide, y = twins.documents(4000, 1200, 40_000)
    model = LinearClassifier(loss="auto").fit(wide, y)
    assert (model.loss, model.loss_) == ("auto", "sparse_hinge")
    assert 1e-4 < model.gap_ <= 0.03
    assert LinearClassifier(loss="auto", C=1, tol=1e-3).fit(wide, y).gap_ <= 1e-3
    few = LinearClassifier(loss="auto", C=1).fit(X, Y)
    assert few.loss_ == "logistic"
    assert np.array_equal(few.coef_, LinearClassifier(C=1).fit(X, Y).coef_)


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "loss"),
    [(400_000, 20_000, "sparse_hinge"), (40_000, 20_000, "logistic"), (10**7, 1000, "logistic")],
)
def test_auto_keeps_the_softmax_on_dense_rows_while_it_is_affordable(n_rows, n_classes, loss):
    assert resolved(FitOptions(loss="auto"), (n_rows, 128), n_rows * 128, n_classes).loss == loss


@pytest.mark.slow
def test_nothing_grows_as_rows_or_features_times_classes(tuned, tmp_path):
    n_classes, n_features, rng = 100_000, 300_000, np.random.default_rng(0)
    y = np.append(np.arange(n_classes), rng.integers(n_classes, size=1600))
    words = np.sort(np.column_stack([2 * y, rng.integers(2 * n_classes, n_features, len(y))]))
    X = sparse.csr_matrix(
        (np.full(words.size, 0.7, "f4"), words.ravel(), 2 * np.arange(len(y) + 1))
    )
    (X, y), (X_new, y_new) = (X[:-500], y[:-500]), (X[-500:], y[-500:])
    tracemalloc.start()
    try:
        manyclass.save(LinearClassifier(loss="auto").fit(X, y), path := tmp_path / "model")
        model = manyclass.calibrate(manyclass.load(path, as_model=True), X_new, y_new)
        assert (model.predict(X_new) == y_new).mean() > 0.9
        assert manyclass.evaluate(model, X_new, y_new).top_k_accuracy > 0.9
        assert len(model.predict_set(X_new[:20], 0.8)) == 20
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 150e6  # The scores of the new rows alone would take 400 MB.
