"""All that can be done with a model of the sparse hinge loss, once it is trained."""

import copy
import csv
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import safetensors
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from working_set import twins

import manyclass
from manyclass import LinearClassifier, ModelFileError
from manyclass._certificates.evidence import Evidence
from manyclass._certify.predictor import own_evidence
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass._prediction import ranking
from manyclass._runtime import sparse_scorer
from manyclass._runtime.head import row_of_X
from manyclass._server.service import RequestOptions, Service
from manyclass._store import container, matrices
from manyclass.bounds import Loss

pytestmark = pytest.mark.filterwarnings("ignore:.*features that the model does not have")

X, Y = twins.documents(2000, 60, 900, noise=0.1)
X_NEW, Y_NEW = twins.documents(1000, 60, 900, part=1, noise=0.1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sparse")
    dump_svmlight_file(X, Y, str(folder / "train.svm"))
    dump_svmlight_file(X_NEW, Y_NEW, str(folder / "new.svm"))
    manyclass.train(folder / "train.svm", folder / "model", loss="sparse_hinge", tol=0.03)
    return folder


@pytest.fixture(scope="module")
def fitted():
    return LinearClassifier(loss="sparse_hinge", tol=0.03).fit(X, Y)


def without_numba(patch):
    patch.delitem(sys.modules, sparse_scorer._COMPILED, raising=False)
    patch.setattr(sparse_scorer, "_has_numba", lambda: False)


@pytest.fixture
def _compiled(monkeypatch):
    monkeypatch.setattr(sparse_scorer, "_MANY_SCORES", 0)


def version_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["manyclass"])["format_version"]


@pytest.mark.usefixtures("_compiled")
@pytest.mark.parametrize("is_dense", [False, True])
def test_the_index_and_numpy_give_the_same_answers_and_ties(is_dense, monkeypatch):
    twice = np.arange(600) // 2  # Twin classes, and so tied scores.
    model = LinearClassifier(loss="sparse_hinge", C=1, tol=0.03, fit_intercept=False)
    model.fit(X[twice], 2 * Y[twice] + np.arange(600) % 2)
    model = manyclass.compress(model, bits=8)
    rows = X_NEW[:200].toarray() * (np.arange(200) > 0)[:, None]
    rows = rows if is_dense else type(X)(rows)
    scores = model.decision_function(rows)
    expected = model.classes_[np.argsort(-scores, axis=1, kind="stable")]
    assert (np.diff(np.sort(scores)[:, -2:]) == 0).sum() > 5
    for k in (1, 5, 500):
        assert np.array_equal(model.predict_top_k(rows, k), expected[:, :k])
    without_numba(monkeypatch)
    assert np.array_equal(model.decision_function(rows), scores)
    assert np.array_equal(model.predict_top_k(rows, 5), expected[:, :5])


@pytest.mark.usefixtures("_compiled")
@pytest.mark.parametrize("with_probabilities", [False, True])
def test_evidence_from_the_best_classes_is_that_from_all(fitted, with_probabilities):
    head, codes = fitted._head, np.where(np.arange(1000) % 50, Y_NEW, -1)
    scores = fitted.decision_function(X_NEW)
    probabilities = fitted.predict_proba(X_NEW) if with_probabilities else None
    expected = Evidence.of_scores(scores, codes, probabilities)
    found = own_evidence(head, X_NEW, codes, row_of_X, with_probabilities)
    assert 20 < (expected.places > 20).sum() < 500
    for name in ("codes", "places", "misses", "confidences"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name))
    assert found.nonconformity.keys() == expected.nonconformity.keys()
    for name, values in expected.nonconformity.items():
        np.testing.assert_allclose(found.nonconformity[name], values, atol=1e-12)


@pytest.mark.usefixtures("_compiled")
def test_no_edit_in_place_leaves_the_index_behind(fitted):
    model = copy.deepcopy(fitted)
    model.predict(X_NEW)
    model.intercept_[7] = 100
    assert (model.predict(X_NEW) == 7).all()
    with pytest.raises(ValueError, match="read-only"):
        model.sparse_coef_.data[:] = 0


def test_certificates_and_label_sets_hold_on_new_rows(folder):
    model, new = manyclass.load(folder / "model"), folder / "new.svm"
    assert 1 - manyclass.evaluate(model, new).accuracy <= model.certificate_.upper < 0.3
    again = manyclass.verify(model.certificate_, model, folder / "train.svm")
    assert again.upper == model.certificate_.upper
    sets = model.predict_set(new, 0.95)
    assert np.mean([str(y) in map(str, each) for y, each in zip(Y_NEW, sets, strict=True)]) > 0.92
    assert np.mean(list(map(len, sets))) < 55  # Classes beyond the best 20 do not all tie.


