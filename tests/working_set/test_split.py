"""Rows that are split among tasks give the weights of one process, to the last bit."""

import math
import pickle

import numpy as np
import pytest
from scipy import sparse

import manyclass
from manyclass import LinearClassifier, MultiLabelClassifier
from manyclass._cluster.executor import Parcel
from manyclass._data.rows import Rows
from manyclass._disk.executor import DiskExecutor
from manyclass._disk.scratch import Scratch
from manyclass._solvers.working_set import label_blocks, neighbours
from manyclass._solvers.working_set.data import LabelSetData, label_sets
from manyclass._solvers.working_set.order import canonical_order
from manyclass._solvers.working_set.shares import Division
from manyclass._solvers.working_set.split_rows import SplitRows


class Partitions:
    """An executor whose every argument and result travels, and whose every task runs twice."""

    n_threads, room = 1, math.inf

    def __init__(self, *counts):
        self.counts = list(counts)

    def n_partitions(self):
        self.counts.append(self.counts.pop(0))
        return self.counts[-1]

    def has_room_for(self, n_bytes):
        return True

    def submit(self, task, *arguments, at=None):
        given = [a.value if isinstance(a, Parcel) else travelled(a).value for a in arguments]
        task(*given)
        return travelled(task(*given))

    def cached(self, held):
        return held

    stored = cached

    def results(self, held):
        return (each.value for each in held)


def travelled(value):
    return pickle.loads(pickle.dumps(Parcel(value), protocol=5))


def split(X, executor, n_blocks=3):
    spans = np.array_split(np.arange(X.shape[0]), n_blocks)
    blocks = [executor.submit(X.__getitem__, span) for span in spans]
    return SplitRows.of(executor, blocks, intercept=True)


def on_disk(room):
    executor = DiskExecutor(Scratch(), 2)
    executor.room = room
    return executor


