"""Where a column's ordinary values end. Beyond lie typos, and codes such as -999.

Distance alone proves nothing, since honest columns have heavy tails. A fence stands in a gap that
is far wider than the tail before it explains.
"""

import numpy as np
from scipy import special

from manyclass._core.arrays import Array, Floats, Integers

TAIL = 12  # So many values before a gap show how heavy the tail is.
_MOST_SHARE, _FEW = 0.05, 3  # How many cells may lie beyond a gap, unless they hold a code.
# Gaps are ratios of distances from the median.
_GAP, _GAP_IF_MOSTLY_CONSTANT, _GAP_BEFORE_A_CODE = 20.0, 100.0, 4.0
_ABSURD_GAP, _ABSURD_GAP_BEFORE_A_CODE = 1e4, 50.0
_SURPRISE = 16.0  # A Pareto tail of any weight leaves such a gap in one column of 25,000.
_CODES = 10.0 ** np.arange(2, 16) - 1
_CHANCE = 1e-3


def find_fences(values: Floats, labels: Integers, shares: Floats, stride: int = 1) -> Floats:
    """The low and the high fence of each column, from one row in ``stride``. NaN is missing.

    ``shares`` are the classes'. Far values that go with one class are its mark, and get no fence.
    """
    with np.errstate(all="ignore"):
        fences, is_absurd = _at_gaps(values, stride)
        is_out = are_outside(values, fences)
        for place in np.flatnonzero(np.isin(abs(values), _CODES).any(axis=0)):
            if found := _before_codes(values[~is_out[:, place], place]):
                low, high, is_absurd[place] = found
                fences[:, place] = max(low, fences[0, place]), min(high, fences[1, place])
    is_out = are_outside(values, fences)
    for place in np.flatnonzero(is_out.any(axis=0) & ~is_absurd):
        if _mark_a_class(labels[is_out[:, place]], shares):
            fences[:, place] = -np.inf, np.inf
    return fences


def are_outside(values: Floats, fences: Floats) -> Array:
    return (values < fences[0]) | (values > fences[1])


def _at_gaps(values: Floats, stride: int) -> tuple[Floats, Array]:
    """The fences, and which have cells beyond them that no class could excuse."""
    places, counts = np.arange(values.shape[1]), (~np.isnan(values)).sum(axis=0)
    medians = np.sort(values, axis=0)[counts // 2, places]
    distances = np.fmax(abs(values - medians), 0)
    is_mostly_constant = 2 * np.count_nonzero(distances, axis=0) < counts
    least_gap = np.log(np.where(is_mostly_constant, _GAP_IF_MOSTLY_CONSTANT, _GAP))
    most_cut = np.maximum(_MOST_SHARE * counts, _FEW).astype(int)
    n_cuts = int(most_cut.max()) + 1
    logs = np.full((n_cuts + TAIL, len(places)), -np.inf)
    logs[: len(values)] = np.log(np.sort(distances, axis=0)[::-1][: len(logs)])
    # Row k speaks of cutting off the k farthest. Hill's estimate of the tail's weight is infinite
    # or NaN where too few values are left.
    weights = sum(logs[k : k + n_cuts] for k in range(TAIL)) / TAIL - logs[TAIL:]
    gaps = -np.diff(logs[:n_cuts], axis=0, prepend=np.inf)
    cuts = np.arange(n_cuts)[:, None]
    is_gap = (gaps >= least_gap) & (cuts * gaps >= _SURPRISE * weights) & (cuts <= most_cut)
    cut = np.where(is_gap & np.isfinite(weights), cuts, 0).max(axis=0)
    edge, gap, weight = logs[cut, places], gaps[cut, places], weights[cut, places]
    room = np.minimum(np.maximum(least_gap, (_SURPRISE + np.log(stride)) * weight), gap / 2)
    reach = np.where(np.isfinite(weight), np.exp(edge + room), np.inf)
    medians = np.nan_to_num(medians)
    return np.array([medians - reach, medians + reach]), (cut > 0) & (gap >= np.log(_ABSURD_GAP))


def _before_codes(values: Floats) -> tuple[float, float, bool] | None:
    """For nines at an end of one column, in any number: two fences, and if they are absurd."""
    values = values[~np.isnan(values)]
    ends = (
        [end for end in (values.min(), values.max()) if abs(end) in _CODES] if len(values) else []
    )
    if not ends or not len(rest := values[~np.isin(values, ends)]):
        return None
    distances = abs(rest - (median := np.median(rest)))
    if np.count_nonzero(distances) < TAIL:
        return None
    edge = distances.max()
    if not (codes := [end for end in ends if abs(end - median) >= _GAP_BEFORE_A_CODE * edge]):
        return None
    nearest = min(abs(code - median) for code in codes)
    reach = max(np.sqrt(edge * nearest), 0.9 * _GAP_BEFORE_A_CODE * edge)
    if len(codes) < len(ends):  # The other end is an ordinary value.
        reach = max(reach, min(abs(end - median) for end in ends))
    is_absurd = min(codes) < 0 or nearest >= _ABSURD_GAP_BEFORE_A_CODE * edge
    return median - reach, median + reach, bool(is_absurd)


def _mark_a_class(labels: Integers, shares: Floats) -> bool:
    """Whether some class has more of these rows than chance would give it."""
    classes, counts = np.unique(labels, return_counts=True)
    probabilities = special.bdtrc(counts - 1, len(labels), shares[classes])
    return bool(((probabilities * len(shares) < _CHANCE) & (counts > 1)).any())
