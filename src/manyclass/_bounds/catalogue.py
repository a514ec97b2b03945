"""Every gap in closed form. A new one is a function and a line here; tables and plots read this."""

from functools import partial

from manyclass._bounds import covering, earlier, gaussian
from manyclass._bounds.machines import machine_gap
from manyclass._bounds.risk import Gap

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
