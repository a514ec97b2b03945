"""The margin certificate of a kernel model, which is linear in the kernel's own space."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.margin import Measured, margin_certificate
from manyclass._core.errors import InputError
from manyclass._estimators.certification.cases import Case
from manyclass._estimators.certification.linear_form import count_fixed
from manyclass._estimators.steps import steps_of

_BLOCK = 256
_OWN_KERNEL = "The kernel and its parameters were not chosen on these rows."


def kernel_margin_certificate(case: Case, top_k: int, delta: float) -> Certificate:
    """Landmarks need no paying for: whichever they are, the model lies in that one space."""
    front, model = steps_of(case.model)
    is_tuned = model.gamma is None and model.gamma_ is not None
    if count_fixed(front) < len(front) or is_tuned or model.kernel == "precomputed":
        raise InputError(
            "A margin bound needs a kernel that was fixed before the rows were seen: a given "
            "gamma, no fitted scaling, and no precomputed matrix. Use the method 'holdout', "
            "'transfer' or 'pick_to_learn'."
        )
    kernel, landmarks, dual = model._kernel, model.landmarks_, model._weights.astype(np.float64)
    values, square, top = kernel.against(landmarks), 0.0, 0.0
    for start in range(0, len(dual), _BLOCK):
        gram = values(landmarks[start : start + _BLOCK])
        square += float(np.sum(dual[start : start + _BLOCK] * (gram @ dual)))
        top = max(top, float(np.abs(gram).max()))
    # The coefficients can be large and cancel, so their products get an allowance for rounding.
    square += 8 * np.finfo(float).eps * top * float(np.sum(np.abs(dual).sum(axis=0) ** 2))

    def blocks() -> Iterator[Measured]:
        for start in range(0, len(case), _BLOCK):
            rows, codes = case.features[start : start + _BLOCK], case.codes[start : start + _BLOCK]
            squares = kernel.against(rows)(rows).diagonal() + 1
            yield Measured(values(rows) @ dual + model.intercept_, codes, squares)

    norm = max(square + float(np.sum(model.intercept_**2)), 0.0) ** 0.5
    certificate = margin_certificate(blocks(), norm, top_k, delta)
    return replace(certificate, assumptions=(*certificate.assumptions, _OWN_KERNEL))
