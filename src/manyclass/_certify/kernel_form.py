"""A kernel model is linear in the kernel's own space: its norm there, and its margin certificate.

Exact and Nystroem models alike are sums over landmarks. Whichever those are, the model lies in
that one space, so their choice needs no paying for.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from manyclass._certificates.certificate import Certificate
from manyclass._certify.margin import ScoredRows, margin_certificate
from manyclass._certify.sources import InMemory
from manyclass._core.arrays import Floats, Matrix
from manyclass._core.errors import InputError
from manyclass._features.kernels import AUTO_KERNEL
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.head import Head

_BLOCK = 256
_EPSILON = float(np.finfo(np.float64).eps)
_KERNEL_PARAMETERS = ("kernel", "gamma", "degree", "coef0")
_OWN_KERNEL = "The kernel and its parameters were not chosen on these rows."


def kernel_margin_certificate(source: InMemory, top_k: int, delta: float) -> Certificate:
    model = source.model
    assert model.fitted
    head = model.fitted.head
    assert head.kernel_map
    kernel = head.kernel_map.kernel
    is_fixed = model.has_fixed_features() and not has_fitted_kernel(model.fitted)
    if not is_fixed or kernel.function == "precomputed":
        raise InputError(
            "A margin bound needs a kernel that was fixed before the rows were seen: a given "
            "kernel and gamma, no fitted scaling, and no precomputed matrix. Use the method "
            "'holdout', 'transfer' or 'pick_to_learn'."
        )
    model.require_plain_scores(_KERNEL_PARAMETERS)
    values, dual = head.kernel_map.values(), head.weights.dense().astype(np.float64)

    def blocks() -> Iterator[ScoredRows]:
        for start in range(0, len(source.rows), _BLOCK):
            rows, codes = (
                source.features[start : start + _BLOCK],
                source.codes[start : start + _BLOCK],
            )
            squares = kernel.against(rows)(rows).diagonal() + 1
            yield ScoredRows(values(rows) @ dual + head.intercept, codes, squares)

    norm = float(np.linalg.norm(kernel_class_lengths(head, source.features)))
    certificate = margin_certificate(blocks(), norm, top_k, delta)
    return replace(certificate, assumptions=(*certificate.assumptions, _OWN_KERNEL))


def has_fitted_kernel(fitted: Fitted) -> bool:
    """Whether the rows chose its width, or chose it over a linear model."""
    if (mapping := fitted.head.kernel_map) is None:
        return False
    given = fitted.info.parameters
    return given.get("kernel") == AUTO_KERNEL or bool(mapping.gamma and given["gamma"] is None)


def kernel_class_lengths(head: Head, features: Matrix) -> Floats:
    """With the intercept, and never too small. ``features`` serve a precomputed kernel only."""
    dual, scores, rounding = _on_landmarks(head, features)
    squares = np.einsum("mj,mj->j", dual, scores) + head.intercept**2 + rounding
    return np.sqrt(squares.clip(min=0))


def kernel_singular_values(head: Head, features: Matrix) -> Floats:
    """As :func:`kernel_class_lengths`."""
    dual, scores, rounding = _on_landmarks(head, features)
    products = dual.T @ scores + np.outer(head.intercept, head.intercept)
    return np.sqrt((linalg.eigvalsh(products) + rounding.sum()).clip(min=0))


def _on_landmarks(head: Head, features: Matrix) -> tuple[Floats, Floats, Floats]:
    """The coefficients, the landmarks' scores, and each class's allowance for rounding.

    The allowance is needed since the coefficients can be large and cancel.
    """
    assert head.kernel_map
    kernel, landmarks = head.kernel_map.kernel, head.kernel_map.landmarks
    dual = head.weights.dense().astype(np.float64)
    rows = features[landmarks] if kernel.function == "precomputed" else landmarks
    values, scores, top = kernel.against(landmarks), np.empty_like(dual), 0.0
    for start in range(0, len(dual), _BLOCK):
        gram = values(rows[start : start + _BLOCK])
        scores[start : start + _BLOCK], top = gram @ dual, max(top, float(np.abs(gram).max()))
    return dual, scores, 8 * _EPSILON * top * np.abs(dual).sum(axis=0) ** 2
