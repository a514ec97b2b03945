import numpy as np
import pytest
import referee
from contestants import fitted
from problems import Split
from referees import blobs, conic_optimum

from manyclass import LinearClassifier


def test_the_benchmarks_referee_brackets_the_conic_optimum():
    data = Split(*blobs(60))
    optimum = conic_optimum(LinearClassifier(C=2, fit_intercept=False), *data)
    good = fitted("logistic", data, 2, 1e-10).coef_.T
    assert referee.lower_bound(data, good, 2) == pytest.approx(optimum, rel=1e-7)
    for poor in (np.zeros_like(good), 1.1 * good):
        assert referee.lower_bound(data, poor, 2) < optimum < referee.objective(data, poor, 2)
