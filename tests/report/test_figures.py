"""Each figure against scikit-learn, SciPy or plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from referees import blobs
from scipy import sparse, stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

import manyclass
from manyclass import LinearClassifier
from manyclass._report.charts import linear_axis
from manyclass._report.markup import percent
from manyclass._workflows.certify.reading import Reading
from manyclass._workflows.reporting.report import findings


def findings_of(model, data, y=None):
    return findings(model, data, y, Reading(), "Title")


@pytest.fixture(scope="module")
def found(model, tables):
    return findings_of(model, tables[1])


def test_accuracy(found, model, tables):
    y, probabilities = tables[1].label, model.predict_proba(tables[1])
    assert [each.k for each in found.accuracy.top_k] == [1, 2, 3, 4, 5, 6]
    for k, share, misses in found.accuracy.top_k:
        assert share == pytest.approx(metrics.top_k_accuracy_score(y, probabilities, k=k))
        assert misses == round(700 * (1 - share))
    predicted = model.predict(tables[1])
    assert found.accuracy.macro_f1 == pytest.approx(metrics.f1_score(y, predicted, average="macro"))
    assert found.accuracy.log_loss == pytest.approx(metrics.log_loss(y, probabilities), 1e-5)
    assert found.accuracy.commonest_share == pytest.approx(1 / 7)


def test_margins(found, model, tables):
    scores = model.decision_function(tables[1]).astype(float)
    is_own = tables[1].label.to_numpy()[:, None] == model.classes_
    margins = scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)
    edges = found.margins.edges
    assert 0 in edges[1:-1]
    assert found.margins.counts == np.histogram(margins, [-1e9, *edges[1:-1], 1e9])[0].tolist()
    assert found.margins.median == pytest.approx(np.median(margins))
    assert found.margins.not_positive == pytest.approx(1 - found.accuracy.top_k[0].accuracy)


def test_calibration(found, model, tables):
    is_right = model.predict(tables[1]) == tables[1].label
    stated = model.predict_proba(tables[1]).max(axis=1)
    shares, means = calibration_curve(is_right, stated, n_bins=10)
    rows, confidences, accuracies, lows, highs = np.array(found.calibration.bins).T
    assert (accuracies, confidences) == (pytest.approx(shares), pytest.approx(means, 1e-5))
    assert found.calibration.error == pytest.approx(rows @ abs(shares - means) / 700, 1e-4)
    interval = stats.binomtest(round(rows[-1] * shares[-1]), int(rows[-1])).proportion_ci()
    assert (lows[-1], highs[-1]) == pytest.approx(interval)


def test_classes_and_pairs(found, model, tables):
    y, predicted = tables[1].label, model.predict(tables[1])
    precision, recall, _, rows = metrics.precision_recall_fscore_support(y, predicted)
    ours = np.array([(each.precision, each.recall, each.rows) for each in found.classes])
    assert ours == pytest.approx(np.column_stack([precision, recall, rows]))
    assert recall[found.worst_first].tolist() == sorted(recall)  # The classes are of one size.
    counts = metrics.confusion_matrix(y, predicted) * (1 - np.eye(7, dtype=int))
    for actual, answer, forth, back in found.confusions:
        assert (forth, back) == (counts[actual, answer], counts[answer, actual])
    by_pair = np.maximum(counts, counts.T)[np.triu_indices(7, 1)]
    assert [pair.rows for pair in found.confusions] == sorted(by_pair, reverse=True)[:10]
    assert found.classes[0].taken_for[0][1] == counts[0].max()


def test_a_class_of_one_row_does_not_lead_the_worst():
    model = LinearClassifier(C=1).fit(np.eye(3), [0, 1, 2])
    X, y = np.eye(3)[[2] + [2] * 18 + [1] * 2 + [2]], [0] + [1] * 20 + [2]
    assert findings_of(model, X + 0.001, y).worst_first == [1, 0, 2]


def test_the_telling_features_of_a_text_are_its_words():
    rng, words = np.random.default_rng(0), ["goal", "vote", "rain"]
    y = np.arange(150) % 3
    texts = [f"the {words[code]}, {' '.join(rng.choice(list('pqrstu'), 3))}" for code in y]
    table = {"text": texts, "label": y}
    found = findings_of(manyclass.train(table, text="text", C=1), table)
    for result, word in zip(found.classes, words, strict=True):
        name, weight = result.features[0]
        assert weight > 0
        assert word in name.split()
        assert not [name for name, _ in result.features if "…" in name]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("options", [{"C": 1}, {"C": 0.002, "norm": "schatten", "p": 1}])
def test_unscaled_features_are_weighed_per_standard_deviation(form, options):
    X, y = blobs(240, 10, 12, separation=2)
    X *= np.linspace(0.3, 3, 10)
    model = LinearClassifier(**options).fit(X[:120], y[:120])
    weights = (model.coef_ - model.coef_.mean(axis=0)) * X[120:].std(axis=0)
    for result, own in zip(
        findings_of(model, form(X[120:]), y[120:]).classes, weights, strict=True
    ):
        expected = own[np.argsort(-abs(own))[:8]]
        assert [weight for _, weight in result.features] == pytest.approx(expected)


@settings(max_examples=12)
@given(seed=st.integers(0, 1000), c=st.integers(2, 5), n=st.integers(1, 30))
def test_ties_and_unseen_labels_count_as_in_evaluate(seed, c, n):
    rng = np.random.default_rng(seed)
    model = LinearClassifier(C=1, fit_intercept=False).fit(np.eye(c), np.arange(c))
    model.coef_ = rng.integers(0, 2, (c, c)).astype(float)
    columns = {f"x{j}": rng.integers(2, 4, n) for j in range(c)}
    table = columns | {"label": np.r_[0, rng.integers(0, c + 1, n - 1)]}
    found = findings_of(model, table)
    for k, share, _ in found.accuracy.top_k:
        referee = manyclass.evaluate(model, table, top_k=k)
        assert share == pytest.approx(referee.top_k_accuracy)
    assert found.accuracy.macro_f1 == pytest.approx(referee.macro_f1)
    assert found.accuracy.log_loss == pytest.approx(referee.log_loss)
    margins = found.margins
    assert sum(margins.counts) == n - referee.unseen_rows
    wrong_side = sum(margins.counts[: margins.edges.index(0)])
    assert wrong_side + referee.unseen_rows == found.guarantee.certificates[0].errors


@given(low=st.floats(-1e9, 1e9), span=st.floats(0, 1e9))
def test_an_axis_holds_its_values_and_names_each_tick_apart(low, span):
    axis = linear_axis("", low, low + span)
    assert -1e-6 <= axis.share(low) <= axis.share(low + span) <= 1 + 1e-6
    assert 2 <= len({text for _, text in axis.ticks}) == len(axis.ticks) <= 9


def test_only_all_is_100_percent():
    shown = [percent(share) for share in (0, 1e-5, 0.5, 0.99999, 1)]
    assert shown == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]
