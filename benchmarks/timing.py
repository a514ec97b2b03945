"""The time and the memory of a fit."""

import resource
import sys
import time
import warnings

from sklearn.base import clone
from threadpoolctl import threadpool_limits

_REPEAT_WITHIN = 1.0  # Seconds. A short fit is noisy, and its first run may compile.


def timed_fit(model, data, repeats: int = 3) -> float:
    """The least CPU time of up to ``repeats`` fits."""
    times: list[float] = []
    with threadpool_limits(1):
        while len(times) < repeats and sum(times) < _REPEAT_WITHIN:
            began = time.process_time()
            model.fit(*data)
            times.append(time.process_time() - began)
    return min(times)


def warm_up(model, data) -> None:
    """Compile what ``model`` needs for this kind of data, with two iterations of each solver."""

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for solver in ("dual", "auto"):
            clone(model).set_params(C=1, radius=None, max_iter=2, solver=solver).fit(*data)


def peak_megabytes() -> float:
    """Of this whole process, so far."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6
