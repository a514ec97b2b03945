"""Training and certifying on files that do not fit in memory, and on folders of them."""

import gc
import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from partitions import PickledPartitions
from referees import blobs
from scipy import sparse, stats
from sklearn.datasets import dump_svmlight_file

import manyclass
from manyclass import DataFile, InputError, LinearClassifier
from manyclass._certificates.draws import RowDraws, share_for_count
from manyclass._certificates.request import Request
from manyclass._core.memory import allowing
from manyclass._readers.several_labels import Labelling
from manyclass._training.options import FitOptions
from manyclass._workflows.train.loading import Roles
from manyclass._workflows.train.streaming import train_streaming

ALL_X, ALL_Y = blobs(8000, 12, 5, separation=0.7)
X, Y = ALL_X[:5000][np.argsort(ALL_Y[:5000])], np.sort(ALL_Y[:5000])
NEW_X, NEW_Y = ALL_X[5000:], ALL_Y[5000:]
SMALL = {"memory": "1MB", "tol": 1e-2}
QUICK = {**SMALL, "C": 0.1}


def frame(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(label=y)


WRITERS = {
    "csv": lambda X, y, path: frame(X, y).to_csv(path, index=False),
    "parquet": lambda X, y, path: frame(X, y).to_parquet(path),
    "libsvm": lambda X, y, path: dump_svmlight_file(X, y, str(path), zero_based=False),
    "npy": lambda X, y, path: np.save(path, np.column_stack([X, y])),
}


def written(kind, X, y, folder, n_files=1):
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(y)), n_files)):
        WRITERS[kind](X[rows], y[rows], path := folder / f"part-{number}.{kind}")
    return path if n_files == 1 else folder


def was_streamed(model):
    return model.certificate_.settings.get("is_drawn_by_row", False)


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.slow
def test_sorted_shards_train_predict_evaluate_and_certify(kind, tmp_path, cli):
    data, path = written(kind, X, Y, tmp_path / "train", 4), tmp_path / "model"
    (data / "_SUCCESS").write_text("done")
    written(kind, NEW_X, NEW_Y, tmp_path / "new", 3)
    new, limit = tmp_path / "new" / f"*.{kind}", ["--memory", "1MB"]
    (scratch := tmp_path / "scratch").mkdir()
    assert (
        cli("train", data, "-o", path, *limit, "--scratch", scratch, "--tol", 1e-3).exit_code == 0
    )
    assert not list(scratch.iterdir())
    model = manyclass.load(path)
    assert was_streamed(model)
    assert model.classifier_.gap_ <= 1e-3

    # The referee: the draws, the predictions and SciPy's beta quantile.
    is_held = RowDraws(0).take(len(Y)) < 0.2
    errors, rows = int((model.predict(data) != Y.astype(str))[is_held].sum()), int(is_held.sum())
    certificate = model.certificate_
    assert (certificate.errors, certificate.rows) == (errors, rows)
    assert certificate.upper == pytest.approx(stats.beta.ppf(0.95, errors + 1, rows - errors))
    assert model.provenance_["training_rows"] == len(Y) - rows
    assert "Verified" in cli("certify", path, data, "--verify", *limit).stderr
    assert "trained the model" in cli("certify", path, data, *limit).stderr

    predicted = np.array(cli("predict", path, new, *limit).stdout.split()[1:])
    is_right = predicted == NEW_Y.astype(str)
    assert is_right.mean() > LinearClassifier().fit(X, Y).score(NEW_X, NEW_Y) - 0.01
    facts = json.loads(cli("evaluate", path, new, "--json", *limit).stdout)
    assert facts["accuracy"] == is_right.mean()
    assert json.loads(cli("certify", path, new, "--json", *limit).stdout)["errors"] == sum(
        ~is_right
    )


