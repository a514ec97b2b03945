"""The passes over the weights that a block norm's proximal step makes.

For d features and c padded classes, ``working``, ``centre`` and ``weights`` are (d, c), ``partial``
and ``sums`` (3, c), and rho, shifts and momenta (d,). ``span`` is a range of features.
"""

from typing import Any, NamedTuple

from manyclass._core.arrays import Floats
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import item, lane_sum, lanes, load, load_as, splat, store, store_as

_ROWS_PER_SUM = 256  # Sums move to float64 this often.


class Terms(NamedTuple):
    rhos: Floats
    dampings: Floats  # These two are padded with ones, like a row of weights.
    ridges: Floats
    shared: float
    shifts: Floats
    members: Floats  # 1 for each class in the sum that must be zero; empty if there is none.


@helper
def _accumulate(partial: Floats, j: int, first: Any, second: Any, third: Any) -> None:
    width = partial.shape[1]
    store(partial, j, load(partial, j) + first)
    store(partial, width + j, load(partial, width + j) + second)
    store(partial, 2 * width + j, load(partial, 2 * width + j) + third)


@helper
def _flush(partial: Floats, sums: Floats, k: int, stop: int) -> None:
    if (k + 1) % _ROWS_PER_SUM == 0 or k + 1 == stop:
        for which in range(partial.shape[0]):
            for j in range(partial.shape[1]):
                sums[which, j] += partial[which, j]
                partial[which, j] = 0


@helper
def _total(working: Floats, weights: Floats, old: Terms, k: int, j: int) -> tuple[Any, Any]:
    """One vector of rho * centre + V, and its proximal weight rho."""
    at, rho = k * working.shape[1] + j, load(old.dampings, j) * item(old.rhos, k)
    applied = load(old.dampings, j) * old.shared
    total = load(working, at) * (rho + applied)
    total += (load(old.ridges, j) - applied) * load(weights, at)
    if len(old.members):
        total += load(old.members, j) * item(old.shifts, k)
    return total, rho


@helper
def _shift(working: Floats, weights: Floats, old: Terms, ridges: Floats, k: int) -> Any:
    """The shift that makes feature k's weights sum to zero at these ridges."""
    totals = steps = splat(working, 0.0)
    for j in range(0, len(old.members), lanes(working)):
        total, rho = _total(working, weights, old, k, j)
        step = load(old.members, j) / (rho + load(ridges, j))
        totals += total * step
        steps += step
    return lane_sum(totals) / lane_sum(steps) if len(old.members) else 0.0


@kernel
def recentre(
    working: Floats,
    centre: Floats,
    weights: Floats,
    old: Terms,
    new: Terms,
    momenta: Floats,
    span: tuple[int, int],
    partial: Floats,
    sums: Floats,
) -> float:
    """The proximal step in one pass, as it is bound by memory. Returns the proximal term.

    It sums w w, r w and r r for each class, where r = V - shift - ridge * w.
    """
    width, strides = working.shape[1], splat(working, 0.0)
    for k in range(*span):
        new_step = 1.0 / (item(new.rhos, k) + new.shared)
        new.shifts[k] = _shift(working, weights, old, new.ridges, k)
        for j in range(0, width, lanes(working)):
            at = k * width + j
            total, rho = _total(working, weights, old, k, j)
            if len(new.members):
                total = total - load(new.members, j) * item(new.shifts, k)
            w = total / (rho + load(new.ridges, j))
            offset = w - load(centre, at)
            residual = offset * rho
            strides += offset * residual
            class_step = 1.0 / load(new.dampings, j)
            leap = (w - load(weights, at)) * item(momenta, k) * class_step
            store(weights, at, w)
            store(centre, at, w + leap)
            store(
                working,
                at,
                w + (leap * item(new.rhos, k) + residual * class_step) * new_step,
            )
            _accumulate(partial, j, w * w, residual * w, residual * residual)
        _flush(partial, sums, k, span[1])
    return lane_sum(strides) / 2


@kernel
def length_sums(
    working: Floats,
    weights: Floats,
    old: Terms,
    ridges: Floats,
    span: tuple[int, int],
    partial: Floats,
    sums: Floats,
) -> float:
    """With w the weights at ``ridges`` and g = 1 / (rho + ridge), sum w w times 1, g, g * rho."""
    width = working.shape[1]
    for k in range(*span):
        shift = _shift(working, weights, old, ridges, k)
        for j in range(0, width, lanes(working)):
            total, rho = _total(working, weights, old, k, j)
            if len(old.members):
                total = total - load(old.members, j) * shift
            step = 1.0 / (rho + load(ridges, j))
            square = (total * step) * (total * step)
            _accumulate(partial, j, square, square * step, square * step * rho)
        _flush(partial, sums, k, span[1])
    return 0.0


@kernel
def adopt_gradient(
    working: Floats,
    centre: Floats,
    weights: Floats,
    terms: Terms,
    gradient: Floats,
    first: int,
    span: tuple[int, int],
) -> None:
    """Set the working weights for V = -``gradient``, of some classes from ``first`` on."""
    width, step = gradient.shape[1], lanes(gradient)
    for k in range(*span):
        for j in range(first, first + width, step):
            at, dampings = k * working.shape[1] + j, load_as(gradient, terms.dampings, j)
            rho, applied = dampings * item(terms.rhos, k), dampings * terms.shared
            held = load_as(gradient, terms.ridges, j) - applied
            total = rho * load_as(gradient, centre, at) - load(gradient, k * width + j - first)
            total = total - held * load_as(gradient, weights, at)
            if len(terms.members):
                total = total - load_as(gradient, terms.members, j) * item(terms.shifts, k)
            store_as(working, at, total / (rho + applied))
