"""The table of bounds on fitted models: ours, kernel ones and scikit-learn's."""

import json
import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier, bounds
from manyclass._bounds.union import radius_grid
from manyclass.bounds import Ball, Loss, LossConstants, bound_table

CENTRES = np.array([[2.0, 0], [-1, 2], [-1, -2]])
NAMES = np.array(["<b>a", "b", "c"])


def draw(n, spread=0.8, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 3, n)
    return CENTRES[codes] + spread * rng.normal(size=(n, 2)), codes


X, CODES = draw(150)
Y = NAMES[CODES]


@pytest.fixture(scope="module")
def model():
    return LinearClassifier(C=1).fit(X, Y)


@pytest.fixture(scope="module")
def table(model):
    return bound_table(model, X, Y)


def row(table, name, loss, quantity="error"):
    (found,) = (b for b in table.bounds if (b.name, b.loss, b.quantity) == (name, loss, quantity))
    return found


def reasons(table):
    return " ".join(bound.reason for bound in table.skipped)


def test_the_table_measures_the_model_with_its_intercept(model, table):
    scores = model.decision_function(X)
    own = scores[np.arange(150), CODES]
    assert table.ball.radius == pytest.approx(np.linalg.norm(np.c_[model.coef_, model.intercept_]))
    assert table.sample.sum_of_squares == pytest.approx((X**2).sum() + 150)
    assert table.sample.n_features == 3
    assert table.mean_loss == pytest.approx((special.logsumexp(scores, axis=1) - own).mean())
    assert table.observed_error == pytest.approx(1 - model.score(X, Y))
    assert table.margins == pytest.approx(own - np.where(np.eye(3)[CODES], -99, scores).max(axis=1))
    errors = [bound.value for bound in table.bounds if bound.quantity == "error"]
    assert errors == sorted(errors)
    assert table.tightest is table.bounds[0]
    assert table.caveats == ()


def test_the_rows_are_the_formulas_at_a_fifth_of_delta(model):
    table = bound_table(model, X, Y, margin=2, candidates=2, delta=0.1)
    _, radius, delta = radius_grid(table.ball.radius / 2, 0.01)
    gap = bounds.chaining_gap(table.sample, Loss("crammer_singer", "ramp"), Ball(radius)).value
    ramp = np.clip(1 - table.margins / 2, 0, 1).mean()
    expected = ramp + gap + 3 * math.sqrt(math.log(2 / delta) / 300)
    assert row(table, "chaining", "ramp").value == pytest.approx(expected)
    drawn, closed = (row(table, name, "logistic") for name in ("Monte-Carlo Gaussian", "Gaussian"))
    assert (drawn.delta, closed.delta) == pytest.approx((0.015, 0.01))
    assert drawn.terms["confidence"] == pytest.approx(closed.terms["confidence"])
    risk = row(table, "Gaussian", "logistic", "surrogate risk")
    assert closed.value == pytest.approx(risk.value / math.log(2))
    limit = (scorer := row(table, "any scorer", "margin")).details["row_limit"]
    assert limit >= table.sample.longest_row
    expected = 8 * 3 * table.ball.radius * limit / math.sqrt(150) / 2
    assert scorer.terms["complexity"] == pytest.approx(expected)
    assert scorer.terms["observed"] == (table.margins <= 2).mean()


def test_with_enough_rows_the_table_is_not_vacuous_and_lies_above_the_true_error(model, table):
    many, codes = draw(200_000, seed=1)
    large = bound_table(model, many, NAMES[codes], draws=0, target=0.2)
    fresh, codes = draw(200_000, seed=2)
    error = 1 - model.score(fresh, NAMES[codes])
    assert error < large.tightest.value < 0.2
    assert "The error is at most 0.1" in str(large)
    assert table.tightest.is_vacuous
    assert "Every proven bound on the error is vacuous" in str(table)
    assert 150 < table.tightest.rows_needed < 200_000


@pytest.mark.parametrize(
    "foreign",
    [
        LogisticRegression(),
        LinearSVC(fit_intercept=False),
        RidgeClassifier(),
        SGDClassifier(random_state=0),
        LinearDiscriminantAnalysis(),
        make_pipeline(StandardScaler(), GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=2)),
    ],
    ids=lambda foreign: type(foreign).__name__,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_scikit_learn_models_keep_their_margins(foreign, n_classes):
    codes, frame = CODES % n_classes, pd.DataFrame(X, columns=["u", "v"])
    table = bound_table(foreign.fit(frame, codes), frame, codes, draws=0)
    scores = foreign.decision_function(frame)
    margins = scores * (2 * codes - 1) if n_classes == 2 else bounds.row_margins(scores, codes)
    assert table.margins == pytest.approx(margins)
    assert table.sample.n_features == 2 + (not isinstance(foreign, LinearSVC))
    assert len(table.caveats) == hasattr(foreign, "steps")
    if isinstance(foreign, LogisticRegression):
        probabilities = foreign.predict_proba(frame)[np.arange(150), codes]
        assert table.mean_loss == pytest.approx(-np.log(probabilities).mean())