@pytest.mark.parametrize("kind", ["csv", "libsvm"])
@pytest.mark.filterwarnings("ignore:.*extremely far")  # The altered rows are.
def test_held_out_rows_have_no_effect_on_the_model(kind, tmp_path):
    rows = X * (np.random.default_rng(0).random(X.shape) < (0.4 if kind == "libsvm" else 1))
    rows = np.column_stack([rows, np.zeros(len(Y))])
    other, labels, is_held = rows.copy(), Y.copy(), RowDraws(0).take(len(Y)) < 0.2
    other[is_held], labels[is_held] = np.arange(13) * 100 + np.arange(is_held.sum())[:, None], 77
    model = manyclass.train(written(kind, rows, Y, tmp_path / "a"), **QUICK)
    with pytest.warns(UserWarning, match="'77'. The model cannot predict"):
        twin = manyclass.train(written(kind, other, labels, tmp_path / "b"), **QUICK)
    assert was_streamed(model)
    np.testing.assert_array_equal(model.classifier_.coef_, twin.classifier_.coef_)
    assert twin.certificate_.upper == 1
    assert twin.certificate_.unseen_rows == is_held.sum()


def test_rare_sparse_features_are_kept_beyond_the_sample(tmp_path):
    rows = sparse.hstack([X, sparse.diags(np.arange(5000.0)).tocsr()[:, ::10]], "csr")
    model = manyclass.train(written("libsvm", rows, Y, tmp_path / "a"), C=1, **SMALL)
    used = np.unique(rows[RowDraws(0).take(5000) >= 0.2].nonzero()[1]) + 1
    np.testing.assert_array_equal(model._parts.encoder.indices, used)


def test_text_and_categories_stream(tmp_path):
    words = np.array(["red", "green", "blue", "pink", "grey"])
    notes = [f"a rather {words[y]} thing, number {row % 97}" for row, y in enumerate(Y)]
    table = frame(X[:, :2], words[Y]).assign(note=notes, shop=words[np.arange(5000) % 5])
    table.to_csv(path := tmp_path / "rows.csv.gz", index=False)
    model = manyclass.train(path, C=1, **SMALL | {"memory": "2MB"})
    assert was_streamed(model)
    assert model.certificate_.errors == 0


@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(tmp_path):
    rows, labels = blobs(10_000, 400, 4, separation=0.3)
    path = written("npy", rows, labels, tmp_path / "a")

    def train_and_verify():
        model = manyclass.train(path, C=0.001, memory="6MB", tol=1e-2)
        with allowing("6MB"):
            manyclass.verify(model.certificate_, model, path)

    train_and_verify()  # Rows of another width use other kernels, and compiling one takes memory.
    gc.collect()
    tracemalloc.start()
    try:
        train_and_verify()
        assert tracemalloc.get_traced_memory()[1] < 6e6 < path.stat().st_size / 5
    finally:
        tracemalloc.stop()


def test_the_hold_out_s_size_can_be_given(tmp_path):
    path = written("npy", X, Y, tmp_path / "a")
    model = manyclass.train(path, C=1, holdout=321, random_state=4, **SMALL)
    assert manyclass.verify(model.certificate_, model, path).rows == 321
    assert abs(manyclass.train(path, C=1, holdout=0.5, **SMALL).certificate_.rows - 2500) < 150
    whole = manyclass.train(path, C=1, all_rows=True, **SMALL)
    assert (whole.certificate_, whole.provenance_["training_rows"]) == (None, 5000)
    for size in (5000, 1e-9):
        with pytest.raises(InputError, match="leaves one side"):
            manyclass.train(path, holdout=size, **SMALL)
    share = share_for_count(1, 5, 3 * 10**6)
    assert (RowDraws(1).take(3 * 10**6) < share).sum() == 5


