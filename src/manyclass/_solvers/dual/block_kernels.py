"""The passes over the weights that a block norm's proximal step makes."""

from typing import Any, NamedTuple

from manyclass._core.arrays import Floats
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import item, lane_sum, lanes, load, load_as, splat, store, store_as

_ROWS_PER_SUM = 256  # Sums move to float64 this often.


class Terms(NamedTuple):
    pulls: Floats
    brakes: Floats  # These two are padded with ones, like a row of weights.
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
    """One vector of pull * centre + V, and its pull."""
    at, pull = k * working.shape[1] + j, load(old.brakes, j) * item(old.pulls, k)
    active = load(old.brakes, j) * old.shared
    total = load(working, at) * (pull + active)
    total += (load(old.ridges, j) - active) * load(weights, at)
    if len(old.members):
        total += load(old.members, j) * item(old.shifts, k)
    return total, pull


@helper
def _shift(working: Floats, weights: Floats, old: Terms, ridges: Floats, k: int) -> Any:
    """The shift that makes feature k's weights sum to zero at these ridges."""
    totals = gains = splat(working, 0.0)
    for j in range(0, len(old.members), lanes(working)):
        total, pull = _total(working, weights, old, k, j)
        gain = load(old.members, j) / (pull + load(ridges, j))
        totals += total * gain
        gains += gain
    return lane_sum(totals) / lane_sum(gains) if len(old.members) else 0.0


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
        new_gain = 1.0 / (item(new.pulls, k) + new.shared)
        new.shifts[k] = _shift(working, weights, old, new.ridges, k)
        for j in range(0, width, lanes(working)):
            at = k * width + j
            total, pull = _total(working, weights, old, k, j)
            if len(new.members):
                total = total - load(new.members, j) * item(new.shifts, k)
            w = total / (pull + load(new.ridges, j))
            offset = w - load(centre, at)
            residual = offset * pull
            strides += offset * residual
            class_gain = 1.0 / load(new.brakes, j)
            leap = (w - load(weights, at)) * item(momenta, k) * class_gain
            store(weights, at, w)
            store(centre, at, w + leap)
            store(working, at, w + (leap * item(new.pulls, k) + residual * class_gain) * new_gain)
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
    """With w the weights at ``ridges`` and g = 1 / (pull + ridge), sum w w times 1, g, g * pull."""
    width = working.shape[1]
    for k in range(*span):
        shift = _shift(working, weights, old, ridges, k)
        for j in range(0, width, lanes(working)):
            total, pull = _total(working, weights, old, k, j)
            if len(old.members):
                total = total - load(old.members, j) * shift
            gain = 1.0 / (pull + load(ridges, j))
            square = (total * gain) * (total * gain)
            _accumulate(partial, j, square, square * gain, square * gain * pull)
        _flush(partial, sums, k, span[1])
    return 0.0


@kernel
def adopt_slope(
    working: Floats,
    centre: Floats,
    weights: Floats,
    terms: Terms,
    slope: Floats,
    span: tuple[int, int],
) -> None:
    """Set the working weights for V = -``slope``, which is padded and in float64."""
    width, step = slope.shape[1], lanes(slope)
    for k in range(*span):
        for j in range(0, width, step):
            at, brakes = k * working.shape[1] + j, load_as(slope, terms.brakes, j)
            pull, active = brakes * item(terms.pulls, k), brakes * terms.shared
            held = load_as(slope, terms.ridges, j) - active
            total = pull * load_as(slope, centre, at) - load(slope, k * width + j)
            total = total - held * load_as(slope, weights, at)
            if len(terms.members):
                total = total - load_as(slope, terms.members, j) * item(terms.shifts, k)
            store_as(working, at, total / (pull + active))
