"""What a signal or a kill leaves on disk, and who may remove it."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import manyclass
from manyclass._core import atomic
from manyclass._core.atomic import replacing
from manyclass._core.temporary import TemporaryFolder

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

WRITER = """
import os, select, signal, sys
from pathlib import Path
from manyclass._core.atomic import replacing
from manyclass._core.temporary import TemporaryFolder
signal.signal(signal.SIGHUP, signal.SIG_DFL)
{before}
scratch = TemporaryFolder(folder := Path(sys.argv[1]))
(scratch.path / "rows").write_text("rows")
{between}
with replacing(folder / "model") as stream:
    stream.write(b"new")
    print("writing", flush=True)
    # Python would not notice a signal that came just before one endless read.
    while not select.select([sys.stdin], [], [], 0.05)[0]:
        pass
"""


@contextmanager
def writer(folder, before="", between=""):
    (folder / "model").write_text("old")
    command = [sys.executable, "-c", WRITER.format(before=before, between=between), folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"writing\n"
        assert len(names(folder)) == 3
        yield process


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def later_run(folder, name="model"):
    TemporaryFolder(folder).close()
    with replacing(folder / name) as stream:
        stream.write(b"later")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_the_older_file_and_nothing_else(name, tmp_path):
    with writer(tmp_path) as process:
        process.send_signal(number := getattr(signal, name))
        assert process.wait() == -number
    assert (names(tmp_path), (tmp_path / "model").read_text()) == (["model"], "old")


@pytest.mark.parametrize("handler", ["signal.SIG_IGN", "lambda *_: None"])
def test_a_program_s_own_handling_stays(handler, tmp_path):
    with writer(tmp_path, f"signal.signal(signal.SIGHUP, {handler})") as process:
        process.send_signal(signal.SIGHUP)
    assert (names(tmp_path), (tmp_path / "model").read_text()) == (["model"], "new")


@pytest.mark.parametrize("name", ["model", "another"])
def test_a_later_run_removes_what_a_killed_one_left(name, tmp_path):
    with writer(tmp_path) as process:
        process.kill()
        process.wait()
    later_run(tmp_path, name)
    assert names(tmp_path) == sorted({"model", name})


@pytest.mark.parametrize("ending", ["", "sys.exit()", "signal.raise_signal(signal.SIGTERM)"])
def test_a_live_writer_keeps_its_files_even_if_a_child_of_it_ends(ending, tmp_path):
    fork = f"if not os.fork(): {ending}\nos.wait()" if ending else ""
    with writer(tmp_path, between=fork):
        before = names(tmp_path)
        later_run(tmp_path)
        assert names(tmp_path) == before
    assert (names(tmp_path), (tmp_path / "model").read_text()) == (["model"], "new")


def test_only_our_own_partial_files_are_removed(tmp_path):
    kept = [".model.partial", ".notes.0123abcd.partial", ".notes.00000000.0123abcd.partial"]
    for name in [*kept, ".model.0123abcd.partial", ".model.00000000.0123abcd.partial"]:
        (tmp_path / name).touch()
    later_run(tmp_path)
    assert names(tmp_path) == sorted([*kept, "model"])


def test_a_writer_that_is_robbed_before_it_locks_starts_again(tmp_path, monkeypatch):
    def late(*arguments):
        monkeypatch.undo()
        atomic._remove_abandoned(tmp_path / "model")
        assert not names(tmp_path)
        atomic.fcntl.flock(*arguments)

    monkeypatch.setattr(atomic.fcntl, "flock", late)
    with replacing(tmp_path / "model") as stream:
        stream.write(b"whole")
    assert (tmp_path / "model").read_text() == "whole"


def test_without_locks_the_work_goes_on_and_nothing_is_removed(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    with monkeypatch.context() as patch:
        patch.setattr(atomic.fcntl, "flock", refuse)
        live = TemporaryFolder(tmp_path)
        with replacing(tmp_path / "model"):
            later_run(tmp_path)
    later_run(tmp_path)
    assert names(tmp_path) == [live.path.name, "model"]


def test_an_unwritable_scratch_folder_is_refused_at_the_first_try(tmp_path, monkeypatch):
    """As on Windows, where os.access says yes."""
    tries = []

    def refuse(path, *_):
        tries.append(Path(path).parent)
        raise PermissionError(errno.EACCES, "Access is denied")

    train = manyclass.train
    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(manyclass.InputError, match=r"Access is denied.*--scratch"):
        train("unread.csv", scratch=tmp_path)
    assert tries == [tmp_path]
