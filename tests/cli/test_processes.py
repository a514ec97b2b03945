"""What only a process of its own can show."""

import os
import signal
import subprocess
import sys

import pytest
from referees import LETTER_TEST, LETTER_TRAIN

import manyclass

COMMAND = [sys.executable, "-m", "manyclass"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, pipes and terminals")


def run(*words, **environment):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | environment
    )


def test_help_imports_nothing_heavy():
    result = run("-X", "importtime", "-m", "manyclass", "train", "--help")
    assert "--label" in result.stdout
    assert not [name for name in ("numba", "sklearn", "numpy", "pyarrow") if name in result.stderr]


@pytest.mark.parametrize("solver", ["dual", pytest.param("quasi_newton", marks=pytest.mark.slow)])
def test_a_second_process_compiles_nothing(solver, tmp_path):
    manyclass.train(LETTER_TEST, solver=solver)
    words = ["-m", "manyclass", "train", LETTER_TEST, "-o", tmp_path / "m", "--solver", solver]
    log = run(*words, "-vv").stderr
    assert "iteration 1" in log
    assert "compiling" not in log


@posix_only
def test_a_terminal_shows_progress(tmp_path):
    import pty

    reader, terminal = pty.openpty()
    words = [*COMMAND, "train", LETTER_TEST, "-o", tmp_path / "m", "--json"]
    shown = b""
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=terminal, env=environment) as job:
        os.close(terminal)
        try:
            while chunk := os.read(reader, 4096):
                shown += chunk
        except OSError:  # Linux's way to say that the other end has closed.
            pass
        assert job.stdout.read().startswith(b'{"label": "letter"')
    os.close(reader)
    assert b"certifying" in shown


@posix_only
def test_an_interrupt_leaves_the_older_model(write):
    older = write("the older model", "model")
    slow = ["--solver", "frank_wolfe", "--radius", "99", "--tol", "0", "-v"]
    words = [*COMMAND, "train", LETTER_TRAIN, "-o", older, *slow]
    with subprocess.Popen(
        words,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        next(line for line in job.stderr if line.startswith("fitting at"))
        job.send_signal(signal.SIGINT)
        assert "The fit was interrupted" in job.stderr.read()
    assert (job.returncode, older.read_text()) == (130, "the older model")
    assert manyclass.load(f"{older}.interrupted").certificate_


@posix_only
def test_a_closed_pipe_is_no_error(tmp_path):
    manyclass.train(LETTER_TEST, tmp_path / "m")
    words = [*COMMAND, "predict", tmp_path / "m", LETTER_TRAIN, "--top", "5"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        assert job.stdout.readline().startswith(b"prediction,")
        job.stdout.close()
        assert job.stderr.read() == b""
