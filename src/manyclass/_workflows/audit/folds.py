"""What models that did not see a row say of it. Only a few numbers are kept for each row."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._prediction import ranking
from manyclass._prediction.targets import Targets
from manyclass._runtime.head import Head
from manyclass._training.data import as_data
from manyclass._training.fit import fit
from manyclass._training.options import FitOptions

_log = logging.getLogger("manyclass.audit")

N_FOLDS = 5
NO_FOLD = -1
_DEPTH = 20
_DENSE_TOL, _SPARSE_TOL = 0.03, 0.1  # Ranks settle long before the gap closes.
_LEAST_CHANCE = 1e-30


class Guesses(NamedTuple):
    """A row in no fold has its own labels' chances at 1, and no others."""

    best: Integers  # Rows x a few classes, best first.
    chances: Floats  # Of those.
    own: Floats  # The chance of each label that was given, beside the targets' codes.


def folds_of(
    targets: Targets, is_multi_label: bool, groups: Integers | None, rng: np.random.Generator
) -> Integers:
    """Each class is spread evenly. One with a single row or group stays in every fit."""
    units = np.arange(len(targets)) if groups is None else groups
    firsts = np.unique(units, return_index=True)[1]
    order = np.lexsort((rng.random(len(firsts)), targets.firsts[firsts]))
    folds = (order.argsort() % N_FOLDS)[units]
    is_in = np.zeros((len(targets.classes), N_FOLDS), bool)
    is_in[targets.codes, folds[targets.rows]] = True
    if not is_multi_label:
        is_alone = (is_in.sum(axis=1) == 1)[targets.codes]
        folds[np.isin(units, units[is_alone])] = NO_FOLD
    return folds


class OutOfFold:
    """The first fit is tuned, and all later ones take its C and its link to probabilities."""

    def __init__(
        self, features: Matrix, targets: Targets, groups: Integers | None, options: FitOptions
    ) -> None:
        self._features, self._targets, self._groups = features, targets, groups
        self._options, self.threshold, self.has_sparse_weights = options, 0.5, False
        self._tuned: Head | None = None

    def guesses(self, folds: Integers, row_weights: Floats | None = None) -> Guesses:
        targets = self._targets
        depth = min(max(_DEPTH, 2 * int(np.quantile(targets.n_seen, 0.99))), len(targets.classes))
        best, own = np.full((len(targets), depth), ranking.UNKNOWN), np.ones(len(targets.codes))
        chances = np.zeros(best.shape, np.float32)
        for fold in np.unique(folds[folds != NO_FOLD]).tolist():
            _log.info("fitting without fold %d of %d", fold + 1, N_FOLDS)
            head, rows = self._fitted(folds != fold, row_weights), np.flatnonzero(folds == fold)
            n_top = min(depth, head.calibration.n_top if head.calibration else depth)
            for block in head.top_blocks(self._features[rows], head.depth_for(n_top)):
                some, rows = rows[: len(block)], rows[len(block) :]
                top, given = ranking.top_k(block, n_top), targets[some]
                found = head.top_probabilities(block, top)
                best[some, : top.shape[1]], chances[some, : top.shape[1]] = head.classes[top], found
                places = (
                    np.arange(len(given.codes))
                    + (targets.starts[some] - given.starts[:-1])[given.rows]
                )
                own[places] = _chances_of(given, head, block, top, found)
        return Guesses(best, chances, own.clip(_LEAST_CHANCE, 1))

    def _fitted(self, is_kept: Integers, row_weights: Floats | None) -> Head:
        options, targets, tuned = self._options, self._targets[is_kept], self._tuned
        labels: object = targets.codes
        if options.is_multi_label:
            labels = replace(targets, classes=np.arange(len(targets.classes)))
        data = as_data(
            self._features[is_kept],
            labels,
            options,
            sample_weight=None if row_weights is None else row_weights[is_kept],
            groups=None if self._groups is None else self._groups[is_kept],
        )
        head, info = fit(data, options)
        head = replace(head, spline=None)  # It would flatten the small chances that rank the rows.
        if tuned is None:
            self._tuned, self.threshold = head, head.threshold or self.threshold
            self.has_sparse_weights = is_sparse = head.weights.is_indexed
            loss, tol = ("sparse_hinge", _SPARSE_TOL) if is_sparse else ("logistic", _DENSE_TOL)
            self._options = replace(options, loss=loss, C=info.C, tol=tol)
        elif not options.is_multi_label:  # With several labels, each fit finds its own link.
            head = replace(head, temperature=tuned.temperature, calibration=tuned.calibration)
        return head


def _chances_of(
    given: Targets, head: Head, block: ranking.Block, top: Integers, chances: Floats
) -> Floats:
    """If only the best classes were scored, any other is taken to be like the last of them."""
    codes = head.classes.searchsorted(given.codes)
    if not (isinstance(block, ranking.Best) or head.weights.is_indexed):
        return head.precise_probabilities(block)[given.rows, codes]
    is_own = top[given.rows] == codes[:, None]
    return chances[given.rows, np.where(is_own.any(axis=1), is_own.argmax(axis=1), -1)]
