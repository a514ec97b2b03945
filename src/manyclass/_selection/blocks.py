"""Choose a weight for each block of features, such as a table's column, on held-out rows.

A linear model's scores are a sum over the blocks. Those of a useless block are noise on held-out
rows, so the best mixture of the blocks' scores gives it no share. Each block is scaled by its
share and the model is fitted again, for as long as that lowers the validation log loss by more
than so many free weights would by chance. The loss is the multinomial one, and the rows are a
bounded sample: which blocks matter depends little on either.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats
from manyclass._data.dataset import Dataset
from manyclass._features.table import scaled_columns
from manyclass._selection.base import FitContext
from manyclass._selection.mixture import Mixture
from manyclass._selection.trials import Sample, Size, Trial, best_trial

_log = logging.getLogger("manyclass.tuning")

_ROWS, _MOST_CLASSES = (4000, 20_000), 300
_MANY_FEATURES, _CLASSES_IF_WIDE = 2**16, 150  # Every fold holds several copies of dense weights.
_WORK = 2**27  # The multiply-adds of a pass over the sample.
_SCORED_ROWS, _SCORED_IF_CHEAP, _CHEAP_WORK = 600, 3000, 2**24
_MOST_ROUNDS = 5
_LEAST_GAIN = 0.01
# A weight of zero would make different rows look like copies to the certificates' guards.
LEAST_WEIGHT = 2.0**-10
_LEAST_IF_CLASSES_ARE_UNSEEN = 2.0**-3  # The block may mark a class that the sample lacks.


class BlockWeights(NamedTuple):
    weights: Floats  # The largest is 1.
    log_loss: float
    importances: Floats  # The rise in the validation log loss without each block's scores.
    n_scored: int

    def beats(self, other: "BlockWeights", n_chosen: int) -> bool:
        """By Akaike's criterion, for so many weights that were chosen on the scored rows."""
        least = max(_LEAST_GAIN * other.log_loss, n_chosen / self.n_scored)
        return other.log_loss - self.log_loss > least


def affordable_size(data: Dataset) -> Size:
    is_wide = data.layout.n_features > _MANY_FEATURES and data.n_classes > _MOST_CLASSES
    n_classes = _CLASSES_IF_WIDE if is_wide else _MOST_CLASSES
    per_row = data.layout.n_entries / data.rows.n_rows * min(data.n_classes, n_classes)
    n_rows = int(np.clip(_WORK / per_row, *_ROWS))
    is_cheap = per_row * min(n_rows, data.n_used) <= _CHEAP_WORK
    return Size(n_rows, n_classes, _SCORED_IF_CHEAP if is_cheap else _SCORED_ROWS)


def choose_weights(
    data: Dataset, spans: Sequence[slice], context: FitContext, size: Size, first: Floats | None
) -> BlockWeights | None:
    """None if no row can be spared. They stay at ``first``, or 1, unless others are clearly better.

    A generator in the same state scores the same rows, whatever the features are.
    """
    sample = Sample.of(data, context, size)
    if sample is None:
        return None
    least = LEAST_WEIGHT if sample.has_all_classes else _LEAST_IF_CLASSES_ARE_UNSEEN
    search = _Search.of(sample, spans, context)
    start = best = now = search.at(np.ones(len(spans)) if first is None else first)
    for _ in range(_MOST_ROUNDS):
        shares, gain = now.mixture.best()
        if context.is_late or gain < max(len(spans) / sample.n_scored, _LEAST_GAIN * now.loss) / 2:
            break
        weights = now.weights * shares
        now = search.at(_rounded(np.maximum(weights / weights.max(), least)))
        if not now.loss < best.loss:
            break
        best, is_settled = now, now.loss > (1 - _LEAST_GAIN / 2) * best.loss
        if is_settled:
            break
    found, plain = (each.summary(sample.n_scored) for each in (best, start))
    return found if found.beats(plain, len(spans)) else plain


class _Step(NamedTuple):
    weights: Floats
    trial: Trial
    mixture: Mixture

    @property
    def loss(self) -> float:
        return self.trial.found.log_loss

    def summary(self, n_scored: int) -> BlockWeights:
        return BlockWeights(self.weights, self.loss, self.mixture.importances(), n_scored)


@dataclass(frozen=True)
class _Search:
    sample: Sample
    widths: list[int]
    context: FitContext

    @classmethod
    def of(cls, sample: Sample, spans: Sequence[slice], context: FitContext) -> "_Search":
        """Without the sparse features that the sample lacks, which may be nearly all."""
        ends = np.array([0, *(span.stop for span in spans)])
        if sparse.issparse(sample.rows.matrix):
            used = np.unique(sample.rows.matrix.indices)
            sample, ends = sample.mapped(lambda matrix: matrix[:, used]), used.searchsorted(ends)
        return cls(sample, np.diff(ends).tolist(), context)

    def at(self, weights: Floats) -> _Step:
        factors = weights.astype(np.float32).repeat(self.widths)
        sample = self.sample.mapped(lambda matrix: scaled_columns(matrix, factors))
        trial = best_trial(sample, self.context)
        _log.info(
            "tuning: the columns' weights have validation log loss %.4f", trial.found.log_loss
        )
        return _Step(weights, trial, Mixture.of(sample, trial, self.widths))


def _rounded(weights: Floats) -> Floats:
    """To quarters of an octave, so that the order of a sum does not change them."""
    return 2 ** (np.round(4 * np.log2(weights)) / 4)
