"""Models and data that would get a false certificate if a guard were missing."""

import numpy as np
import pytest
from referees import blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

import manyclass
from manyclass import InputError, certify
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
        certify(manyclass.LinearClassifier(C=1).fit(X, y), X, y)
