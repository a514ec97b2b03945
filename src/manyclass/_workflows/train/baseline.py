"""Whether a model does better than always answering the commonest class."""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from manyclass._certificates.evidence import Evidence
from manyclass._core.arrays import Array, Matrix
from manyclass._core.wording import counted, quoted
from manyclass._prediction.ranking import UNKNOWN, top_k
from manyclass._prediction.targets import Targets
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.head import Head
from manyclass._training.inputs import class_factors

JUDGED_ROWS = 1024  # Of the training rows, where none is held out.

_CLEAR_GAIN = 0.2  # Of the baseline's errors. On few rows, no gain is beyond their noise.
_STANDARD_ERRORS = 2
_FEW_ROWS = 20
_DEEPEST = 10


def warn_unless_better(fitted: Fitted, counts: Array, seen: Evidence, *, is_held_out: bool) -> None:
    """Held-out rows have the last word, then tuning's validation rows, then the training rows.

    ``counts`` are each class's training rows, and ``seen`` is how the model did on some rows.
    """
    class_weight = fitted.info.parameters["class_weight"]
    verdicts = [each for each in fitted.info.shortfalls if not isinstance(each, ConvergenceWarning)]
    if verdicts and not is_held_out:
        warnings.warn(verdicts[0], stacklevel=3)
        return
    factors: Array = np.ones(len(counts))
    if class_weight is not None:  # The model was asked to count errors in this way.
        factors = class_factors(class_weight, fitted.head.classes, counts)
    commonest = int(np.lexsort((counts, np.round(counts * factors, 6)))[-1])
    weights = np.where(seen.codes == UNKNOWN, 1.0, factors[seen.codes])
    own, plain = weights * seen.misses, weights * (seen.codes != commonest)
    if _is_better(own, plain):
        return
    gain = (plain - own).sum()
    rows = counted(len(weights), "held-out row" if is_held_out else "training row")
    errors = [f"{each.sum() / weights.sum():.1%}" for each in (own, plain)]
    warnings.warn(
        f"The model is no better{', within chance,' * bool(gain > 0)} than always answering the "
        f"commonest class, {quoted(fitted.head.classes[commonest])}: its "
        f"{'weighted ' * (class_weight is not None)}error on "
        f"{rows} is {errors[0]}, against {errors[1]}. "
        f"{_advice(fitted, seen)}",
        stacklevel=3,
    )


def warn_unless_tags_are_better(head: Head, counts: Array, rows: Matrix, truth: Targets) -> None:
    """A row with n labels is judged by its best n, beside the n commonest labels."""
    k = min(max(int(truth.sizes.max()), 1), _DEEPEST, len(counts))
    best = np.concatenate([top_k(block, k) for block in head.top_blocks(rows, k)])
    commonest, is_judged = (
        np.argsort(-counts, kind="stable")[:k],
        np.arange(k) < truth.sizes[:, None],
    )
    numbers = np.arange(len(truth))[:, None]
    own, plain = ((~truth.has(numbers, each) & is_judged).sum(axis=1) for each in (best, commonest))
    if not _is_better(own, plain):
        warnings.warn(
            "The model is no better, within chance, than always answering the commonest labels: on "
            f"{counted(len(truth), 'row')}, {own.sum() / is_judged.sum():.1%} of its best labels "
            f"are wrong, against {plain.sum() / is_judged.sum():.1%}. Check that the label column "
            "is the right one (--label; label= in Python), and that the features bear on it.",
            stacklevel=3,
        )


def _is_better(own: Array, plain: Array) -> bool:
    """From each row's errors."""
    gain, noise = (plain - own).sum(), math.sqrt(((plain - own) ** 2).sum())
    return bool(not own.any() or gain > min(_STANDARD_ERRORS * noise, _CLEAR_GAIN * plain.sum()))


def _advice(fitted: Fitted, seen: Evidence) -> str:
    n_rows, n_unseen = len(seen.codes), int((seen.codes == UNKNOWN).sum())
    check = "that the label column is the right one (--label; label= in Python)"
    if 2 * n_unseen > n_rows:
        return (
            f"No training row has the label of {n_unseen:,} of them, as happens with ids and "
            f"prices. Check {check}, or merge rare labels."
        )
    if (info := fitted.info).was_interrupted or (info.gap or 0) > info.parameters["tol"]:
        return "The fit stopped early: let it finish."
    if n_rows < _FEW_ROWS:
        return f"So few rows prove little. Add rows, and check {check}."
    if not info.is_self_tuning and not info.path:
        return f"Leave out C and the radius, so that they are tuned, and check {check}."
    curved = "" if info.parameters.get("kernel") else " If they do, try --kernel auto."
    return f"Check {check}, and that the features bear on it.{curved}"
