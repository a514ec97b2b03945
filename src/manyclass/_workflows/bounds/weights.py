"""The norm of a fitted classifier's weights, with the intercept as a constant feature's weight."""

import numpy as np

from manyclass._bounds.ball import Ball, family, norm_of
from manyclass._certify.kernel_form import kernel_class_lengths, kernel_singular_values
from manyclass._core.arrays import Matrix
from manyclass._core.errors import InputError
from manyclass._norms.block import class_lengths
from manyclass._norms.custom import CustomNorm
from manyclass._numerics.lp import lp_norm
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.head import Head


def has_intercept(fitted: Fitted) -> bool:
    return bool(fitted.info.parameters["fit_intercept"] or fitted.head.intercept.any())


def weights_norm(fitted: Fitted, features: Matrix, ball: Ball) -> float:
    """Measured anew in the ball's norm: a solver's radius holds only up to its tolerance."""
    if (head := fitted.head).kernel_map:
        return _kernel_norm(head, features, ball)
    if head.weights.has_column_map and family(ball) == "custom":
        raise InputError(
            "A norm of your own acts on a weight for every feature, which max_features is there "
            "to avoid. Measure this model with norm='block' or norm='schatten'."
        )
    intercept = head.intercept.astype(np.float64)
    if head.weights.is_indexed and (ball.norm == "block" or (ball.norm, ball.p) == ("schatten", 2)):
        held = head.weights.sparse()
        squares = np.bincount(held.indices, held.data.astype(np.float64) ** 2, len(intercept))
        return lp_norm(np.sqrt(squares + intercept**2), ball.p)
    weights = head.weights.without_column_map.dense()
    lengths = np.hypot(class_lengths(weights), intercept)
    if ball.norm == "block":
        return lp_norm(lengths, ball.p)
    whole = np.vstack([weights, intercept][: 1 + has_intercept(fitted)], dtype=np.float64)
    size = float(norm_of(ball).value(whole))
    if family(ball) == "custom":
        if hasattr(ball.norm, "oracle"):
            CustomNorm(ball.norm, has_intercept=True).check((len(whole), len(intercept)))
        frobenius = lp_norm(lengths, 2)
        if ball.frobenius_ratio and frobenius > ball.frobenius_ratio * size * (1 + 1e-9):
            raise InputError(
                f"frobenius_ratio is too small: these weights have norm {size:.6g}, and Frobenius "
                f"norm {frobenius:.6g}. Give the greatest Frobenius norm in the unit ball."
            )
    return size


def _kernel_norm(head: Head, features: Matrix, ball: Ball) -> float:
    if family(ball) == "custom":
        raise InputError(
            "A norm of your own, or of the coefficients, acts on features that depend on the "
            "training rows. "
            "Measure a kernel model with norm='block' or norm='schatten'."
        )
    sizes = kernel_class_lengths if ball.norm == "block" else kernel_singular_values
    return lp_norm(sizes(head, features), ball.p)
