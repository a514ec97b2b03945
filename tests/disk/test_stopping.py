"""Checkpoints, and fits that are interrupted or killed."""

import itertools
import os
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from referees import blobs, objective
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import manyclass
from manyclass import CertifiedClassifier, InputError, LinearClassifier, NormSearch
from manyclass._disk import checkpoint
from manyclass._selection import splits
from manyclass._solvers.dual.run import Run

X, Y = blobs(1500, 12, 6, separation=0.6)


class KilledError(BaseException):
    pass


def kill():
    raise KilledError


def interrupt():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture
def sweeps(monkeypatch):
    """Counts the sweeps, and runs what is put under a sweep's number. Every sweep is saved."""
    events, advance = {"count": 0}, Run.advance

    def counting(*arguments):
        events["count"] += 1
        events.pop(events["count"], lambda: None)()
        return advance(*arguments)

    monkeypatch.setattr(Run, "advance", counting)
    monkeypatch.setattr(checkpoint.Checkpoint, "is_due", True)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield events
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler


def dual(**options):
    return LinearClassifier(solver="dual", **options)


@pytest.mark.parametrize("is_small", [False, True])
@pytest.mark.parametrize(("share", "memory"), [(0.1, None), (0.6, None), (0.95, None), (0.5, 5e5)])
def test_a_killed_fit_goes_on_from_its_checkpoint(
    share, memory, is_small, sweeps, tmp_path, monkeypatch
):
    if not is_small:
        monkeypatch.setattr(splits, "_SPARE_WORK", 0)
    whole, n_sweeps = dual(memory=memory).fit(X, Y), sweeps["count"]
    model = dual(memory=memory, checkpoint=tmp_path / "c", resume=True)
    sweeps |= {"count": 0, int(share * n_sweeps): kill}
    with pytest.raises(KilledError):
        model.fit(X, Y)
    sweeps["count"] = 0
    model.fit(X, Y)
    one_step = n_sweeps / len(whole.path_)  # Small data has several folds, and repeats their step.
    assert sweeps["count"] <= (1 - share) * n_sweeps + 10 + one_step * is_small
    assert [row["C"] for row in model.path_] == [row["C"] for row in whole.path_]
    optimum = LinearClassifier(C=model.C_, tol=1e-7).fit(X, Y).objective_
    assert -1e-6 < model.objective_ / optimum - 1 <= model.gap_ <= model.tol
    assert model.temperature_ == pytest.approx(whole.temperature_, rel=0.1)
    assert list(tmp_path.iterdir()) == [tmp_path / "c"]


def test_only_the_same_problem_is_resumed(tmp_path):
    options = {"C": 1, "checkpoint": tmp_path / "c", "resume": True}
    dual(**options).fit(X, Y)
    other, labels = X.copy(), Y.copy()
    other[777, 3] += 1e-3
    labels[[0, 1]] = labels[[1, 0]]
    for given in [(other, Y), (X, labels), (X[1:], Y[1:]), (X, Y, 1 + np.eye(1, 1500)[0])]:
        with pytest.raises(InputError, match="differs in 'the data'"):
            dual(**options).fit(*given)
    for name, value in {"C": 2, "loss": "crammer_singer", "random_state": 1}.items():
        with pytest.raises(InputError, match=f"differs in '{name}'"):
            dual(**options | {name: value}).fit(X, Y)
    assert dual(**options, memory=3e5, tol=1e-2).fit(X[::-1], Y[::-1]).n_iter_ <= 2
    dual(**options | {"resume": False}).fit(other, Y)
    dual(**options).fit(other, Y)


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    dual(C=1, checkpoint=(path := tmp_path / "c")).fit(X, Y)
    good = path.read_bytes()
    flipped = good[:400] + bytes([good[400] ^ 1]) + good[401:]
    for content, resume in itertools.product([b"a,b\n1,2\n", good[:-30], flipped], [True, False]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="no checkpoint, or a damaged one"):
            dual(C=1, checkpoint=path, resume=resume).fit(X, Y)
        assert path.read_bytes() == content


