"""``kernel="auto"``: the better on validation rows of a linear model and the RBF kernel.

The kernel's landmarks grow until that stops paying. A row matters to the fit as far as the
model doubts its label, so such rows are the likeliest to become the next landmarks, and the trial
fits leave out most of the others. Only the last fit, on all rows, gives the model and its gap.
"""

import copy
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows, compact
from manyclass._features.kernel_features import KernelFeatures
from manyclass._features.kernels import Kernel
from manyclass._numerics.threads import blas_threads
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.head import Head
from manyclass._selection.aims import AIMS
from manyclass._selection.bandwidth import nearest_squared_distance, plain_gamma
from manyclass._selection.base import FitContext
from manyclass._selection.splits import HeldOut, Validation
from manyclass._training import kernel as kernels
from manyclass._training.options import FitOptions, kept_parameters
from manyclass._training.solving import pose, solve

_log = logging.getLogger("manyclass.fit")

_EXACT_ROWS = 1000  # Up to so many, the exact kernel is cheap, and several folds score it.
_FIRST_LANDMARKS = 96
# A trial fit has at least so many rows.
_FIRST_ROWS, _ROWS_PER_LANDMARK, _ROWS_PER_CLASS, _SHARE_OF_DOUBTED = 3000, 2.5, 40, 0.75
_MOST_SCORED = 5000
_TRIAL_TOL = 5e-2
_FIRST_C = 30.0  # A row's features have a length of at most 1.
_TIME_SHARE = 0.6
_LEAST_GAIN, _LARGE_GAIN = 0.02, 0.3  # Of the log loss.
_MOST_DOUBLINGS = 8
_MOST_NARROWING = 2.0  # Of gamma, from one number of landmarks to the next.
_LEAST_DOUBT = 0.02  # Every row counts as doubted by so much.
_LANDMARKS_PER_DOUBTED_ROW = 1.5
_CHEAP_WORK = 2**33  # Rows times the landmarks squared.
_MEMORY_SHARE = 2 / 3  # The features on half as many landmarks are still held.


def fit_better_kernel(
    data: Data, classes: Array, options: FitOptions, context: FitContext, start: Head | None
) -> Fitted:
    data = kernels.in_memory(data)
    pose(data, options)
    fitted = _better(data, classes, options, context)
    winner = {name: fitted.info.parameters[name] for name in ("p", "radius")}
    parameters = kept_parameters(options.parameters) | winner
    return Fitted(fitted.head, replace(fitted.info, parameters=parameters))


def _better(data: Dataset, classes: Array, options: FitOptions, context: FitContext) -> Fitted:
    plain = replace(data, rows=Rows(compact(data.rows.matrix), intercept=options.fit_intercept))
    linear, rbf = replace(options, kernel=None), replace(options, kernel="rbf")
    trying = replace(context.with_time_share(_TIME_SHARE), rng=copy.deepcopy(context.rng))
    trying = replace(trying, tol=max(context.tol, _TRIAL_TOL))
    if not (fold := context.validation.one_fold(data, trying.rng)):
        return solve(plain, classes, linear, context, None)
    _log.info("trying a linear model")
    if data.n_used <= _EXACT_ROWS:
        twin = copy.deepcopy(trying)  # So both hold out the same rows.
        rival = solve(plain, classes, _self_tuning(linear), twin, None)
        _log.info("trying the RBF kernel")
        found = kernels.fit_kernel(data, classes, _self_tuning(rbf), trying, None)
        if not _beats(found, rival, options):
            return solve(plain, classes, linear, context, None)
        assert found.head.kernel_map
        rbf = replace(rbf, gamma=found.head.kernel_map.gamma)
        return _finished(found, rbf, lambda o, s: kernels.fit_kernel(data, classes, o, context, s))
    kept, held_out = fold
    held_out = held_out.take(np.sort(trying.rng.permutation(len(held_out.labels))[:_MOST_SCORED]))
    rival = solve(
        replace(plain, row_weights=kept.row_weights),
        classes,
        _self_tuning(linear),
        replace(trying, validation=Validation(held_out)),
        None,
    )
    with blas_threads(data.n_threads):
        best = _Trials(kept, held_out, classes, _self_tuning(rbf), trying).best(rival)
    if not _beats(best.fitted, rival, options):
        del best
        return solve(plain, classes, linear, context, None)
    _log.info("fitting the RBF kernel on %d landmarks", len(best.mapped.landmark_rows))
    parts = data, classes, best.kernel, best.mapped
    return _finished(best.fitted, rbf, lambda o, s: kernels.fit_mapped(*parts, o, context, s))


