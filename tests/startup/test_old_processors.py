"""Kernels that are compiled for a processor without AVX give the conic solver's optima."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from referees import blobs, conic_optimum

from manyclass import LinearClassifier

# Rows, features and classes, whether they are sparse, and the options. Each has kernels of its own.
FITS = [
    ((60, 6, 4), False, {"solver": "dual"}),
    ((60, 6, 4), False, {"solver": "quasi_newton"}),
    ((60, 6, 4), True, {"loss": "crammer_singer"}),
    ((60, 40, 3), False, {"solver": "dual"}),
    ((1100, 3, 512), False, {"solver": "dual"}),
]
PROGRAM = """
import json, sys
import numpy as np
from scipy import sparse
from manyclass import LinearClassifier
from manyclass._cli.terminal import reporting_mistakes
forms = (np.array, sparse.csr_matrix)
with reporting_mistakes():
    models = [
        LinearClassifier(C=2, **fit).fit(forms[is_sparse](np.float32(X)), y)
        for X, y, is_sparse, fit in json.load(sys.stdin)
    ]
print(json.dumps([[m.objective_, m.gap_] for m in models]))
"""


@pytest.mark.slow
def test_fits_are_right_without_wide_vectors(tmp_path):
    jobs = []
    for shape, is_sparse, fit in FITS:
        X, y = blobs(*shape)
        jobs.append((X.astype(np.float32).tolist(), y.tolist(), is_sparse, fit))
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        input=json.dumps(jobs),
        env=os.environ | generic | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stderr.count("compiling") == len(result.stderr.splitlines()) == 1
    for (X, y, _, fit), (objective, gap) in zip(jobs, json.loads(result.stdout), strict=True):
        X, y, model = np.array(X), np.array(y), LinearClassifier(C=2, **fit)
        if len(y) < 100:
            optimum = conic_optimum(model, X, y)
        else:
            optimum = model.set_params(solver="quasi_newton", tol=1e-7).fit(X, y).objective_
        assert gap <= 1e-4
        assert objective == pytest.approx(optimum, rel=gap + 1e-6)
