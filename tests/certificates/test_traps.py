"""Models and data that would get a false certificate if a guard were missing."""

import numpy as np
import pytest
from referees import blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import RadiusNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Binarizer

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier, certify, exchange
from manyclass.bounds import bound_table

INSIDE = ["pac_bayes_data_free", "pac_bayes", "margin"]


class AlwaysCat:
    def predict(self, X):
        return np.full(len(X), "cat")


class Cautious(LogisticRegression):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] > 0.999).astype(int)]


@pytest.mark.parametrize("seed", range(8))
def test_per_class_bounds_keep_their_labels_when_groups_thin_the_rows(seed):
    y = np.random.default_rng(seed).choice(["cat", "dog"], 800)
    found = certify(
        AlwaysCat(), np.arange(800)[:, None], y, groups=np.arange(800) // 4, per_class=True
    )
    bounds = {bound.label: bound.upper for bound in found.per_class}
    assert bounds["cat"] < 0.1 < bounds["dog"] == 1


@pytest.mark.parametrize("method", [*INSIDE, "table"])
def test_outliers_do_not_hide_a_model_that_ignores_its_scores(method):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=900)
    X = ((2 * y - 1) * rng.uniform(0.8, 1.2, 900) * np.where(np.arange(900) < 5, 3000, 1))[:, None]
    model = Cautious(C=0.1).fit(X, y)
    with pytest.raises(InputError, match="does not predict"):
        bound_table(model, X, y) if method == "table" else certify(model, X, y, method=method)


@pytest.mark.parametrize("method", INSIDE)
def test_a_step_that_a_search_chose_is_not_fixed_in_advance(method):
    X, y = blobs(300)
    pipeline = make_pipeline(Binarizer(), LogisticRegression())
    search = GridSearchCV(pipeline, {"binarizer__threshold": [0, 1]}, cv=2).fit(X, y)
    with pytest.raises(InputError, match="A search chose binarizer__threshold"):
        certify(search, X, y, method=method)


def _behind(step):
    return make_pipeline(step, LogisticRegression())


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (KernelClassifier(C=1), {"gamma": [0.1, 1]}),
        (KernelClassifier(C=1, gamma=1), {"kernel": ["rbf", "linear"]}),
        (KernelClassifier(C=1, gamma=1, kernel="poly"), {"degree": [1, 2]}),
        (
            Pipeline([("a", Binarizer()), ("b", KernelClassifier(C=1, gamma=1))]),
            {"a__threshold": [0, 1]},
        ),
        (
            Pipeline([("b", KernelClassifier())]),
            {"b": [KernelClassifier(C=1, gamma=g) for g in (1, 2)]},
        ),
        (Pipeline([("b", _behind(Binarizer()))]), {"b__binarizer__threshold": [0, 1]}),
        (
            Pipeline([("b", LogisticRegression())]),
            {"b": [_behind(Binarizer(threshold=t)) for t in (0, 1)]},
        ),
        (GridSearchCV(_behind(Binarizer()), {}, cv=2), {"estimator__binarizer__threshold": [0, 1]}),
    ],
)
def test_no_features_that_a_search_chose_are_fixed_in_advance(estimator, grid):
    X, y = blobs(40, 3, 2)
    with pytest.raises(InputError, match=f"A search chose {next(iter(grid))} "):
        certify(GridSearchCV(estimator, grid, cv=2).fit(X, y), X, y, method="margin")


@pytest.mark.parametrize("last", [KernelClassifier(gamma=1), LogisticRegression()])
def test_a_search_of_the_strength_leaves_the_features_fixed(last):
    X, y = blobs(40, 3, 2)
    search = GridSearchCV(Pipeline([("a", Binarizer()), ("b", last)]), {"b__C": [1, 2]}, cv=2)
    found = certify(search.fit(X, y), X, y, method="margin")
    assert found == certify(search.best_estimator_, X, y, method="margin")


class Contrary:
    """It ends in a classifier of ours, and never says what that one would."""

    def __init__(self, inner):
        self.best_estimator_, self.classes_ = inner, inner.classes_

    def predict(self, X):
        return 1 - self.best_estimator_.predict(X)


