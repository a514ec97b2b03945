"""Made-up rows of the old classes, drawn from their weights, in the place of the old rows.

Without any, nothing would tell a new class what is not its own, and it would take its neighbours'
rows. They need only lie about where the old rows did: the old model says what they are to score.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Array, Floats, Integers, Matrix, dense

_REAL_SHARE = 0.3  # Of a sparse row's squared length. It brings the words that all classes use.
_PRIOR_ROWS = 5  # What the weights say of a class's mean counts as so many of its rows.
_ROWS_FOR_SPREAD = 10
_LEAST_BETWEEN = 0.5  # The classes' means vary at least so much, as a share of rows within one.


class FeatureKinds(NamedTuple):
    is_dense: Array  # A measurement, and no count or indicator.
    is_centred: Array  # Its mean over the old rows was zero.


def draw(
    weights: Matrix,
    classes: Integers,
    rows: Matrix,
    labels: Integers,
    kinds: FeatureKinds,
    rng: np.random.Generator,
) -> Matrix:
    """A row for each of the sorted ``classes``, in the form of the new ``rows``.

    Dense ``weights`` must be centred, and give logits. ``labels`` has a class for each new row.
    """
    counted, measured = np.flatnonzero(~kinds.is_dense), np.flatnonzero(kinds.is_dense)
    blocks = []
    if len(counted):
        real = sparse.csr_matrix(rows[:, counted] if len(measured) else rows)
        own = weights[counted] if len(measured) else weights
        blocks.append(_sparse_rows(own, classes, real, rng))
    if len(measured):
        real, is_centred = dense(rows[:, measured]), kinds.is_centred[measured]
        blocks.append(_dense_rows(dense(weights[measured]), classes, real, labels, is_centred, rng))
    found = blocks[0]
    if blocks[1:]:
        found = sparse.hstack(blocks, "csr")[:, np.r_[counted, measured].argsort()]
    return (sparse.csr_matrix(found) if sparse.issparse(rows) else dense(found)).astype(rows.dtype)


def _sparse_rows(
    weights: Matrix, classes: Integers, real: Matrix, rng: np.random.Generator
) -> Matrix:
    """A class's weights above zero are a sum of its rows, so features are drawn in proportion."""
    lengths = np.diff(real.indptr)
    if not lengths.any():
        return sparse.csr_matrix((len(classes), real.shape[1]))
    models = rng.choice(np.flatnonzero(lengths), len(classes))  # For the size of each.
    starts = np.append(0, lengths[models].cumsum())
    draws, features = rng.random(starts[-1]), np.zeros(starts[-1], np.int32)
    by_class, is_drawn = _positive_by_class(weights), np.zeros(starts[-1], bool)
    ends = starts[classes.searchsorted(np.arange(weights.shape[1] + 1))]
    for number in np.unique(classes).tolist():
        own, span = slice(*by_class.indptr[number : number + 2]), slice(*ends[number : number + 2])
        if len(totals := by_class.data[own].cumsum(dtype=np.float64)):
            features[span] = by_class.indices[own][totals.searchsorted(draws[span] * totals[-1])]
            is_drawn[span] = True
    found = sparse.csr_matrix((is_drawn, features, starts), (len(classes), real.shape[1]))
    found.sum_duplicates()
    found = found.multiply(_typical_values(real)).tocsr()
    sizes = lengths_of(real)[models] / np.maximum(lengths_of(found), 1e-300)
    found = sparse.diags(np.sqrt(1 - _REAL_SHARE) * sizes) @ found
    return found + np.sqrt(_REAL_SHARE) * real[rng.integers(real.shape[0], size=len(classes))]


def _positive_by_class(weights: Matrix) -> Matrix:
    return sparse.csc_matrix(weights.maximum(0) if sparse.issparse(weights) else weights.clip(0))


def _typical_values(rows: Matrix) -> Floats:
    """Each feature's mean where it occurs. One that does not is taken to be like the rarest."""
    counts, values = np.bincount(rows.indices, minlength=rows.shape[1]), np.abs(rows.data)
    own = counts[rows.indices]
    usual = np.median(values[own <= own.min() + 1])
    return (np.bincount(rows.indices, values, rows.shape[1]) + usual) / (counts + 1)


def lengths_of(rows: Matrix) -> Floats:
    return np.sqrt(np.ravel(rows.multiply(rows).sum(axis=1, dtype=np.float64)))


def _dense_rows(
    weights: Floats,
    classes: Integers,
    real: Floats,
    labels: Integers,
    is_centred: Array,
    rng: np.random.Generator,
) -> Floats:
    """Gaussian classes of one covariance have the means covariance x weights, as in LDA."""
    (n_rows, width), n_old = real.shape, weights.shape[1]
    real = real - (centre := np.where(is_centred, 0.0, real.mean(axis=0)))
    counts = np.bincount(labels, minlength=n_old)
    sums = sparse.csr_matrix((np.ones(n_rows), (labels, np.arange(n_rows))), (len(counts), n_rows))
    sums = sums @ real
    residuals = real - sums[labels] / counts[labels, None]
    freedom, total = n_rows - np.count_nonzero(counts), np.mean(real**2, axis=0)
    # Few rows show few directions, so independent noise takes over where they are few.
    noise = _PRIOR_ROWS / (freedom + _PRIOR_ROWS) * np.where(is_centred, total.mean(), total) / 2
    residuals *= np.sqrt(n_rows / (freedom + _PRIOR_ROWS))
    within = (residuals**2).sum() / n_rows + noise.sum()
    means = (residuals @ weights).T @ residuals / n_rows + weights.T * noise
    means -= means.mean(axis=0)
    between = max(total.sum() - within, _LEAST_BETWEEN * within)
    means *= min(1.0, np.sqrt(between / max((means**2).sum() / n_old, 1e-300)))
    means = (sums[:n_old] + _PRIOR_ROWS * means) / (counts[:n_old, None] + _PRIOR_ROWS)
    # A class with enough new rows keeps its own spread.
    order, firsts = labels.argsort(kind="stable"), counts.cumsum() - counts
    has_own = counts[classes] >= _ROWS_FOR_SPREAD
    picks = rng.integers(np.where(has_own, counts[classes], n_rows)) + has_own * firsts[classes]
    spread = residuals[order[picks]] + rng.normal(size=(len(classes), width)) * np.sqrt(noise)
    return centre + means[classes] + spread