def test_a_search_pays_for_its_norms_but_not_for_its_strengths():
    grid = {"C": [1, 2, 4], "fit_intercept": [False, True]}
    search = GridSearchCV(LogisticRegression(), grid, cv=2).fit(X, Y)
    assert bound_table(search, X, Y, draws=0).tightest.delta == pytest.approx(0.05 / 5 / 2)
    norms = manyclass.NormSearch(p=[1.5, 2, 4], radius=[1, 2]).fit(X, Y)
    for fitted in (norms, norms.best_estimator_):
        assert bound_table(fitted, X, Y, draws=0).tightest.delta == pytest.approx(0.05 / 5 / 3)


def test_only_features_that_were_fitted_draw_a_caveat():
    fixed = manyclass.CertifiedClassifier(make_pipeline(Normalizer(), LogisticRegression()))
    assert bound_table(fixed.fit(X, Y), X, Y, draws=0, row_limit=1).caveats == ()
    (caveat,) = bound_table(KernelClassifier(C=1).fit(X, Y), X, Y, draws=0).caveats
    assert "its width was fitted" in caveat


def test_models_without_one_linear_score_for_each_class_are_refused():
    class Contrary(LogisticRegression):
        def predict(self, X):
            return self.classes_[self.decision_function(X).argmin(axis=1)]

    for foreign, words in [
        (SVC(kernel="linear").fit(X, Y), "votes between pairs"),
        (DecisionTreeClassifier().fit(X, Y), "scorer_margin_bound"),
        (LogisticRegression(), "fitted linear classifier"),
        (Contrary().fit(X, Y), "highest score"),
    ]:
        with pytest.raises(InputError, match=words):
            bound_table(foreign, X, Y)


@pytest.mark.parametrize("n_components", [None, 20])
def test_a_kernel_model_is_measured_in_the_true_kernel(n_components):
    fitted = KernelClassifier(gamma=0.5, C=1, n_components=n_components).fit(X, Y)
    table = bound_table(fitted, X, Y)
    # The objective is half the squared norm, plus C times the summed loss.
    squared = 2 * (fitted.objective_ - 150 * table.mean_loss)
    assert table.ball.radius == pytest.approx(math.sqrt(squared), rel=1e-4)
    assert table.sample.sum_of_squares == pytest.approx(300)
    assert table.sample.row_limit == pytest.approx(math.sqrt(2), rel=1e-5)
    gram = rbf_kernel(X, gamma=0.5)
    assert table.sample.top_eigenvalue == pytest.approx(np.linalg.eigvalsh(gram + 1)[-1])
    assert table.caveats == ()
    trace = bound_table(fitted, X, Y, norm="schatten", p=1, draws=0)
    assert table.ball.radius < trace.ball.radius < math.sqrt(3) * table.ball.radius
    assert "linear models only" in reasons(trace)

    given = KernelClassifier(kernel="precomputed", C=1, n_components=n_components).fit(gram, Y)
    same = bound_table(given, gram, Y, row_limit=1)
    assert same.tightest.value == pytest.approx(table.tightest.value, rel=1e-3)
    with pytest.raises(InputError, match="square Gram"):
        bound_table(given, gram[:9], Y[:9])


