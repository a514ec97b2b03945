"""A certificate must speak of the answers, the weights and the rows that its reader has in mind."""

import functools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from referees import blobs
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, label_binarize

import manyclass
from manyclass import CertifiedClassifier, InputError, LinearClassifier, certify
from manyclass.bounds import bound_table

RNG = np.random.default_rng(0)
LABELS, PREDICTED = RNG.choice(3, 400, p=[0.9, 0.05, 0.05]), RNG.integers(1, 3, 400)
ONE_HOT = label_binarize(PREDICTED, classes=[0, 1, 2])
y = np.arange(400) % 2
X = RNG.normal(size=(400, 3)) + 4 * y[:, None]


@pytest.mark.parametrize(
    "table",
    [
        *(ONE_HOT.astype(kind) for kind in (int, np.uint8, bool, np.float32, object, str)),
        2 * ONE_HOT - 1,
        ONE_HOT.tolist(),
        sparse.csr_array(ONE_HOT),
        pd.DataFrame(ONE_HOT).astype("Int64"),
        pd.DataFrame(ONE_HOT)[[2, 0, 1]],
        *(pd.get_dummies(PREDICTED, dtype=kind) for kind in (bool, int, float, "boolean")),
        pd.get_dummies(PREDICTED.astype(str)),
        pa.table({str(k): ONE_HOT[:, k] for k in (1, 2)}),
    ],
)
def test_one_hot_predictions_count_as_the_labels_that_they_mark(table):
    assert certify(table, LABELS).errors == np.sum(PREDICTED != LABELS)


@pytest.mark.parametrize(
    ("table", "classes"),
    [
        (pd.get_dummies(PREDICTED).to_numpy(), [1, 2]),
        (ONE_HOT[:, 1:], [1, 2]),
        (pd.get_dummies(PREDICTED, prefix="p", dtype=float), [1, 2]),
        (ONE_HOT * RNG.integers(2, 9, (400, 1)), [0, 1, 2]),  # Votes.
    ],
)
def test_a_table_that_can_be_read_in_two_ways_needs_its_classes(table, classes):
    with pytest.raises(InputError, match="classes="):
        certify(table, LABELS.clip(max=1))
    assert certify(table, LABELS, classes=classes).errors == np.sum(PREDICTED != LABELS)


def test_ranked_labels_are_still_read_as_such_unless_they_are_floats():
    ranked = np.column_stack([PREDICTED, 3 - PREDICTED, 0 * PREDICTED])
    padded = np.column_stack([PREDICTED, np.full((400, 2), -1)])
    for table in (ranked, ranked[:, :2], ranked.astype(str), padded, pd.DataFrame(ranked)):
        assert certify(table, LABELS).errors == np.sum(PREDICTED != LABELS)
    with pytest.raises(InputError, match="or ranked labels"):
        certify(ranked.astype(float), LABELS)


def rejecting(base, method="predict"):
    """It agrees with ``base`` on its training rows, and gets all others wrong."""

    @functools.wraps(getattr(base, method))
    def answer(self, rows):
        found, is_new = getattr(base, method)(self, rows), ~np.isin(rows[:, 0], X[:200, 0])
        return np.where(is_new, 1 - found if method == "predict" else -found, found)

    return type(f"Rejecting{base.__name__}", (base,), {method: answer, "__module__": __name__})


def patched():
    model = LogisticRegression().fit(X[:200], y[:200])
    model.predict = functools.partial(rejecting(LogisticRegression).predict, model)
    return model


OWN_RULES = {
    "subclass": lambda: rejecting(LogisticRegression)(),
    "scores": lambda: rejecting(LogisticRegression, "decision_function")(),
    "ours": lambda: rejecting(LinearClassifier)(C=1),
    "search": lambda: rejecting(GridSearchCV)(LogisticRegression(), {"C": [1, 2]}, cv=2),
    "one against the rest": lambda: OneVsRestClassifier(
        rejecting(LogisticRegression, "decision_function")()
    ),
}


@pytest.mark.parametrize("kind", [*OWN_RULES, "patched"])
def test_no_bound_on_weights_covers_a_predict_of_its_own(kind):
    model = patched() if kind == "patched" else OWN_RULES[kind]().fit(X[:200], y[:200])
    for method in ("pac_bayes", "pac_bayes_data_free", "margin"):
        with pytest.raises(InputError, match="predict of its own"):
            certify(model, X[:200], y[:200], method=method)
    with pytest.raises(InputError, match="predict of its own"):
        bound_table(model, X[:200], y[:200])
    assert certify(model, X[200:], y[200:]).errors > 190


def test_pick_to_learn_refuses_a_wrapper_with_a_predict_of_its_own():
    with pytest.raises(InputError, match="predict of its own"):
        CertifiedClassifier(OWN_RULES["search"](), "pick_to_learn").fit(X[:200], y[:200])


def test_our_own_wrappers_are_not_looked_through_if_they_have_a_predict_of_their_own():
    with pytest.warns(UserWarning, match="not of this subclass's own predict"):
        model = rejecting(CertifiedClassifier)(LinearClassifier(C=1)).fit(X[:200], y[:200])
    assert any("answers as its estimator_" in line for line in model.certificate_.assumptions)
    assert certify(model, X[200:], y[200:]).errors > 190

    class Contrary(FrozenEstimator):
        def predict(self, X):
            return 1 - self.estimator.predict(X)

    assert certify(Contrary(model.estimator_), X[200:], y[200:]).errors > 190
    trained = manyclass.train({"x": X[:200, 0], "label": y[:200]}, C=1)
    trained.predict = lambda rows: 0 * y[200:]
    with pytest.raises(InputError, match="predict of its own"):
        certify(trained, {"x": X[200:, 0], "label": y[200:]})