@pytest.mark.usefixtures("_compiled")
@pytest.mark.parametrize("top", [3, 25])
def test_the_command_and_the_server_answer_as_the_model_does(folder, cli, top):
    model, new = manyclass.load(folder / "model"), folder / "new.svm"
    printed = cli("predict", folder / "model", new, "--top", top, "--abstain", 0.2).stdout
    rows = list(csv.DictReader(printed.splitlines()))
    answers = ["" if each is None else str(each) for each in model.predict_or_abstain(new, 0.2)]
    assert [row["prediction"] for row in rows] == answers
    last = np.sort(model.predict_proba(new))[:, -top]
    assert [float(row[f"probability_{top}"]) for row in rows] == pytest.approx(last, rel=1e-5)
    body = json.dumps({"instances": X_NEW[:3, : X.indices.max() + 1].toarray().tolist()}).encode()
    served = json.loads(Service(model._parts, RequestOptions(top=top)).predict(body, {}))
    found = [row[f"probability_{top}"] for row in served["predictions"]]
    assert found == pytest.approx(last[:3], rel=1e-5)


def test_only_a_model_that_needs_the_second_format_gets_it(fitted, tmp_path):
    manyclass.save(LinearClassifier(loss="auto", C=1, tol=0.1).fit(X, Y), path := tmp_path / "m")
    assert (version_of(path), manyclass.load(path).loss) == (1, "logistic")
    manyclass.save(fitted, path)
    loaded = manyclass.load(path)
    assert version_of(path) == 2
    assert np.array_equal(loaded.predict_proba(X_NEW), fitted.predict_proba(X_NEW))
    assert all(map(np.array_equal, loaded.scales_, fitted.scales_))
    assert np.shares_memory(loaded.sparse_coef_.indices, loaded._head.weights.stored[0].indices)


def test_narrow_indices_change_only_the_size_of_a_file(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(matrices, "_MANY_WEIGHTS", 1)
    manyclass.save(model := manyclass.load(folder / "model"), path := tmp_path / "narrow")
    loaded, new = manyclass.load(path), folder / "new.svm"
    weights = loaded._parts.head.weights.stored[0]
    assert weights.indices.dtype == np.uint16
    assert (folder / "model").stat().st_size - path.stat().st_size > 1.9 * weights.nnz
    assert loaded.certificate_ == model.certificate_
    assert np.array_equal(loaded.predict_top_k(new), model.predict_top_k(new))
    assert (loaded.classifier_.sparse_coef_ != model.classifier_.sparse_coef_).nnz == 0
    without_numba(monkeypatch)
    np.testing.assert_allclose(loaded.predict_proba(new), model.predict_proba(new))


def test_one_row_at_a_time_gets_the_answers_of_a_batch_on_any_thread(fitted):
    rows = sparse.vstack([X_NEW[:150], 0 * X_NEW[0]], "csr")
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda row: fitted.predict_top_k(row, 7), rows))
    assert np.array_equal(np.vstack(found), fitted.predict_top_k(rows, 7))


def test_the_hash_covers_the_calibration(folder):
    parts = manyclass.load(folder / "model")._parts
    other = replace(parts.head, calibration=replace(parts.head.calibration, unit=7.0))
    assert replace(parts, head=other).digest != parts.digest


@pytest.mark.parametrize(
    "tamper",
    [
        lambda record, arrays: record["calibration"].update(n_top=10**6),
        lambda record, arrays: record["calibration"].update(n_classes=61),
        lambda record, arrays: record["calibration"]["parameters"]["items"].pop(),
        lambda record, arrays: record.update(temperature=None),
        lambda record, arrays: arrays["classifier.factors.0.indices"].fill(60),
        lambda record, arrays: arrays["classifier.factors.0.indices"].fill(0),
        lambda record, arrays: arrays.update({"classifier.scales.0": np.ones(3)}),
    ],
)
def test_an_unsound_file_is_refused(tamper, folder, tmp_path):
    manifest, arrays = container.read_container(folder / "model")
    tamper(manifest["classifier"], arrays)
    container.write_container(path := tmp_path / "m", manifest, arrays, 2)
    with pytest.raises(ModelFileError, match="inconsistent"):
        manyclass.load(path)


def test_compression_keeps_the_largest_weights_and_the_calibration(fitted, tmp_path):
    small = manyclass.compress(fitted, path := tmp_path / "m", keep=0.5, bits=8)
    assert small.sparse_coef_.nnz == pytest.approx(fitted.sparse_coef_.nnz / 2, rel=0.02)
    assert abs(small.coef_ - fitted.coef_).max() <= np.median(abs(fitted.sparse_coef_.data)) + 0.02
    assert np.array_equal(manyclass.load(path).predict_proba(X_NEW), small.predict_proba(X_NEW))
    assert abs(small.predict_proba(X_NEW) - fitted.predict_proba(X_NEW)).max(axis=1).mean() < 0.03
    manyclass.save(fitted, whole := tmp_path / "whole")
    assert path.stat().st_size < 0.4 * whole.stat().st_size


