"""A model with sparse factors does all that its twin with one dense matrix does."""

import copy

import numpy as np
import onnxruntime
import pytest
from referees import blobs
from scipy import sparse

import manyclass
from manyclass import CertifiedClassifier, LinearClassifier, exchange
from manyclass._estimators.adapters import parts_of
from manyclass._workflows.compression import compress
from manyclass._workflows.reporting.report_model import telling_features

X, Y = blobs(450, 30, 8, density=0.5)
X = sparse.csr_matrix(X * (np.arange(30) != 7))
OLD, NEW = (X[:300], Y[:300]), (X[300:], Y[300:])
LOW_RANK = {"radius": 1, "norm": "schatten", "p": 1, "tol": 1e-2}
KINDS = {
    "pruned": ({"C": 1}, 0.1),
    "mapped": ({"C": 1, "max_features": 20}, None),
    "mapped and pruned": ({"C": 1, "max_features": 20}, 0.1),
    "mapped and of low rank": (LOW_RANK | {"max_features": 20}, None),
    "all three": (LOW_RANK | {"max_features": 20}, 0.1),
}


@pytest.fixture(scope="module", params=KINDS)
def pair(request, tmp_path_factory):
    options, keep = KINDS[request.param]
    model = LinearClassifier(**options).fit(*OLD)
    model = compress(model, keep=keep, bits=8) if keep else model
    assert any(map(sparse.issparse, model._head.weights.factors))
    manyclass.save(model, path := tmp_path_factory.mktemp("pair") / "model")
    loaded, twin = manyclass.load(path), copy.deepcopy(model)
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    twin.coef_ = model.coef_
    return loaded, twin


def test_scores_certificates_and_bounds(pair):
    model, twin = pair
    for rows in (X, X.toarray(), sparse.csr_array(X), X[:1]):
        np.testing.assert_allclose(model.predict_proba(rows), twin.predict_proba(rows), atol=1e-12)
    assert manyclass.certify(model, *NEW).errors == manyclass.certify(twin, *NEW).errors
    for norm in ("block", "schatten"):
        tables = [manyclass.bounds.bound_table(m, *OLD, norm=norm, p=3, draws=0) for m in pair]
        assert tables[0].ball.radius == pytest.approx(tables[1].ball.radius, rel=1e-9)


def test_a_reference_keeps_the_limit(pair, monkeypatch):
    limits, fit = [], LinearClassifier.fit
    monkeypatch.setattr(
        LinearClassifier, "fit", lambda m, *rows: limits.append(m.max_features) or fit(m, *rows)
    )
    certificate = manyclass.certify(pair[0], *OLD, method="transfer", unlabelled=NEW[0])
    assert certificate.upper > 1 - pair[0].score(*NEW)
    assert limits == [pair[0].max_features]


def test_exports(pair, tmp_path):
    model, twin = pair
    rows = X.toarray().astype(np.float32)
    expected = twin.decision_function(rows.astype(float))
    exchange.export(model, tmp_path / "onnx", format="onnx")
    scores = onnxruntime.InferenceSession(tmp_path / "onnx").run(["scores"], {"X": rows})[0]
    np.testing.assert_allclose(scores, expected, atol=1e-5)
    exchange.export(model, tmp_path / "liblinear", format="liblinear")
    for other in (exchange.read_liblinear(tmp_path / "liblinear"), exchange.to_sklearn(model)):
        np.testing.assert_allclose(other.decision_function(rows), expected, atol=1e-9)


def test_the_report(pair, tmp_path):
    ours, twins = (telling_features(parts_of(model), X)[0] for model in pair)
    for first, second in zip(ours, twins, strict=True):
        first, second = ([abs(w) for _, w in each if abs(w) > 1e-9] for each in (first, second))
        assert first == pytest.approx(second)
    manyclass.report(pair[0], NEW[0], tmp_path / "page", y=NEW[1])
    page = (tmp_path / "page").read_text()
    assert ("no objective or duality gap" in page) == (pair[0].gap_ is None)
    assert "cannot tell whether" not in page


@pytest.mark.parametrize("method", ["pac_bayes", "pac_bayes_data_free", "margin"])
def test_bounds_on_the_weights_are_of_the_pruned_ones(method):
    model = compress(LinearClassifier(C=1).fit(*OLD), keep=0.1)
    twin = copy.deepcopy(model)
    twin.coef_ = model.coef_
    ours, twins = (manyclass.certify(each, *OLD, method=method) for each in (model, twin))
    assert ours.upper == pytest.approx(twins.upper)


@pytest.mark.parametrize("method", ["holdout", "pick_to_learn"])
def test_a_certified_fit_with_max_features_keeps_its_certificate(method, tmp_path):
    model = CertifiedClassifier(LinearClassifier(C=1, max_features=20), method, random_state=0)
    manyclass.save(model.fit(*OLD), tmp_path / "model")
    assert manyclass.load(tmp_path / "model").certificate_ == model.certificate_