def texts(n_rows=900, n_classes=40, seed=0):
    """Class sizes fall off as 1 / rank, and some rows are empty or repeated."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, n_classes + 1)
    y = rng.choice(n_classes, n_rows, p=shares / shares.sum())
    words = np.hstack(
        [3 * y[:, None] + rng.integers(5, size=(n_rows, 2)), rng.integers(400, size=(n_rows, 4))]
    )
    values = rng.uniform(0.1, 0.6, words.size).astype(np.float32)
    X = sparse.csr_matrix((values, words.ravel(), 6 * np.arange(n_rows + 1)), (n_rows, 400))
    X.sum_duplicates()
    X = sparse.vstack([X[:-20], X[:10], sparse.csr_matrix((10, 400), dtype=np.float32)], "csr")
    return X, y


def tagged(y):
    return [[int(k), 100 + int(k) % 3][: row % 5] for row, k in enumerate(y)]


def assert_same(found, expected):
    assert (found.sparse_coef_ != expected.sparse_coef_).nnz == 0
    assert np.array_equal(found.intercept_, expected.intercept_)
    for name in ("C_", "gap_", "objective_", "n_iter_", "temperature_"):
        assert getattr(found, name) == getattr(expected, name), name
    assert found.gap_ <= found.tol


def hinge(**options):
    return LinearClassifier(loss="sparse_hinge", **{"C": 2, "tol": 0.03} | options)


@pytest.mark.parametrize("executor", [lambda: Partitions(1, 3, 2), lambda: on_disk(20_000)])
def test_a_tuned_fit_is_that_of_one_process_for_any_partitions_and_order(executor):
    X, y = texts(n_classes=12)
    weights = np.random.default_rng(1).integers(3, size=len(y))
    expected = hinge(C=None).fit(X, y, sample_weight=weights)
    order = np.argsort(-y, kind="stable")
    found = hinge(C=None).fit(split(X[order], executor()), y[order], sample_weight=weights[order])
    assert_same(found, expected)


@pytest.mark.parametrize("is_dense", [False, True])
def test_the_order_of_the_rows_has_no_effect_in_memory(is_dense):
    X, y = texts()
    X, order = X.toarray() if is_dense else X, np.random.default_rng(0).permutation(len(y))
    assert_same(hinge(C=None).fit(X[order], y[order]), hinge(C=None).fit(X, y))
    Y = np.array([*tagged(y), None], object)[:-1]
    fits = [MultiLabelClassifier(loss="sparse_hinge", C=1, tol=0.03) for _ in range(2)]
    assert_same(fits[0].fit(X[order], Y[order]), fits[1].fit(X, Y))


def test_the_order_ignores_the_rows_storage_and_unit():
    X, y = texts()

    def ordered(matrix):
        labels, ones = label_sets(y, 40), np.ones(len(y))
        return canonical_order(LabelSetData(Rows(matrix, intercept=True), labels, ones, ones[:40]))

    for other in (X.toarray(), X.astype(np.float64) * 1e-20):
        assert np.array_equal(ordered(other), ordered(X))


@pytest.mark.parametrize("has_room", [True, False])
def test_several_labels_are_split_alike(monkeypatch, has_room):
    X, y = texts(n_classes=40 if has_room else 6)
    fits = [MultiLabelClassifier(loss="sparse_hinge", C=1, tol=0.03) for _ in range(2)]
    fits[0].fit(split(X, Partitions(2, 3) if has_room else on_disk(10**5)), tagged(y))
    if not has_room:
        monkeypatch.setattr(label_blocks, "_MOST_LABELS", 0)
    assert_same(fits[0], fits[1].fit(X, tagged(y)))
    assert fits[0].threshold_ == fits[1].threshold_


def test_a_warm_start_is_split_alike():
    X, y = texts(n_classes=6)
    fits = [hinge(C=1, warm_start=True).fit(X, y).set_params(C=3) for _ in range(2)]
    assert_same(fits[0].fit(split(X, Partitions(2)), y), fits[1].fit(X, y))


def test_dense_rows_search_their_neighbours_alike(monkeypatch):
    monkeypatch.setattr(neighbours, "_NEIGHBOURS", 4)
    monkeypatch.setattr(neighbours, "_CHUNK", 4)
    rng = np.random.default_rng(0)
    y = rng.integers(30, size=800)
    X = (rng.normal(size=(30, 12))[y] + rng.normal(size=(800, 12))).astype(np.float32) / 5
    assert_same(hinge().fit(split(X, on_disk(10**6)), y), hinge().fit(X, y))


def test_a_share_has_only_its_classes_rows_and_the_work_is_even():
    X, y = texts(4000, 2000)
    members = sparse.csr_matrix((np.ones(len(y)), (y, np.arange(len(y)))))
    starts = members.indptr.astype(np.int64)
    division = Division(split(X, Partitions(4)), starts, members.indices, 32)
    for cells in division.cells:
        largest = max(np.diff(starts)[cell.classes].max() for cell in cells) * (6 + 12)
        work = [cell.work for cell in cells]
        assert max(work) <= max(largest, 1.15 * sum(work) / 4)
    for partition in range(4):
        cells = [cell for own in division.cells for cell in own if cell.partition == partition]
        needed = np.flatnonzero(np.isin(y, np.concatenate([cell.classes for cell in cells])))
        assert (cells[0].share.value.rows.matrix != X[needed]).nnz == 0


def test_a_mapped_array_stays_on_disk_and_resumes_a_checkpoint_from_memory(tmp_path, caplog):
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=6000)
    X = (rng.normal(size=(8, 256))[y] + rng.normal(size=(6000, 256))).astype(np.float32) / 22
    np.save(tmp_path / "X.npy", X)
    mapped, path = np.load(tmp_path / "X.npy", mmap_mode="r"), tmp_path / "progress"
    expected = hinge(checkpoint=path).fit(X, y)
    with caplog.at_level("INFO", "manyclass"):
        assert_same(hinge(memory="12MB").fit(mapped, y), expected)
    assert "writing the rows to disk" in caplog.text
    assert hinge(memory="12MB", checkpoint=path, resume=True).fit(mapped, y).gap_ <= 0.03
    with pytest.raises(MemoryError, match="for its weights and duals"):
        hinge(memory="1MB").fit(mapped, y)


def test_an_array_of_mostly_zeros_is_sparse_in_any_order_and_from_disk(tmp_path, caplog):
    y = np.arange(4096) // 8 % 3
    X = np.eye(256, dtype=np.float32)[y]
    X[::8, 100:200] = 0.01  # Evenly spaced rows would take it for dense.
    np.save(tmp_path / "X.npy", X)
    expected, mapped = hinge().fit(sparse.csr_matrix(X), y), np.load(tmp_path / "X.npy", "r")
    assert_same(hinge().fit(X, y), expected)
    with caplog.at_level("INFO", "manyclass"):
        assert_same(hinge(memory="12MB").fit(mapped, y), expected)
    assert "writing the rows to disk" in caplog.text


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_train_keeps_a_large_file_on_disk_and_certifies_it(tmp_path, is_multi_label):
    X, y = texts(3000, 6)
    labels = [",".join(map(str, row)) for row in tagged(y)] if is_multi_label else y
    padding = " ".join(f"{j}:0.0{'1' * 200}" for j in range(500, 504))
    with (path := tmp_path / "rows.svm").open("w") as file:
        for label, row in zip(labels, X, strict=True):
            cells = (f"{j + 1}:{v:.3f}" for j, v in zip(row.indices, row.data, strict=True))
            print(label, *cells, padding, file=file)
    options = {"loss": "sparse_hinge", "C": 1, "tol": 0.03}
    model = manyclass.train(path, tmp_path / "m.model", memory="12MB", **options)
    assert model.certificate_.settings["is_drawn_by_row"]
    loaded = manyclass.load(tmp_path / "m.model")
    manyclass.verify(loaded.certificate_, loaded, path)
    in_memory = manyclass.train(path, **options)
    assert loaded.classes_.tolist() == in_memory.classes_.tolist()
    assert abs(model.certificate_.upper - in_memory.certificate_.upper) < 0.08