def test_an_export_has_the_same_labels_and_warns_of_its_probabilities(fitted):
    with pytest.warns(UserWarning, match="plain softmax"):
        twin = manyclass.exchange.to_sklearn(fitted)
    assert np.array_equal(twin.predict(X_NEW), fitted.predict(X_NEW))


def test_the_bounds_measure_its_own_loss_and_norm(fitted):
    scores = fitted.decision_function(X[:50])
    expected = [
        twins.row_loss(z, fitted.classes_ == y, SparseHinge())
        for z, y in zip(scores, Y, strict=False)
    ]
    assert Loss("sparse_hinge").values(scores, Y[:50]) == pytest.approx(expected)
    table = manyclass.bounds.bound_table(fitted, X, Y, draws=0)
    assert "sparse_hinge" in str(table)
    whole = np.column_stack([fitted.coef_, fitted.intercept_])
    assert table.ball.radius == pytest.approx(np.linalg.norm(whole))


def test_the_summaries_name_the_loss(folder, cli, tmp_path):
    assert "sparse_hinge loss, weighted norm" in cli("inspect", folder / "model").stdout
    cli("report", folder / "model", folder / "new.svm", "-o", page := tmp_path / "report.html")
    assert "sparse_hinge loss, weighted norm" in page.read_text("utf8")


@pytest.mark.parametrize(
    ("flags", "loss", "tol"),
    [
        ((), "sparse_hinge", 0.03),
        (("--tol", 1e-4), "sparse_hinge", 1e-4),
        (("--loss", "logistic"), None, None),
        (("--norm", "block"), None, None),
        (("-C", 1), None, None),
    ],
)
def test_train_chooses_the_loss_unless_the_problem_is_given(flags, loss, tol, cli, tmp_path):
    rows, y = twins.documents(1500, 300, 10**5)
    dump_svmlight_file(rows, y, str(path := tmp_path / "wide.svm"))
    result = cli("train", path, "-o", tmp_path / "m", "--json", "--memory", "20MB", *flags)
    if loss is None:
        assert "loss='sparse_hinge'" in result.stderr
        return
    facts = json.loads(result.stdout)
    assert (facts["parameters"]["loss"], facts["parameters"]["tol"]) == (loss, tol)
    assert facts["gap"] <= tol


@pytest.mark.parametrize("k", [3, 20, 60])
def test_the_best_of_very_many_scores_keep_the_tie_rule(k):
    scores = np.random.default_rng(0).normal(size=(6, 40_003)).round(1).clip(max=[[0], [9]] * 3)
    scores[1, -1] = 10
    assert np.array_equal(ranking.top_k(scores, k), np.argsort(-scores, kind="stable")[:, :k])


def test_texts_of_many_classes_keep_their_whole_vocabulary():
    rows, y = twins.documents(3000, 1500, 60_000)
    texts = [" ".join(f"w{word}x" for word in row) for row in rows.tolil().rows]
    model = manyclass.train({"text": texts, "label": y}, all_rows=True)
    assert model.classifier_.loss == "sparse_hinge"
    (column,) = model._parts.encoder.columns
    assert set(" ".join(texts).split()) <= set(column.terms)
    assert column.runs


def test_onnx_gives_the_same_labels_and_probabilities(fitted, tmp_path):
    manyclass.exchange.export(fitted, path := tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(path)
    labels, probabilities, _ = session.run(None, {"X": X_NEW[:200].toarray()})
    np.testing.assert_allclose(probabilities, fitted.predict_proba(X_NEW[:200]), atol=1e-4)
    assert np.array_equal(labels, fitted.predict(X_NEW[:200]))


@pytest.mark.parametrize("method", ["transfer", "pick_to_learn"])
def test_methods_that_fit_again_give_true_certificates(method):
    (X, y), (X_new, y_new) = (twins.documents(600, 12, 120, part=part) for part in (0, 1))
    is_transfer = method == "transfer"
    learner = LinearClassifier(loss="sparse_hinge", tol=0.03, C=None if is_transfer else 2)
    model = manyclass.CertifiedClassifier(learner, method, random_state=0)
    model.fit(X, y, **({"unlabelled": X_new} if is_transfer else {}))
    assert 1 - model.score(X_new, y_new) <= model.certificate_.upper < 0.4
    assert bool(model.estimator_._head.calibration) == is_transfer
