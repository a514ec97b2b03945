"""The estimator on arrays that do not fit in its memory."""

import errno
import gc
import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from dual_config import configure
from referees import blobs, objective
from scipy import sparse

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier
from manyclass._core.memory import parse_bytes
from manyclass._disk import scratch as scratch_files
from manyclass._disk.plan import Plan
from manyclass._disk.scratch import Scratch, scratch_in
from manyclass._disk.source import DiskSource
from manyclass._disk.spool import Spool


@pytest.fixture
def shard_counts(monkeypatch, tmp_path):
    """Of each fit from disk. Its scratch files must be gone afterwards."""
    counts, source = [], Plan.source
    monkeypatch.setattr(
        Plan, "source", lambda *given: counts.append(len(given[1])) or source(*given)
    )
    (folder := tmp_path / "scratch").mkdir()
    with scratch_in(folder):
        yield counts
    gc.collect()
    assert not list(folder.iterdir())


def mapped(X, tmp_path):
    np.save(tmp_path / "X.npy", X)
    return np.load(tmp_path / "X.npy", mmap_mode="r")


def assert_at_the_optimum(model, X, y, weights=None, **options):
    optimum = LinearClassifier(**options, tol=1e-6).fit(X, y, weights).objective_
    assert model.objective_ == pytest.approx(objective(model, X, y, weights), rel=1e-9)
    assert -1e-5 <= model.objective_ / optimum - 1 <= model.gap_ <= model.tol


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("mapped", {"C": 1.0}),
        ("fortran bytes", {"radius": 3.0, "p": 4, "fit_intercept": False}),
        ("dense", {"C": 0.1, "loss": "scatter"}),
        ("sparse", {"C": 1.0}),
    ],
)
def test_sorted_weighted_rows_reach_the_optimum(options, form, tmp_path, shard_counts):
    X, y = blobs(1500, 6, 5, density=0.8)
    X, y, weights = X[np.argsort(y)], np.sort(y), np.arange(1500) % 3
    X = np.asfortranarray(X.round(), np.int8) if form == "fortran bytes" else X
    given = {"dense": X, "sparse": sparse.csr_matrix(X)}.get(form, mapped(X, tmp_path))
    model = LinearClassifier(**options, memory="200kB", tol=1e-3).fit(given, y, weights)
    assert shard_counts[0] >= 5
    assert_at_the_optimum(model, X, y, weights, **options)
    np.testing.assert_array_equal(model.predict(given), model.predict(X))


def test_sparse_duals_live_on_disk_too(shard_counts, monkeypatch):
    configure(monkeypatch, sparse_from=0, most_dense_bytes=0)
    X, y = blobs(1500, 8, 70, separation=2)
    model = LinearClassifier(C=1, memory=5e5, tol=1e-3).fit(X, y)
    assert shard_counts[0] > 1
    assert_at_the_optimum(model, X, y, C=1)


@pytest.mark.slow
def test_a_tuned_fit_stays_within_its_memory(tmp_path, shard_counts):
    X, y = blobs(7000, 200, 4, separation=0.3)
    X, model = mapped(X, tmp_path), LinearClassifier(memory="2.5MB", tol=1e-2)
    model.set_params(memory="1MB").fit(X[:1000], y[:1000])  # Compiles.
    tracemalloc.start()
    try:
        model.set_params(memory="2.5MB").fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 2.5e6 < X.nbytes / 4
    finally:
        tracemalloc.stop()
    assert model.score(X, y) > LinearClassifier(tol=1e-2).fit(X, y).score(X, y) - 0.005
    with pytest.raises(InputError, match="trained the model"):
        manyclass.certify(model, np.array(X), y)


def test_what_fits_stays_in_memory(tmp_path, shard_counts):
    X, y = blobs()
    LinearClassifier(C=1, memory="1GB").fit(mapped(X, tmp_path), y)
    assert not shard_counts


def test_a_bad_value_is_placed_in_the_whole_array(tmp_path, shard_counts):
    X, y = blobs(3000)
    model = LinearClassifier(C=1, memory=2e5).fit(X, y)
    X[2900, 3] = np.nan
    for call in (lambda X: model.fit(X, y), model.predict):
        with pytest.raises(InputError, match="NaN in row 2900, column 3"):
            call(mapped(X, tmp_path))