def _self_tuning(options: FitOptions) -> FitOptions:
    return replace(options, C=None, radius=None, search=None, tol=max(options.tol, _TRIAL_TOL))


def _finished(
    trial: Fitted, options: FitOptions, fit: Callable[[FitOptions, Head | None], Fitted]
) -> Fitted:
    """The fit on all rows. Unless the user posed another problem, it keeps the trial's tuning."""
    if not options.is_tuning or options.search:
        return fit(options, None)
    head, info = fit(replace(options, C=trial.info.C), trial.head)
    head = replace(head, temperature=trial.head.temperature, spline=trial.head.spline)
    return Fitted(head, replace(info, path=trial.info.path))


def _chosen_step(fitted: Fitted) -> dict[str, float]:
    blind = {"log_loss": math.inf, "score": 0.0, "accuracy": 0.0}
    return next((step for step in fitted.info.path if step["C"] == fitted.info.C), blind)


def _loss(fitted: Fitted) -> float:
    return _chosen_step(fitted)["log_loss"]


def _beats(kernel: Fitted, linear: Fitted, options: FitOptions) -> bool:
    """A tie goes to the linear model, which is smaller and faster."""
    own, other = _chosen_step(kernel), _chosen_step(linear)
    if AIMS[options.aim]:
        return own["score"] > other["score"]
    return own["log_loss"] < (1 - _LEAST_GAIN) * other["log_loss"]


@dataclass(frozen=True)
class _Trial:
    gamma: float
    kernel: Kernel
    mapped: KernelFeatures
    fitted: Fitted  # Linear in those features.
    n_doubted: float  # How many rows' labels such a model would doubt, if they were new.

    @property
    def loss(self) -> float:
        return _loss(self.fitted)


