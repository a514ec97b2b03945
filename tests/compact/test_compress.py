import json

import numpy as np
import pandas as pd
import pytest
from referees import blobs
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier
from manyclass._estimators.steps import model_digest
from manyclass._store import container
from manyclass._workflows.compression import compress

X, Y = blobs(600, 40, 12, separation=0.6)
SETTINGS = [(None, 8), (None, 16), (0.97, 8), (0.5, None), (0.3, 8), (0.1, 16), (0.02, None)]


@pytest.fixture(scope="module")
def classifier():
    return LinearClassifier(C=0.1).fit(X[:300], Y[:300])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compress")
    frame = pd.DataFrame(X).add_prefix("x").assign(label=Y)
    frame[:300].to_csv(folder / "train.csv", index=False)
    frame[300:].to_csv(folder / "fresh.csv", index=False)
    manyclass.train(folder / "train.csv", folder / "model", C=0.1)
    return folder / "model", folder / "train.csv", folder / "fresh.csv"


def with_weights(weights):
    model = LinearClassifier(C=1).fit(np.eye(3), [0, 1, 2])
    model.coef_, model.intercept_ = weights.T, np.zeros(weights.shape[1], weights.dtype)
    model.n_features_in_, model.classes_ = len(weights), np.arange(weights.shape[1])
    return model


@pytest.mark.parametrize(("keep", "bits"), SETTINGS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(500, 300), (30_000, 2)])
def test_the_file_is_as_small_as_promised_and_scores_the_same(keep, bits, dtype, shape, tmp_path):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=shape) * 10.0 ** rng.uniform(-30, 3, size=(shape[0], 1))
    small = compress(with_weights(weights.astype(dtype)), tmp_path / "small", keep=keep, bits=bits)
    loaded = manyclass.load(tmp_path / "small")
    assert model_digest(loaded) == model_digest(small)
    rows = sparse.random(5, shape[0], 0.05, "csr", random_state=0)
    for given in (rows, rows.toarray()):
        scores = small.decision_function(given)
        np.testing.assert_array_equal(loaded.decision_function(given), scores)
    np.testing.assert_allclose(small.predict_proba(rows).sum(axis=1), 1, rtol=1e-5)
    n_kept, each = np.count_nonzero(small.coef_), (bits or 8 * weights.astype(dtype).itemsize) // 8
    assert n_kept <= (keep or 1) * weights.size
    places = 2 * n_kept if 8 * n_kept <= weights.size else weights.size / 8
    rest = 3 * shape[0] + 16 * shape[1] + 3000  # Scales and counts; labels and intercept; manifest.
    assert (tmp_path / "small").stat().st_size <= each * n_kept + places + rest


@pytest.mark.parametrize("bits", [8, 16])
def test_rounding_is_within_a_step_of_each_features_own_scale(bits):
    units = np.array([1e-300, 5e-324, 1e-9, 0, 1, 1e200])[:, None]
    weights = np.random.default_rng(0).normal(size=(6, 50)) * units
    rounded = compress(with_weights(weights), bits=bits).coef_.T
    assert (abs(rounded - weights).max(axis=1) <= abs(weights).max(axis=1) / 2 ** (bits - 2)).all()
    assert all(len(set(row)) < 2**bits for row in rounded)


def test_pruning_keeps_the_weights_farthest_from_their_features_median():
    weights = np.random.default_rng(0).normal(size=(20, 5))
    centred = weights - np.median(weights, axis=1, keepdims=True)
    expected = np.where(abs(centred) >= np.sort(abs(centred), None)[-29], centred, 0)
    np.testing.assert_array_equal(compress(with_weights(weights), keep=0.29).coef_.T, expected)


@pytest.mark.parametrize(("weights", "n_kept"), [(np.eye(10), 3), (np.zeros((10, 10)), 0)])
def test_ties_and_zeros(weights, n_kept, tmp_path):
    compress(with_weights(weights), tmp_path / "small", keep=0.03, bits=8)
    assert np.count_nonzero(manyclass.load(tmp_path / "small").coef_) == n_kept


@pytest.mark.parametrize("shape", [(40, 12), (8, 30)])
def test_a_low_rank_model_stays_in_factors(shape, tmp_path):
    rows, labels = blobs(300, *shape)
    model = LinearClassifier(norm="schatten", p=1, radius=1, tol=1e-2).fit(rows, labels)
    assert len(model.factors_) == 2
    near = compress(model, keep=0.99, bits=16).coef_
    assert abs(near - model.coef_).max() < 0.05 * abs(model.coef_).max()
    small = compress(model, tmp_path / "small", keep=0.1, bits=8)
    assert sum(map(sparse.issparse, small.factors_)) == 1
    expected = rows @ small.coef_.T + small.intercept_
    np.testing.assert_allclose(manyclass.load(tmp_path / "small").decision_function(rows), expected)


def test_the_original_is_untouched_and_the_new_model_claims_nothing(files):
    original = manyclass.load(files[0])
    before = model_digest(original.classifier_)
    small = compress(original, keep=0.3)
    assert model_digest(original.classifier_) == before
    assert original.certificate_
    assert (small.certificate_, small.top5_certificate_) == (None, None)
    inner = small.classifier_
    assert (inner.objective_, inner.gap_, inner.C_, inner.path_) == (None, None, None, [])
    for use in (small.restate, lambda: small.predict_set(files[2])):
        with pytest.raises(InputError, match="remembers none"):
            use()
    with pytest.raises(InputError, match="of another model"):
        manyclass.verify(original.certificate_, small, files[1])