def contrary(kind, X, y):
    base = KernelClassifier if kind == "kernel" else LinearClassifier
    if kind == "wrapper":
        return Contrary(base(C=1).fit(X, y))

    class Flipped(base):
        def predict(self, X):
            return 1 - super().predict(X)

    flipped = Flipped(C=1, **{"gamma": 0.1} if kind == "kernel" else {})
    return (make_pipeline(Binarizer(), flipped) if kind == "piped" else flipped).fit(X, y)


@pytest.mark.parametrize("kind", ["wrapper", "subclass", "piped", "kernel"])
def test_it_is_predict_that_is_certified_and_not_the_scores_behind_it(kind):
    X, y = blobs(200, 9, 2, separation=3)
    model = contrary(kind, X[:100], y[:100])
    assert certify(model, X[100:], y[100:]).errors == (model.predict(X[100:]) != y[100:]).sum() > 90
    with pytest.raises(InputError, match="does not predict"):
        certify(model, X[:100], y[:100], method="margin")
    with pytest.raises(InputError, match="does not predict"):
        bound_table(model, X[:100], y[:100])
    for convert in (exchange.from_sklearn, exchange.to_sklearn, manyclass.compress):
        with pytest.raises(InputError, match="a predict of its own"):
            convert(model)


def test_a_file_is_not_scored_past_a_models_own_predict(write):
    X, y = blobs(200, 2, 2, separation=3)
    lines = "".join(
        f"{label} 1:{a} 2:{b}\n" for (a, b), label in zip(X[100:], y[100:], strict=True)
    )
    with pytest.raises(InputError, match="a predict of its own"):
        certify(contrary("subclass", X[:100], y[:100]), write(lines))


def test_jobs_that_go_by_the_scores_refuse_a_models_own_predict(tmp_path):
    X, y = blobs(100, 2, 2, separation=3)
    model = contrary("subclass", X, y)
    for job in (
        lambda: manyclass.evaluate(model, X, y),
        lambda: manyclass.save(model, tmp_path / "m"),
    ):
        with pytest.raises(InputError, match="a predict of its own"):
            job()


@pytest.mark.filterwarnings("ignore:Outlier label")
def test_a_promise_to_answer_every_input_covers_those_without_any_probability():
    X, y = blobs(700, 2, 2, separation=4)
    X[100::10] += 1000 * np.arange(1, 61)[:, None]
    fitted = RadiusNeighborsClassifier(3, outlier_label=7).fit(X[:100], y[:100])
    model = manyclass.calibrate(fitted, X[100:], y[100:])
    found = model.restate(abstain=0.4)
    assert (found.answered, found.rows) == (1, 600)
    assert None not in model.predict_or_abstain(X, 0.4).tolist()


def test_the_table_cautions_against_rows_in_groups(write):
    X, y = blobs(60, 1, 2)
    path = write("x,who,label\n" + "".join(f"{X[k, 0]},p{k // 3},{y[k]}\n" for k in range(60)))
    model = manyclass.train(path, groups="who", C=1, all_rows=True)
    assert any("in groups" in caveat for caveat in bound_table(model, path, draws=0).caveats)


def test_the_data_free_prior_spans_the_indices_that_the_rows_lack(write):
    X, y = blobs(300, 2, 2, separation=4)

    def upper(last):
        lines = "".join(f"{label} 1:{a} {last}:{b}\n" for (a, b), label in zip(X, y, strict=True))
        model = manyclass.train(write(lines), C=1, certificate="pac_bayes_data_free")
        return model.certificate_.upper

    assert upper(500) > upper(2)


def test_a_few_training_rows_are_noticed():
    X, y = blobs(4, 3, 2)
    with pytest.raises(InputError, match="trained the model"):
        certify(LinearClassifier(C=1).fit(X, y), X, y)


@pytest.mark.parametrize("kind", [LinearClassifier, KernelClassifier])
def test_a_warm_start_remembers_the_rows_of_the_fits_before_it(kind):
    X, y = blobs(400, 3, 2)
    parts = [(X[start : start + 100], y[start : start + 100]) for start in range(0, 400, 100)]
    model = kind(C=1, warm_start=True)
    for part in (*parts[:3], parts[2]):
        model.fit(*part)
    assert len(model._info.fingerprints) == 300
    for part in parts[:3]:
        with pytest.raises(InputError, match="trained the model"):
            certify(model, *part)
    assert certify(model, *parts[3]).rows == 100
    assert certify(model.set_params(warm_start=False).fit(*parts[3]), *parts[0]).rows == 100
