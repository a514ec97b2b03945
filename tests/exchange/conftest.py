"""Real LIBLINEAR, as Debian's programs or as its makers' Python package, and ONNX Runtime."""

import subprocess
from importlib.util import find_spec

import numpy as np
import onnx
import onnxruntime
import pytest
from programs import find_program, skip_for_lack_of
from sklearn.datasets import dump_svmlight_file


class Programs:
    def __init__(self, folder):
        self._data, self._answers = folder / "liblinear.data", folder / "liblinear.answers"

    def train(self, X, y, flags, model):
        dump_svmlight_file(X, y, str(self._data), zero_based=False)
        subprocess.run(["liblinear-train", "-q", *flags.split(), self._data, model], check=True)
        return model

    def predict(self, model, X):
        return np.loadtxt(self._answer(model, X), ndmin=1).astype(np.int64)

    def probabilities(self, model, X):
        """By label; None if LIBLINEAR refuses to give any."""
        try:
            header, *rows = self._answer(model, X, "-b", "1").read_text().splitlines()
        except subprocess.CalledProcessError:
            return None
        return dict(zip(map(int, header.split()[1:]), np.loadtxt(rows).T[1:], strict=True))

    def _answer(self, model, X, *flags):
        dump_svmlight_file(X, np.zeros(X.shape[0]), str(self._data), zero_based=False)
        words = ["liblinear-predict", *flags, self._data, model, self._answers]
        subprocess.run(words, check=True, capture_output=True)
        return self._answers


class Package:
    def __init__(self, folder):
        from liblinear import liblinearutil

        self._tools = liblinearutil

    def train(self, X, y, flags, model):
        self._tools.save_model(str(model), self._tools.train(y.tolist(), X.tolist(), f"-q {flags}"))
        return model

    def predict(self, model, X):
        loaded = self._tools.load_model(str(model))
        return np.array(self._tools.predict([], X.tolist(), loaded, "-q")[0], np.int64)

    def probabilities(self, model, X):
        loaded = self._tools.load_model(str(model))
        if not loaded.is_probability_model():
            return None
        probabilities = np.array(self._tools.predict([], X.tolist(), loaded, "-q -b 1")[2])
        return dict(zip(loaded.get_labels(), probabilities.T, strict=True))


_FOUND = [Programs] * bool(find_program("liblinear-predict")) + [Package] * bool(
    find_spec("liblinear")
)


@pytest.fixture(params=_FOUND or [None])
def liblinear(request, tmp_path):
    if request.param is None:
        skip_for_lack_of(
            "LIBLINEAR", "install Debian's liblinear-tools, or pip's liblinear-official"
        )
    return request.param(tmp_path)


@pytest.fixture
def run_onnx():
    """Checks a graph against the standard, runs it, and returns its outputs by name, in order."""

    def run(path, X):
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        (port,) = session.get_inputs()
        assert port.type == "tensor(float)"
        outputs = session.run(None, {port.name: np.asarray(X, np.float32)})
        return dict(zip([each.name for each in session.get_outputs()], outputs, strict=True))

    return run