def test_shards_can_go_to_another_source():
    def source_for(loaders):
        return PickledPartitions([load() for load in pickle.loads(pickle.dumps(loaders))], 2)

    data, options = frame(X, Y), {"all_rows": False, "cluster": source_for, "least_shards": 4}
    trained = train_streaming(
        data, FitOptions(C=1), Request(), Labelling(), Roles(), None, **options
    )
    parts, certified = trained.parts, trained.certified
    is_wrong = manyclass.Model(parts).predict(data) != Y
    np.testing.assert_array_equal(certified.evidence.misses, is_wrong[RowDraws(0).take(5000) < 0.2])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"certificate": "margin"}, "The method 'margin'"),
        ({"groups": "x0"}, "A group column"),
        ({"solver": "quasi_newton"}, "The quasi-Newton solver"),
        ({"select": "leave_one_out"}, "Leave-one-out"),
    ],
)
def test_what_needs_all_rows_is_refused_with_the_reason(options, reason, tmp_path):
    with pytest.raises(MemoryError, match=f"{reason} needs all rows in memory"):
        manyclass.train(written("npy", X, Y, tmp_path / "a"), **SMALL, **options)


def test_a_search_streams(tmp_path):
    path, grid = written("npy", X, Y, tmp_path / "a"), {"grid_p": [2], "grid_radius": [1, 3]}
    model = manyclass.train(path, select="validation", **grid, **SMALL)
    assert was_streamed(model)
    assert model.classifier_.radius == 3


def test_a_file_certifies_in_blocks_as_it_does_whole(tmp_path):
    model = LinearClassifier(C=1).fit(X, Y)
    folder = written("npy", NEW_X, NEW_Y, tmp_path / "a", 4)
    for options in ({}, {"top_k": 2, "per_class": True}, {"abstain": 0.1}):
        whole = manyclass.certify(model, NEW_X, NEW_Y, **options)
        in_blocks = manyclass.certify(model, folder, **options)
        assert (str(in_blocks), in_blocks.basis) == (str(whole), whole.basis)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_folder_is_its_files_in_natural_order(kind, tmp_path):
    one = manyclass.train(written(kind, NEW_X[:300], NEW_Y[:300], tmp_path / "one"), C=1)
    folder = written(kind, NEW_X[:300], NEW_Y[:300], tmp_path / "many", 12)
    (folder / "empty").touch()
    assert manyclass.train(folder, C=1).certificate_ == one.certificate_
    with pytest.raises(InputError, match="also an input"):
        manyclass.train(folder, folder / f"part-3.{kind}")


def test_arrays_in_a_folder_take_their_labels_from_one_file_or_many(tmp_path):
    for number, rows in enumerate(np.array_split(np.arange(300), 3)):
        np.save(tmp_path / f"x{number}.npy", NEW_X[rows])
        np.save(tmp_path / f"y{number}.npy", NEW_Y[rows])
    np.savetxt(tmp_path / "labels", NEW_Y[:300], "%d")
    files = [DataFile(tmp_path / "x*", label_file=tmp_path / name) for name in ("y*", "labels")]
    first, second = (manyclass.train(file, C=1).certificate_ for file in files)
    assert first == second
    assert first.errors < 0.3 * first.rows


def test_mistakes_in_a_folder_name_their_file(tmp_path):
    folder = written("csv", X[::10], Y[::10], tmp_path / "a", 3)
    table, path = frame(X[::50], Y[::50].astype(str)), folder / "part-1.csv"
    table[table.columns[::-1]].to_csv(path, index=False)
    assert manyclass.train(folder, C=1).certificate_.upper < 0.4
    table.assign(label=table.label.mask(table.index == 5, "")).to_csv(path, index=False)
    with pytest.warns(UserWarning, match=r"part-1\.csv, line 7: 'label' is empty"):
        manyclass.train(folder, C=1)
    table.drop(columns="x3").to_csv(path, index=False)
    with pytest.raises(InputError, match=r"part-1\.csv has the columns .* but .*part-0\.csv has"):
        manyclass.train(folder)
    for nothing in (tmp_path, folder / "*.parquet"):
        with pytest.raises(InputError, match="no such file, or none with data"):
            manyclass.train(nothing)
