"""Comparison inequalities. docs/theory/excess-error.md proves each, or shows that there is none."""

from typing import NamedTuple

from manyclass._bounds.losses import AnyLoss, Loss, LossConstants, implementation, sums_to_zero
from manyclass._bounds.multi_label import MultiLabelLoss
from manyclass._bounds.result import DERIVED, Bound, found, refused
from manyclass._core import checks
from manyclass._core.errors import InputError
from manyclass._losses import SPARSE_HINGE
from manyclass._losses.sparse_hinge import SparseHinge

_NO_CERTIFICATE = (
    "The excess risk is over the least risk of all functions. Neither a duality gap nor a "
    "generalisation bound limits it, so this is no certificate."
)
_UNWEIGHTED = "No class or label has a weight of its own in the loss."
_CENTRED = "The scores sum to zero, both the model's and those that give the least risk."
_ON_A_BASE = ("crammer_singer", "weston_watkins", "lee_lin_wahba", "scatter")


class _Comparison(NamedTuple):
    """Excess error <= (factor * excess risk) ** power."""

    factor: float
    power: float = 0.5


_LINEAR, _PINSKER = _Comparison(1, 1), _Comparison(2)
_SPARSE = _Comparison(4 / (1 - SparseHinge().threshold) ** 2)


def excess_error_bound(loss: AnyLoss, excess_risk: float, n_classes: int) -> Bound:
    """How far the error can be above the Bayes error, for any distribution.

    This compares losses, and certifies no model: nothing measures a model's excess risk. It does
    not apply to a loss that is not Fisher consistent, and then says so.

    Parameters
    ----------
    loss : Loss or MultiLabelLoss
        With several labels, an error is a row that has labels, and whose first tag is wrong.
    excess_risk : float
        The expected loss, less the least that any function at all can have.
        Under "lee_lin_wahba" and "scatter", only functions whose scores sum to zero count.
    n_classes : int
        At least 2. With several labels a row, the number of labels that there are.

    Examples
    --------
    >>> excess_error_bound(Loss("logistic"), 0.02, 26).value
    0.2
    """
    excess_risk = checks.number("excess_risk", excess_risk)
    n_classes = checks.whole("n_classes", n_classes, 2)
    if not isinstance(loss, Loss | MultiLabelLoss | LossConstants):
        raise InputError(f"loss must be a Loss or a MultiLabelLoss, not {loss!r}.")
    heading = Bound("comparison inequality", DERIVED, "excess error", loss=str(loss))
    if isinstance(loss, MultiLabelLoss):
        comparison = _of_several_labels(loss, n_classes)
    elif isinstance(loss, Loss) and loss.name in ("logistic", SPARSE_HINGE, "top_k", *_ON_A_BASE):
        implementation(loss, n_classes)  # It checks k.
        comparison = _of_one_label(loss.name, loss.base, n_classes)
    else:
        return refused(heading, "none is known for this loss.")
    if comparison is None:
        reason = f"the {loss} loss is not Fisher consistent with {n_classes:,} classes."
        return refused(heading, reason)
    factor, power = comparison
    terms = {"excess risk": (factor * excess_risk) ** power}
    notes = [_NO_CERTIFICATE, _UNWEIGHTED] + [_CENTRED] * sums_to_zero(loss)
    return found(heading, terms, notes, factor=factor, power=power)


def _of_one_label(name: str, base: str, c: int) -> _Comparison | None:
    if name in ("logistic", SPARSE_HINGE):
        return _PINSKER if name == "logistic" else _SPARSE
    if c == 2:  # The others are then all one function of the margin.
        name, base = "weston_watkins", "hinge" if name == "top_k" else base
    match name, base:
        case "crammer_singer" | "weston_watkins" | "lee_lin_wahba", "ramp":
            return _LINEAR
        case "weston_watkins", "hinge":
            return _LINEAR if c == 2 else None
        case "weston_watkins", _:
            return _Comparison((c + 2) / {"squared_hinge": 4, "logistic": 2}[base])
        case "lee_lin_wahba", _:
            return {"hinge": _LINEAR, "squared_hinge": _PINSKER, "logistic": _Comparison(4)}[base]
    return None


def _of_several_labels(loss: MultiLabelLoss, c: int) -> _Comparison | None:
    ranks_by_marginals = c == 2 or loss.max_labels == 1
    match loss.name, loss.base:
        case "logistic", _:
            return _Comparison(1)
        case "sparse_hinge", _:
            return _SPARSE
        case "one_vs_rest", "logistic" | "squared_hinge":
            return _Comparison(c if loss.base == "logistic" else c / 2)
        case "softmax", _ if ranks_by_marginals:
            return _PINSKER
        case "ranking", _ if ranks_by_marginals:
            summed = _of_one_label("weston_watkins", loss.base, c)
            return summed and summed._replace(factor=summed.factor * (c - 1))
    return None