def test_the_originals_evidence_cannot_be_grafted_on(files, tmp_path):
    compress(files[0], path := tmp_path / "small", keep=0.05)
    (old, old_arrays), (new, arrays) = map(container.read_container, (files[0], path))
    assert not any("evidence" in name for name in arrays)
    arrays |= {name: array for name, array in old_arrays.items() if "evidence" in name}
    container.write_container(path, new | {"model": old["model"]}, arrays)
    with pytest.warns(UserWarning, match="lost its certificate"):
        assert manyclass.load(path).certificate_ is None


def test_the_certificate_counts_the_new_models_own_errors(files, tmp_path):
    model, training, fresh = files
    compress(model, tmp_path / "small", keep=0.05, bits=8, certify=fresh)
    small = manyclass.load(tmp_path / "small")
    scores = small.decision_function(fresh)
    own = scores[np.arange(300), [small.classes_.tolist().index(str(k)) for k in Y[300:]]]
    errors = int(((scores >= own[:, None]).sum(axis=1) > 1).sum())
    assert (
        small.certificate_.errors == errors > manyclass.certify(manyclass.load(model), fresh).errors
    )
    assert small.certificate_.upper == pytest.approx(stats.beta.ppf(0.95, errors + 1, 300 - errors))
    assert manyclass.verify(small.certificate_, small, fresh)
    assert len(small.predict_set(fresh, 0.9)) == 300
    with pytest.raises(InputError, match="trained the model"):
        manyclass.certify(small, training)
    with pytest.raises(InputError, match="trained the model"):
        compress(model, tmp_path / "other", certify=training)
    assert not (tmp_path / "other").exists()


def test_rows_that_picked_the_original_are_paid_for_again(files, tmp_path, cli):
    model, _, fresh = files
    cli("certify", model, fresh, "--candidates", 4, "-o", picked := tmp_path / "picked")
    with pytest.warns(UserWarning, match="also certified the original"):
        assert compress(picked, certify=fresh).certificate_.settings["candidates"] == 4
    small = compress(picked, certify=fresh, candidates=3)
    assert small.certificate_.settings["candidates"] == 12
    with pytest.raises(InputError, match="remembers none"):
        small.predict_set(fresh)


def test_reused_rows_are_noticed_in_groups_too(classifier):
    rows = {"y": Y[300:], "groups": np.arange(300) // 3}
    original = manyclass.calibrate(classifier, X[300:], **rows)
    with pytest.warns(UserWarning, match="also certified the original"):
        assert compress(original, certify=X[300:], **rows).certificate_.rows == 100


def test_classifiers_of_any_origin(classifier):
    certified = compress(classifier, certify=X[300:], y=Y[300:])
    assert certified.certificate_.rows == 300
    assert type(compress(manyclass.calibrate(classifier, X[300:], Y[300:]))) is LinearClassifier
    foreign = LogisticRegression().fit(X, Y)
    assert (compress(foreign, bits=16).predict(X) == foreign.predict(X)).all()


def test_weights_edited_afterwards_are_saved_as_they_are(classifier, tmp_path):
    small = compress(classifier, bits=8)
    small.coef_[0, 0] = np.pi
    manyclass.save(small, tmp_path / "edited")
    np.testing.assert_array_equal(manyclass.load(tmp_path / "edited").coef_, small.coef_)


def test_a_new_fit_is_no_longer_compressed(classifier):
    again = compress(classifier, keep=0.1).set_params(**classifier.get_params())
    again.set_params(warm_start=True).fit(X[:300], Y[:300])
    assert again._info.compression is None
    assert again.objective_ == pytest.approx(classifier.objective_, rel=2e-4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *(({"keep": keep}, "keep is the share") for keep in (0, 10, -1, np.nan, True, "0.1")),
        *(({"bits": bits}, "bits must be") for bits in (4, 32, 8.0, "8")),
        ({"keep": 1}, "changes nothing"),
        ({"candidates": 3}, "need rows"),
        ({"y": Y}, "need rows"),
    ],
)
def test_bad_options(options, words, classifier):
    with pytest.raises(InputError, match=words):
        compress(classifier, **options)


def test_what_cannot_be_compressed(classifier):
    with pytest.raises(InputError, match="compressed already"):
        compress(compress(classifier))
    with pytest.raises(InputError, match="n_components"):
        compress(KernelClassifier(C=1).fit(X[:24], Y[:24]))


def test_the_command(files, tmp_path, cli):
    (model, _, fresh), small = files, tmp_path / "small"
    said = cli("compress", model, "-o", small, "--keep", 0.1, "--bits", 8).stdout
    assert "48 of 480 not zero, as 8-bit" in said
    assert "the original's does not hold" in said
    assert f"{small.stat().st_size:,} bytes" in said
    shown = cli("inspect", small).stdout
    assert "no objective or gap" in shown
    assert "duality gap" not in shown
    (tabs := tmp_path / "tabs").write_text("title\n" + fresh.read_text().replace(",", "\t"))
    reading = ("--certify", tabs, "--separator", "tab", "--skip-rows", 1)
    facts = json.loads(cli("compress", model, "-o", small, *reading, "--json").stdout)
    assert (facts["certificate"]["rows"], facts["gap"]) == (300, None)
    assert cli("certify", small, fresh, "--verify").exit_code == 0
    assert "also an input" in cli("compress", model, "-o", model).stderr
    assert "--certify" in cli("compress", model, "-o", small, "--separator", "tab").stderr
