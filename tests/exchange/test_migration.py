"""The settings that docs/migrating.md calls the same problem give the same weights."""

import numpy as np
import pytest
from referees import blobs
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

from manyclass import KernelClassifier, LinearClassifier
from manyclass.exchange import from_sklearn, read_liblinear

HINGE, SQUARED = {"loss": "crammer_singer"}, {"loss": "crammer_singer", "base": "squared_hinge"}
NO_INTERCEPT = {"fit_intercept": False}


def assert_same_scores(theirs, options, X, y):
    ours = LinearClassifier(tol=1e-9, **options).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)


@pytest.mark.parametrize(
    ("c", "flags", "options"),
    [
        (4, "-s 4 -c 0.2", {**HINGE, **NO_INTERCEPT, "C": 0.2}),
        (4, "-s 4 -c 0.2 -B 1 -w2 3", {**HINGE, "C": 0.2, "class_weight": {2: 3}}),
        (2, "-s 4 -c 0.2 -B 1", {**HINGE, "C": 0.2}),
        (2, "-s 0 -c 0.2 -B 1", {"C": 0.1}),
        (2, "-s 2 -c 0.2 -B 1", {**SQUARED, "C": 0.1}),
        (2, "-s 3 -c 0.02 -B 1", {**HINGE, "C": 0.01}),  # At more, it gives up early.
    ],
    ids=str,
)
def test_liblinears_flags(liblinear, tmp_path, c, flags, options):
    X, y = blobs(c=c, separation=0.5)
    theirs = read_liblinear(liblinear.train(X + 1, y, f"{flags} -e 1e-6", tmp_path / "model"))
    if c == 2 and "-s 4" in flags:  # It decides by one class's score, which is half the difference.
        theirs.coef_, theirs.intercept_ = 2 * theirs.coef_, 2 * theirs.intercept_
    assert_same_scores(theirs, options, X + 1, y)


@pytest.mark.parametrize(
    ("c", "peer", "options"),
    [
        (4, LogisticRegression(C=0.2, **NO_INTERCEPT), {"C": 0.2, **NO_INTERCEPT}),
        (2, LogisticRegression(C=0.2, **NO_INTERCEPT), {"C": 0.1, **NO_INTERCEPT}),
        (4, LinearSVC(C=0.2, multi_class="crammer_singer"), {**HINGE, "C": 0.2}),
        (2, LinearSVC(C=0.2), {**SQUARED, "C": 0.1}),
        (2, LinearSVC(C=0.2, loss="hinge"), {**HINGE, "C": 0.1}),
    ],
    ids=str,
)
def test_scikit_learns_parameters(c, peer, options):
    X, y = blobs(c=c, separation=0.5)
    peer.set_params(tol=1e-8, max_iter=100_000, random_state=0)
    assert_same_scores(from_sklearn(peer.fit(X + 1, y)), options, X + 1, y)


@pytest.mark.parametrize("kernel", [{"kernel": "rbf"}, {"kernel": "poly", "degree": 2, "coef0": 1}])
def test_the_kernels_parameters_mean_the_same(kernel):
    X, y = blobs(c=2)
    theirs, ours = SVC(gamma=0.3, **kernel).fit(X, y), KernelClassifier(gamma=0.3, C=1, **kernel)
    values = ours.fit(X, y)._kernel_map.kernel.against(theirs.support_vectors_)(X)
    assert values @ theirs.dual_coef_[0] + theirs.intercept_ == pytest.approx(
        theirs.decision_function(X)
    )