@pytest.mark.parametrize("shape", [(3000, 200, 100), (300, 200, 100), (3000, 6, 4)])
def test_too_little_memory_is_refused_at_once(shape, shard_counts):
    with pytest.raises(MemoryError, match=r"needs about .* set to 50,000 bytes. Raise it"):
        LinearClassifier(memory=5e4).fit(*blobs(*shape))
    assert not shard_counts


@pytest.mark.parametrize("moment", [0, 7, 20, 30, 45])
def test_a_full_disk_is_a_clear_error_and_leaves_the_model(moment, shard_counts, monkeypatch):
    X, y = blobs(1500)
    model = LinearClassifier(C=1).fit(X, y)
    before, opened, real_open = model.coef_.copy(), [], Path.open

    def failing(path, mode="r", *more, **options):
        if mode == "ab" and opened.append(path) is None and len(opened) > moment:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real_open(path, mode, *more, **options)

    monkeypatch.setattr(Path, "open", failing)
    with pytest.raises(OSError, match=r"Cannot write scratch files in .*--scratch"):
        model.set_params(C=5, memory=2e5, tol=1e-8).fit(X, y)
    np.testing.assert_array_equal(model.coef_, before)


def test_a_disk_that_is_too_small_is_refused_at_once(shard_counts, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(scratch_files.shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match=r"takes at least .* 1,000 bytes is free"):
        LinearClassifier(memory=2e5).fit(*blobs(1500))


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
def test_a_killed_process_s_scratch_goes_and_a_live_one_s_stays(tmp_path):
    code = "import os, manyclass._disk.scratch as s; kept = s.Scratch(); os._exit(0)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": tmp_path}, check=True)
    assert len(list(tmp_path.iterdir())) == 1
    with scratch_in(tmp_path):
        first, second = Scratch(), Scratch()
    assert set(tmp_path.iterdir()) == {first.path, second.path}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_shards_hold_each_row_once_whatever_the_blocks(form, tmp_path):
    X, y = blobs(500, density=0.3)

    def dealt(size):
        spool = Spool(tmp_path / str(size), 500, 7, 4, np.random.default_rng(0))
        spool._room = 0
        for start in range(0, 500, size):
            span = slice(start, start + size)
            spool.add(form(X[span]), y[span], np.arange(500.0)[span])
        return [load() for load in spool.loaders()]

    for one, other in zip(shards := dealt(500), dealt(33), strict=True):
        np.testing.assert_array_equal(rows := one.row_weights.astype(int), other.row_weights)
        np.testing.assert_array_equal(other.rows.take(slice(None))[:, :-1], X[rows])
        np.testing.assert_array_equal(other.labels, y[rows])
    assert sorted(np.concatenate([shard.row_weights for shard in shards])) == list(range(500))


@pytest.mark.parametrize("shape", [(0,), (1,), (1, 16), (300, 16)])
def test_kept_arrays_keep_changes_made_in_place(shape):
    store = DiskSource([], Scratch(), 0, 0).new_store()
    store.kept(3)["state"] = np.ones(shape, np.float32)
    store.kept(3)["state"][...] *= 5
    kept = store.kept(3)
    kept["state"] = kept["state"].astype(np.float64)
    found = store.kept(3)["state"]
    assert type(found) is np.ndarray
    np.testing.assert_array_equal(found, np.full(shape, 5.0), strict=True)
    del kept["state"]
    assert [*store.kept(3), *store.kept(0), *store.folder.iterdir()] == []


def test_sizes():
    written = ["2GB", "512 MiB", "1.5g", "2e9", "64k", "100", 7.0]
    assert list(map(parse_bytes, written)) == [2e9, 2**29, 1.5e9, 2e9, 64e3, 100, 7]
    for memory in ("", "0GB", "-1GB", "two", "2 GBs", "1e999", 0, -1, True, np.inf):
        with pytest.raises(InputError, match="memory must be"):
            LinearClassifier(memory=memory).fit(*blobs())
        with pytest.raises(InputError, match="memory must be"):
            KernelClassifier(C=1, memory=memory).fit(*blobs())