def test_sparse_rows_give_the_same_table_and_no_square_matrix(model, table):
    wide = sparse.hstack([sparse.csr_matrix(X), sparse.csr_matrix((150, 200_000))], "csr")
    widened = LogisticRegression()
    widened.coef_ = np.c_[model.coef_, np.zeros((3, 200_000))]
    widened.intercept_, widened.classes_ = model.intercept_, model.classes_
    tracemalloc.start()
    found = bound_table(widened, wide, Y, draws=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert found.tightest.value == pytest.approx(table.tightest.value)
    narrow = bound_table(model, sparse.csr_matrix(X), Y, norm="schatten", p=1)
    assert any("upper estimate" in note for note in narrow.assumptions)
    exact = bound_table(model, X, Y, norm="schatten", p=1)
    assert not any("upper estimate" in note for note in exact.assumptions)
    assert narrow.tightest.value >= exact.tightest.value


def test_zero_weights_give_finite_vacuous_bounds():
    empty = LogisticRegression()
    empty.coef_, empty.intercept_, empty.classes_ = np.zeros((3, 2)), np.zeros(3), NAMES
    table = bound_table(empty, X, Y, p=1.0001)
    assert (table.ball.radius, table.observed_error) == (0, 1)
    assert all(1 <= bound.value < math.inf for bound in table.bounds)
    assert table.tightest.rows_needed is None
    json.loads(table.to_json())


class Weighted:
    """The Frobenius norm, times 3."""

    def value(self, weights):
        return 3 * np.linalg.norm(weights)

    def dual(self, slope):
        return np.linalg.norm(slope) / 3


def test_a_norm_of_ones_own(model, table):
    alone = bound_table(model, X, Y, norm=Weighted())
    assert alone.ball.radius == pytest.approx(3 * table.ball.radius)
    assert [(bound.name, bound.loss) for bound in alone.bounds] == [
        ("Monte-Carlo Gaussian", "ramp")
    ]
    assert "frobenius_ratio" in reasons(alone)
    known = bound_table(model, X, Y, norm=Weighted(), frobenius_ratio=1 / 3)
    for name, loss in [("split Gaussian", "logistic"), ("kernel margin", "margin")]:
        assert row(known, name, loss).value == pytest.approx(row(table, name, loss).value, rel=0.2)
    with pytest.raises(InputError, match="frobenius_ratio is too small"):
        bound_table(model, X, Y, norm=Weighted(), frobenius_ratio=0.3)


def test_a_loss_of_ones_own(model):
    def doubt(scores, codes):
        return 1 - special.softmax(scores, axis=1)[np.arange(len(codes)), codes]

    loss = LossConstants(l2=0.5, l_inf=0.5, supremum=1, divisor=0.5, function=doubt)
    table = bound_table(model, X, Y, loss=loss)
    assert table.mean_loss == pytest.approx(doubt(model.decision_function(X), CODES).mean())
    assert row(table, "chaining", "custom").terms["observed"] == pytest.approx(2 * table.mean_loss)
    assert "a function" in reasons(bound_table(model, X, Y, loss=replace(loss, function=None)))
    with pytest.raises(InputError, match="between 0 and the supremum"):
        bound_table(model, X, Y, loss=replace(loss, supremum=0.1))


def test_losses_that_do_not_bound_the_error_are_kept_from_it(model):
    scatter = bound_table(LinearClassifier(loss="scatter", C=1).fit(X, Y), X, Y, draws=0)
    quantities = {b.quantity for b in scatter.bounds if b.loss == "scatter (hinge)"}
    assert quantities == {"surrogate risk"}
    assert "not known to bound the error" in reasons(scatter)
    shifted = LinearSVC().fit(X, Y)
    shifted.intercept_ += 1
    assert "sum to zero" in reasons(bound_table(shifted, X, Y, loss="lee_lin_wahba", draws=0))


def test_top_k(model, table):
    second = bound_table(model, X, Y, top_k=2, draws=0)
    assert second.observed_error == (model.predict_top_k(X, 2) != Y[:, None]).all(axis=1).mean()
    assert second.tightest.quantity == "top-2 error"
    assert "top-1 error only" in reasons(second)


def test_unknown_labels_are_errors_and_stay_text(model, table):
    labels = np.where(np.arange(150) < 15, "<script>x</script>", Y)
    found = bound_table(model, X, labels)
    assert found.observed_error >= 0.1
    assert found.mean_loss is None
    assert {bound.loss for bound in found.bounds} == {"ramp", "margin"}
    assert "&lt;script&gt;" in found._repr_html_()
    assert "<script" not in found._repr_html_()
    assert found._repr_html_().count("<tr>") == len(found.bounds) + 1
    json.loads(found.to_json())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"y": None}, "Give them as y"),
        ({"y": Y[1:]}, "one label a row"),
        ({"y": CODES}, "None of the labels"),
        ({"label": "y"}, "not both"),
        ({"delta": 0}, "delta"),
        ({"top_k": 3}, "below the number of classes"),
        ({"row_limit": 1}, "Raise row_limit"),
        ({"margin": -1}, "margin"),
        ({"p": 0}, "p must"),
        ({"loss": "cubic"}, "loss must"),
        ({"X": X * np.nan}, "NaN in row 0"),
    ],
)
def test_bad_input_is_named(model, options, words):
    with pytest.raises(InputError, match=words):
        bound_table(model, **{"X": X, "y": Y, **options})
