import numpy as np
import pandas as pd
import pytest
from referees import blobs
from sklearn import linear_model, preprocessing
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier
from manyclass.exchange import from_sklearn, to_sklearn

NAMES = np.array(["pear", "fig", "apple", "kiwi"])
# Each with the numbers of classes at which its probabilities are the softmax of its scores.
PEERS = [
    (LogisticRegression(), (2, 3)),
    (LogisticRegression(fit_intercept=False), (2, 3)),
    (LinearDiscriminantAnalysis(), (2, 3)),
    (GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2), (2, 3)),
    (OneVsRestClassifier(LogisticRegression()), (2,)),
    (linear_model.SGDClassifier("log_loss", alpha=0.1, random_state=0), (2,)),
    (linear_model.SGDClassifier("modified_huber", alpha=0.1, random_state=0), ()),
    (linear_model.RidgeClassifier(), ()),
    (linear_model.RidgeClassifier(fit_intercept=False), ()),
    (LinearSVC(), ()),
    (LinearSVC(fit_intercept=False), ()),
    (LinearSVC(multi_class="crammer_singer", C=0.01), ()),
]
SCALERS = [
    [preprocessing.StandardScaler()],
    [preprocessing.StandardScaler(with_mean=False)],
    [preprocessing.StandardScaler(with_std=False)],
    [preprocessing.RobustScaler(with_centering=False)],
    [preprocessing.MaxAbsScaler(), "passthrough"],
    [preprocessing.RobustScaler(), preprocessing.MinMaxScaler((-2, 3))],
]


@pytest.mark.parametrize("c", [2, 3])
@pytest.mark.parametrize(("peer", "softmax_at"), PEERS, ids=str)
def test_a_converted_peer_answers_as_before(peer, softmax_at, c):
    X, y = blobs(c=c)
    peer = clone(peer).fit(X + 1, NAMES[y])
    ours = from_sklearn(peer)
    assert ours.predict(X).tolist() == peer.predict(X).tolist()
    assert ours.decision_function(X) == pytest.approx(peer.decision_function(X))
    assert hasattr(ours, "predict_proba") == (c in softmax_at)
    if c in softmax_at:
        assert ours.predict_proba(X) == pytest.approx(peer.predict_proba(X))


@pytest.mark.parametrize("scalers", SCALERS, ids=str)
def test_a_pipelines_scalers_are_folded_in(scalers):
    X, y = blobs()
    table = pd.DataFrame(X * [1, 2, 3, 4, 5, 6] + 2, columns=list("abcdef"))
    peer = make_pipeline(*scalers, LogisticRegression()).fit(table, y)
    ours = from_sklearn(peer)
    assert ours.feature_names_in_.tolist() == list("abcdef")
    assert ours.predict_proba(table) == pytest.approx(peer.predict_proba(table))


def test_float32_and_sparse_weights_convert():
    X, y = blobs()
    peer = LogisticRegression().fit(X.astype(np.float32), y).sparsify()
    assert from_sklearn(peer).predict_proba(X) == pytest.approx(peer.predict_proba(X), abs=1e-5)
    binary = SVC(kernel="linear").fit(X, y % 2)
    assert from_sklearn(binary).decision_function(X) == pytest.approx(binary.decision_function(X))


@pytest.mark.parametrize(
    ("peer", "reason"),
    [
        (SVC(kernel="linear"), "each pair of classes vote"),  # Its coef_ has the right shape.
        (SVC(), "not a linear model"),
        (DecisionTreeClassifier(), "not a linear model"),
        (linear_model.Ridge(), "no classifier"),
        (make_pipeline(PCA(2), LogisticRegression()), "PCA cannot be folded"),
        (make_pipeline(preprocessing.MinMaxScaler(clip=True), LinearSVC()), "clip=True"),
    ],
    ids=str,
)
def test_what_is_not_one_linear_score_a_class_is_refused(peer, reason):
    with pytest.raises(InputError, match=reason):
        from_sklearn(peer.fit(*blobs(c=3)))


def test_other_mistakes_are_named():
    X, y = blobs(c=3)
    with pytest.raises(InputError, match="not fitted"):
        from_sklearn(LogisticRegression())
    with pytest.raises(InputError, match="str is no classifier"):
        from_sklearn("model.pkl")
    with pytest.raises(InputError, match="does not predict the one class"):
        from_sklearn(
            linear_model.RidgeClassifier().fit(X, np.eye(3, dtype=int)[y] | (X[:, :3] > 0))
        )
    with pytest.raises(InputError, match="has a kernel"):
        to_sklearn(KernelClassifier(gamma=1, C=1).fit(X, y))


@pytest.mark.parametrize("c", [2, 4])
@pytest.mark.parametrize("options", [{}, {"loss": "crammer_singer", "C": 1}], ids=["tuned", "svm"])
def test_scikit_learn_predicts_as_we_do_and_converts_back(c, options):
    X, y = blobs(200, c=c, separation=0.5)
    table = pd.DataFrame(100 * X + 1000, columns=list("abcdef"))
    model = manyclass.train(table.assign(label=NAMES[y]), **options)
    twin = to_sklearn(model)
    assert type(twin) is (LinearSVC if options else LogisticRegression)
    for other in (twin, from_sklearn(twin)):
        assert other.predict(table).tolist() == model.predict(table).tolist()
        if not options:
            assert other.predict_proba(table) == pytest.approx(model.predict_proba(table), abs=1e-5)


def test_conversions_share_no_memory():
    X, y = blobs()
    ours, peer = LinearClassifier(C=1).fit(X, y), LogisticRegression().fit(X, y)
    for source, copy in ((ours, to_sklearn(ours)), (peer, from_sklearn(peer))):
        for name in ("coef_", "intercept_", "classes_"):
            assert not np.shares_memory(getattr(source, name), getattr(copy, name))