@pytest.mark.parametrize("loss", ["logistic", "sparse_hinge"])
def test_damage_to_any_byte_of_a_checkpoint_is_refused_or_harmless(tmp_path, loss):
    def weights_of(content):
        path.write_bytes(content)
        return sparse.csr_array(checkpoint._read(path)[-1]).toarray()

    LinearClassifier(loss=loss, C=1, checkpoint=(path := tmp_path / "c")).fit(X[:60, :2], Y[:60])
    good = path.read_bytes()
    whole, n_refused = weights_of(good), 0
    for at, byte in enumerate(good):
        try:
            found = weights_of(good[:at] + bytes([byte ^ 0x81]) + good[at + 1 :])
        except InputError:
            n_refused += 1
        else:
            np.testing.assert_array_equal(found, whole)
    assert n_refused > len(good) / 2


def test_a_checkpoint_whose_header_understates_its_weights_is_refused(tmp_path):
    wide = np.random.default_rng(0).normal(size=(len(Y), 1999))
    model = LinearClassifier(C=1e-4, checkpoint=(path := tmp_path / "c"), resume=True).fit(wide, Y)
    path.write_bytes(path.read_bytes().replace(b"(2000, ", b"(1000, ", 1))
    with pytest.raises(InputError, match="a damaged one"):
        model.fit(wide, Y)


def test_a_full_disk_leaves_the_older_checkpoint_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    model = dual(C=1, checkpoint=(path := tmp_path / "c"), resume=True).fit(X, Y)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        model.fit(X, Y)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_what_cannot_be_resumed_is_refused(tmp_path):
    with pytest.raises(InputError, match="resume needs a checkpoint"):
        dual(resume=True).fit(X, Y)
    with pytest.raises(InputError, match="keeps no checkpoint"):
        NormSearch(dual(checkpoint=tmp_path / "c")).fit(X, Y)
    with pytest.raises(InputError, match="follows one fit"):
        manyclass.train("unread", checkpoint=tmp_path / "c", certificate="pick_to_learn")
    with pytest.raises(InputError, match="a file each"):
        manyclass.train("unread", tmp_path / "c", checkpoint=tmp_path / "c")


@pytest.mark.parametrize("moment", [1, 4, 9])
@pytest.mark.parametrize("options", [{}, {"C": 30, "memory": 3e5}])
def test_ctrl_c_leaves_a_model_with_its_true_gap(moment, options, sweeps):
    sweeps[moment] = interrupt
    with pytest.warns(ConvergenceWarning, match="was interrupted"):
        model = dual(tol=1e-9, **options).fit(X, Y)
    assert sweeps["count"] <= moment + 1
    exact = LinearClassifier(C=model.C_, tol=1e-7).fit(X, Y)
    assert model.objective_ == pytest.approx(objective(model.set_params(C=model.C_), X, Y))
    assert 0 < model.objective_ / exact.objective_ - 1 <= model.gap_
    assert model.score(X, Y) > 0.3


def test_a_second_ctrl_c_gives_up(sweeps):
    sweeps[2] = lambda: (interrupt(), interrupt())
    with pytest.raises(KeyboardInterrupt):
        (model := dual()).fit(X, Y)
    assert not hasattr(model, "classes_")


def test_pick_to_learn_is_never_cut_short(sweeps):
    sweeps[2] = interrupt
    with pytest.raises(KeyboardInterrupt):
        CertifiedClassifier(dual(), "pick_to_learn", random_state=0).fit(X, Y)


def test_another_thread_can_fit():
    (thread := threading.Thread(target=(model := dual(C=1)).fit, args=(X, Y))).start()
    thread.join()
    assert model.gap_ <= model.tol


@pytest.mark.parametrize("memory", ["1MB", "1GB"])
def test_the_command_saves_an_interrupted_model_and_resumes(memory, sweeps, cli, tmp_path):
    pd.DataFrame(X).add_prefix("x").assign(label=Y).to_csv(data := tmp_path / "rows", index=False)
    words = ["train", data, "-o", (path := tmp_path / "m"), "--solver", "dual", "--memory", memory]
    words += ["--checkpoint", tmp_path / "c", "--resume"]
    sweeps[6] = interrupt
    assert (result := cli(*words)).exit_code == 130
    assert "was interrupted" in result.stderr
    early, content = manyclass.load(path), path.read_bytes()
    assert early.provenance_["interrupted"]
    manyclass.verify(early.certificate_, early, data)
    sweeps[sweeps["count"] + 2] = interrupt
    assert "m.interrupted" in cli(*words).stdout
    assert path.read_bytes() == content
    assert manyclass.load(tmp_path / "m.interrupted").certificate_
    assert cli(*words).exit_code == 0
    assert manyclass.load(path).classifier_.gap_ <= 1e-4
