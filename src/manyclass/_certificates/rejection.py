"""A threshold on the top probability that turns away few of the inputs that belong to a class."""

import warnings

from manyclass._certificates.certificate import exact_percent
from manyclass._certificates.conformal.thresholds import TooFewRowsWarning
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.order_statistics import (
    just_below,
    lower_tolerance_limit,
    rows_for_tolerance,
)
from manyclass._certificates.request import Request
from manyclass._core import checks
from manyclass._prediction.ranking import UNKNOWN


def rejection_threshold(evidence: Evidence, share: float, delta: float) -> tuple[float, str]:
    """Inputs whose top probability is above it are answered. Also gives the promise, in words."""
    share, delta = checks.share("reject", share), Request.of(delta=delta).delta
    in_scope = evidence.confidences[evidence.codes != UNKNOWN]
    if len(in_scope) < (needed := rows_for_tolerance(share, delta)):
        promise = (
            f"rejects no input: a limit of {exact_percent(share)} needs {needed:,} held-out rows "
            f"of its classes, and there are {len(in_scope):,}"
        )
        message = f"The model {promise}. Add rows, or allow more rejections."
        warnings.warn(message, TooFewRowsWarning, stacklevel=3)
        return 0.0, promise
    limit = max(lower_tolerance_limit(in_scope, share, delta), 0)
    where = "on a random row of a new group, " if evidence.unit == "group" else ""
    return just_below(limit), (
        f"{where}rejects at most {exact_percent(share)} of the inputs that belong to one of its "
        f"classes, with {exact_percent(delta, of_rest=True)} confidence"
    )
