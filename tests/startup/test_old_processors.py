"""Kernels that are compiled for a processor without AVX give the conic solver's optima."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from referees import blobs, conic_optimum

from manyclass import LinearClassifier

FITS = [
    {"C": 2, "solver": "dual"},
    {"C": 2, "solver": "quasi_newton"},
    {"C": 2, "loss": "crammer_singer"},
]
PROGRAM = """
import json, sys
import numpy as np
from manyclass import LinearClassifier
from manyclass._cli.terminal import reporting_mistakes
X, y, fits = json.load(sys.stdin)
with reporting_mistakes():
    models = [LinearClassifier(**fit).fit(np.float32(X), y) for fit in fits]
print(json.dumps([[m.objective_, m.gap_] for m in models]))
"""


def test_fits_are_right_without_wide_vectors(tmp_path):
    X, y = blobs(60)
    X = X.astype(np.float32)
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        input=json.dumps([X.tolist(), y.tolist(), FITS]),
        env=os.environ | generic | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stderr.count("compiling") == len(result.stderr.splitlines()) == 1
    for fit, (objective, gap) in zip(FITS, json.loads(result.stdout), strict=True):
        optimum = conic_optimum(LinearClassifier(**fit), X.astype(float), y)
        assert gap <= 1e-4
        assert objective == pytest.approx(optimum, rel=gap + 1e-6)