@dataclass(frozen=True)
class _Trials:
    data: Dataset  # The held-out rows have weight zero.
    held_out: HeldOut
    classes: Array
    options: FitOptions
    context: FitContext

    def best(self, linear: Fitted) -> _Trial:
        data, options = self.data, self.options
        most = min(kernels.affordable_landmarks(data, options, _MEMORY_SHARE), data.n_used)
        chances: Floats = np.ones(data.rows.n_rows)
        gamma = options.gamma or plain_gamma(data)
        landmarks = self._drawn(chances, min(_FIRST_LANDMARKS, most))
        fewest_rows = max(_FIRST_ROWS, _ROWS_PER_CLASS * data.n_classes)
        best = self._tried(gamma, landmarks, self._thinned(chances, fewest_rows))
        gain, size = math.inf, len(landmarks)
        while not self.context.is_late:
            chances = _doubts(best.fitted.head, best.mapped.features, data.labels) + _LEAST_DOUBT
            growth = 4 if gain > _LARGE_GAIN * best.loss else 2
            size = min(growth * size, max(self._enough(best), 2 * size), most)
            needed = max(_ROWS_PER_LANDMARK * size, _SHARE_OF_DOUBTED * best.n_doubted)
            rows = self._thinned(chances, max(fewest_rows, int(needed)))
            chances[landmarks] = 0
            more = np.append(landmarks, self._drawn(chances, size - len(landmarks)))
            if gain == math.inf:  # The first few landmarks would favour too wide a kernel.
                trial = self._best_width(more, rows, best.fitted.info.C)
            else:
                gamma = options.gamma or best.gamma * self._narrowing(landmarks, more)
                trial = self._tried(gamma, more, rows, best.fitted.info.C)
            gain, landmarks = best.loss - trial.loss, more
            best = min(best, trial, key=lambda each: each.loss)
            # Each step gains about half of the last, so a model far behind stays behind.
            pays = gain > max(_LEAST_GAIN * best.loss, (best.loss - _loss(linear)) / 2)
            if not pays or size >= most or 1.5 * size > self._enough(best):
                break
        return best

    def _enough(self, trial: _Trial) -> int:
        """As with support vectors, few more landmarks are of use than there are doubted rows."""
        cheap = math.sqrt(_CHEAP_WORK / self.data.n_used)
        return int(max(_LANDMARKS_PER_DOUBTED_ROW * trial.n_doubted, cheap))

    def _best_width(
        self, landmarks: Integers, rows: tuple[Integers, Floats], C: float | None
    ) -> _Trial:
        """It doubles or halves gamma while that gains. A flat loss may be that of far too wide a
        kernel, so it looks further before it gives up."""
        best = first = self._tried(self.options.gamma or plain_gamma(self.data), landmarks, rows, C)
        chance = special.entr(self.data.class_totals / self.data.total_weight).sum()
        factors = (2, 1 / 2, *[8] * bool(first.loss > 0.8 * chance))
        for factor in () if self.options.gamma else factors:
            for _ in range(_MOST_DOUBLINGS):
                if self.context.is_late:
                    return best
                trial = self._tried(best.gamma * factor, landmarks, rows, best.fitted.info.C)
                if not trial.loss < (1 - _LEAST_GAIN) * best.loss:
                    break
                best = trial
            if best is not first and factor == 2:
                break
        return best

    def _tried(
        self,
        gamma: float,
        landmarks: Integers,
        rows: tuple[Integers, Floats],
        C: float | None = None,
    ) -> _Trial:
        data, kernel = (
            self.data,
            Kernel("rbf", float(gamma), self.options.degree, float(self.options.coef0)),
        )
        _log.info("trying %d landmarks, with gamma = %.3g", len(landmarks), gamma)
        mapped = kernels.nystroem(data, kernel, np.sort(landmarks), self.options)
        scored = mapped.features_of(kernel, data.rows.matrix, self.held_out.matrix)
        places, row_weights = rows
        some = Rows(mapped.features[places], intercept=self.options.fit_intercept)
        context = replace(
            self.context,
            validation=Validation(self.held_out._replace(matrix=scored)),
            has_units=False,
            first_C=C / 3 if C else _FIRST_C * data.n_used / data.total_weight,
        )
        thinned = replace(data, rows=some, labels=data.labels[places], row_weights=row_weights)
        fitted = solve(thinned, self.classes, self.options, context, None)
        accuracy = _chosen_step(fitted)["accuracy"]
        _log.info("%d landmarks have validation accuracy %.1f%%", len(landmarks), 100 * accuracy)
        doubt = float(_doubts(fitted.head, scored, self.held_out.labels).mean())
        return _Trial(gamma, kernel, mapped, fitted, doubt * data.n_used)

    def _drawn(self, chances: Floats, count: int) -> Integers:
        chances = chances * (self.data.row_weights > 0)
        return self.context.rng.choice(len(chances), count, False, chances / chances.sum())

    def _thinned(self, chances: Floats, count: int) -> tuple[Integers, Floats]:
        """About so many rows, with weights that leave the summed loss unbiased."""
        used = np.flatnonzero(self.data.row_weights > 0)
        sizes = np.sort(chances[used])[::-1]
        # The factor at which the chances, each at most 1, sum to the count.
        factor = ((count - np.arange(len(used))) / sizes[::-1].cumsum()[::-1]).max()
        kept = np.minimum(factor * chances[used], 1) if count < len(used) else np.ones(len(used))
        is_kept = self.context.rng.random(len(used)) < kept
        return used[is_kept], self.data.row_weights[used[is_kept]] / kept[is_kept]

    def _narrowing(self, old: Integers, new: Integers) -> float:
        """The factor by which squared distances to the nearest landmark shrink."""
        matrix, probes = self.data.rows.matrix, self.held_out.matrix[:500]
        far, near = (nearest_squared_distance(probes, matrix[rows]) for rows in (old, new))
        return min(max(far / near, 1.0), _MOST_NARROWING) if near > 0 else 1.0


def _doubts(head: Head, features: Floats, labels: Integers) -> Floats:
    """One less the probability of each row's label."""
    weights, found = head.weights.dense().astype(features.dtype), []
    for start in range(0, len(labels), size := max(2**20 // weights.shape[1], 1)):
        scores = (features[start : start + size] @ weights + head.intercept) / (
            head.temperature or 1
        )
        own = np.take_along_axis(
            special.softmax(scores, axis=1), labels[start : start + size, None], 1
        )
        found.append(1 - own[:, 0])
    return np.concatenate(found)