def hard_rows(n_rows=1000):
    """3% of the rows lie in the middle, with labels that are noise."""
    labels, is_hard = RNG.integers(2, size=n_rows), RNG.random(n_rows) < 0.03
    centres = np.where(is_hard, 0, 16 * labels - 8)[:, None]
    return centres + RNG.normal(size=(n_rows, 2)), labels, is_hard


def mentions_weights(certificate):
    return any("weights of the fit" in line for line in certificate.assumptions)


@pytest.mark.parametrize("method", ["holdout", "pick_to_learn", "pac_bayes", "pac_bayes_data_free"])
def test_weights_that_matter_draw_a_warning_and_an_assumption(method):
    rows, labels, is_hard = hard_rows()
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    model = CertifiedClassifier(pipeline, method, random_state=0)
    with pytest.warns(UserWarning, match="counts every row once"):
        model.fit(rows, labels, logisticregression__sample_weight=1 + 99 * is_hard)
    assert mentions_weights(model.certificate_)
    model.fit(rows, labels, logisticregression__sample_weight=RNG.uniform(1, 2, 1000))
    assert mentions_weights(model.certificate_)


@pytest.mark.parametrize("class_weight", ["balanced", {2: 10}])
def test_so_do_class_weights(class_weight):
    rows, labels, is_hard = hard_rows(3000)
    rows[is_hard], labels[is_hard] = rows[~is_hard][: is_hard.sum()] * 0.999, 2
    learner = LinearClassifier(C=1, class_weight=class_weight, tol=0.01)
    with pytest.warns(UserWarning, match="counts every row once"):
        model = CertifiedClassifier(learner, random_state=0).fit(rows, labels)
    assert mentions_weights(model.restate(top_k=2))
    assert not mentions_weights(CertifiedClassifier(LinearClassifier(C=1)).fit(X, y).certificate_)
    assert mentions_weights(certify(LogisticRegression().fit(X[:200], y[:200]), X[200:], y[200:]))


def test_the_gate_is_on_all_rows(cli, tmp_path):
    rows, labels = blobs(3000, 2, 2, separation=4)
    labels[:2400] = RNG.integers(2, size=2400)
    rows[:2400] = RNG.normal(size=(2400, 2)) / 100 + rows.mean(axis=0)
    frame = pd.DataFrame(rows, columns=["u", "v"]).assign(label=labels)
    manyclass.train(frame[::3], tmp_path / "mixed", C=1)
    manyclass.train(frame[2400::3], tmp_path / "clean", C=1)
    frame[1::3].to_csv(tmp_path / "test", index=False)
    frame.assign(label=np.where(frame.index < 2400, 7, labels))[1::3].to_csv(
        tmp_path / "unseen", index=False
    )
    for model, data, *flags in (
        ("mixed", "test", "--abstain", 0.2),
        ("clean", "unseen", "--per-class"),
    ):
        words = ["certify", tmp_path / model, tmp_path / data, *flags, "-o", tmp_path / "new"]
        result = cli(*words, "--max-error", 0.2)
        assert (result.exit_code, (tmp_path / "new").exists()) == (3, False)
        assert "the bound on all rows" in result.stderr
    assert cli(*words, "--max-error", 0.9).exit_code == 0


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegressionCV(Cs=2, cv=GroupKFold(2)),
        CalibratedClassifierCV(LogisticRegression(), cv=GroupKFold(2)),
        RidgeClassifierCV(cv=GroupKFold(2)),
        make_pipeline(
            StandardScaler(), CalibratedClassifierCV(LinearClassifier(C=1), cv=GroupKFold(2))
        ),
        make_pipeline(RFECV(LogisticRegression(), cv=GroupKFold(2)), LinearClassifier(C=1)),
    ],
)
def test_groups_reach_the_folds_of_an_estimator_whose_fit_does_not_take_them(estimator):
    groups = np.arange(400) // 4
    model = CertifiedClassifier(estimator, random_state=0).fit(X, y, groups=groups)
    assert (model.certificate_.rows, model.certificate_.unit) == (20, "group")
    settings = model.estimator_.get_params()
    (folds,) = (
        value for name, value in settings.items() if name.endswith("cv") and isinstance(value, list)
    )
    for trained, scored in folds:  # Whole groups are kept, in their order.
        assert not set(trained // 4) & set(scored // 4)


@pytest.mark.parametrize("votes", [[3, 2], [70, 30]])
def test_votes_that_could_rank_labels_get_a_warning_and_an_assumption(votes):
    table = votes[0] * ONE_HOT + votes[1] * np.eye(3, dtype=int)[3 - PREDICTED]
    with pytest.warns(UserWarning, match="scores or votes"):
        assert any("no scores or votes" in line for line in certify(table, LABELS).assumptions)
    assert certify(table, LABELS, classes=[0, 1, 2]).errors == np.sum(PREDICTED != LABELS)
