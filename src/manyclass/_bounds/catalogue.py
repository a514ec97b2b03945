"""Every gap in closed form. A new one is a function and a line here; tables and plots read this."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from manyclass._bounds import covering, earlier, gaussian
from manyclass._bounds.ball import Ball, family
from manyclass._bounds.losses import AnyLoss
from manyclass._bounds.machines import machine_gap
from manyclass._bounds.risk import Gap
from manyclass._bounds.sample import Sample
from manyclass._core import checks
from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError

GAPS: tuple[Gap, ...] = (
    gaussian.split_gaussian_gap,
    gaussian.tight_gaussian_gap,
    gaussian.gaussian_gap,
    gaussian.block_gaussian_gap,
    gaussian.schatten_gaussian_gap,
    partial(machine_gap, approach="gaussian"),
    earlier.vector_contraction_gap,
    earlier.quadratic_gap,
    covering.chaining_gap,
    covering.covering_gap,
    covering.norm_covering_gap,
    partial(machine_gap, approach="covering"),
)
AXES = ("classes", "rows", "p")


def gap_curves(
    sample: Sample, loss: AnyLoss, ball: Ball, against: str, values: Iterable[float]
) -> dict[str, Floats]:
    """Each gap in closed form, by name, as ``"classes"``, ``"rows"`` or ``"p"`` takes ``values``.

    The radius and the rows' lengths stay as they are. A gap is NaN where it does not apply, and
    left out if it applies nowhere.
    """
    checks.one_of("against", against, AXES)
    if against != "rows" and family(ball) == "custom":
        raise InputError(f"A norm of your own cannot be followed over {against!r}. Use 'rows'.")

    def setting(value: float) -> tuple[Sample, AnyLoss, Ball]:
        if against == "classes":
            return replace(sample, n_classes=checks.whole("n_classes", value, 2)), loss, ball
        if against == "rows":
            return sample._with_rows(value), loss, ball
        return sample, loss, replace(ball, p=value)

    settings, curves = list(map(setting, values)), {}
    for gap in GAPS:
        bounds = [gap(*arguments) for arguments in settings]
        if any(bound.applies for bound in bounds):
            curves[bounds[0].name] = np.array([b.value if b.applies else np.nan for b in bounds])
    return curves
