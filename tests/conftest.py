import gc
import logging
import os
import signal

import numpy as np
import pytest
from hypothesis import settings

# ONNX Runtime reports to its maker unless this is set before its import. Subprocesses inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Whether a kernel is cached yet must not change what a command prints.
logging.getLogger("manyclass.jit").disabled = True

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


def pytest_configure(config):
    """Many tests evaluate a model on its own file. ``pytest.warns`` still sees the warning."""
    config.addinivalue_line("filterwarnings", "ignore:These rows .*so the figures flatter it")


def pytest_collection_finish():
    """The garbage collector would walk the libraries and the collected tests again and again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _seeded():
    """``random_state=None`` draws from NumPy's global generator."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a new file, and returns its path."""

    def write(content, name="data.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def cli():
    """Runs the command line in this process. Any exception that would be a traceback is raised."""
    from typer.testing import CliRunner

    from manyclass._cli.app import app

    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
