"""What the linear and the kernel classifier share: posing a problem, solving it, predicting."""

import logging
import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from manyclass._certificates.fingerprints import MOST_ROWS, fingerprint_rows
from manyclass._core.arrays import Array, Floats, Matrix
from manyclass._core.errors import InputError
from manyclass._core.interrupts import deferring_interrupt
from manyclass._core.logs import printed_log
from manyclass._core.memory import allowing
from manyclass._core.tensors import untensored
from manyclass._core.wording import at_most, counted
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._disk.checkpoint import Checkpoint, check_checkpoint
from manyclass._estimators import inputs, parameters, shortfalls
from manyclass._estimators.optional import available_if
from manyclass._estimators.shards import on_cluster, on_disk
from manyclass._estimators.shards.sharded_rows import ShardedRows
from manyclass._features.outliers import WithOutliers
from manyclass._losses import LOSSES
from manyclass._losses.scalar import BASES
from manyclass._norms import NORMS
from manyclass._norms.base import Norm
from manyclass._norms.custom import CustomNorm
from manyclass._norms.schatten import SchattenNorm, significant_svd
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Ball, Penalty
from manyclass._prediction import ranking
from manyclass._prediction.scores import Where, gather, row_of_X
from manyclass._readers import limits
from manyclass._selection.aims import Aim
from manyclass._selection.base import Brief, Choice, Selector
from manyclass._selection.path import tune
from manyclass._solvers import checked_solver
from manyclass._solvers.base import Start
from manyclass._solvers.driver import is_late, narrowed

_log = logging.getLogger("manyclass.fit")

# These may change between a checkpoint and its resumption: they leave the problem as it is.
_OF_THE_RUN = frozenset(
    (
        "checkpoint",
        "resume",
        "memory",
        "time_budget",
        "tol",
        "max_iter",
        "solver",
        "n_jobs",
        "verbose",
        "warm_start",
    )
)


class _Interruptible(Brief):
    @property
    def is_late(self) -> bool:
        return is_late(self.deadline)


def _gives_probabilities(classifier: "Classifier") -> bool:
    if hasattr(classifier, "temperature_"):
        is_calibrated = classifier.temperature_ is not None
    else:
        is_calibrated = classifier.loss == "logistic" or classifier._is_self_tuning
    if not is_calibrated:
        raise AttributeError(
            f"loss={classifier.loss!r} gives no probabilities. Use loss='logistic', or leave out "
            "C and radius, so that tuning calibrates the scores on held-out rows."
        )
    return True


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    loss: str
    base: str
    k: int
    norm: Any
    p: float
    C: float | None
    radius: float | None
    aim: str
    time_budget: float | None
    memory: Any
    fit_intercept: bool
    tol: float
    solver: str
    max_iter: int
    class_weight: Mapping[Any, float] | str | None
    warm_start: bool
    n_jobs: int | None
    random_state: int | np.random.Generator | np.random.RandomState | None
    verbose: int

    # One matrix, or two whose product it is. Scores are a row's inputs times that, plus intercept_.
    _factors: tuple[Floats, ...]
    intercept_: Floats
    classes_: Array
    n_features_in_: int
    temperature_: float | None
    C_: float | None
    objective_: float | None
    gap_: float | None
    n_iter_: int | None
    _training_prints: Array | None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit to dense, sparse or data-frame ``X``. A weight of 2 counts a row twice.

        Tuning holds out whole ``groups``, if given. With ``X_val`` and ``y_val`` it holds out
        nothing, and scores those rows, which are never trained on.
        """
        selector = tune if self._is_self_tuning else None
        self._fit_by(selector, X, y, sample_weight, groups, X_val, y_val)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Scores of shape (n, n_classes); for two classes, the second's minus the first's."""
        return self._reduce(X, ranking.decision_values)

    def predict(self, X: Any) -> Array:
        """The best label of each row. Of equal scores, the earlier class wins."""
        return self._reduce(X, lambda scores: self.classes_[scores.argmax(axis=1)])

    def predict_top_k(self, X: Any, k: int = 5) -> Array:
        """The best ``k`` labels of each row, best first: shape (n, min(k, n_classes))."""
        k = ranking.checked_k(k)
        return self._reduce(X, lambda s: self.classes_[ranking.top_k(s, k, overwrite=True)])

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (n, n_classes). Only the logistic loss, or tuning, gives them."""
        return self._reduce(X, lambda scores: ranking.probabilities(scores, self.temperature_ or 1))

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """Their logarithms, which stay finite where a probability underflows."""
        return self._reduce(X, lambda s: ranking.log_probabilities(s, self.temperature_ or 1))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose label is predicted."""
        if on_cluster.is_dask(X):
            check_is_fitted(self)
            return on_cluster.accuracy(self, X, y, sample_weight)
        return super().score(X, inputs.unwrapped(y), untensored(sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def _fit_by(
        self, selector: Selector | None, X: Any, y: Any, sample_weight: Any, *validation: Any
    ) -> None:
        parameters.check_parameters(self.get_params(deep=False))
        if self._checkpoint_path is not None:
            if selector not in (None, tune):
                raise InputError("A search of p and the radius keeps no checkpoint. Leave it out.")
            check_checkpoint(self._checkpoint_path)
        deadline = time.monotonic() + (self.time_budget or math.inf)
        before = dict(vars(self))
        try:
            with printed_log(self.verbose), allowing(self.memory if self._can_spool else None):
                rng = parameters.generator(self.random_state)
                data, classes = self._training_data(X, y, sample_weight, rng)
                brief = _Interruptible(
                    rng,
                    self.tol,
                    self.max_iter,
                    Aim(self.aim, int(self.k)),
                    inputs.checked_validation(self, classes, data.layout.n_rows, *validation),
                    deadline,
                )
                if (given := brief.validation.given) and selector:
                    self._remember(fingerprint_rows(given.matrix, classes, given.labels))
                is_warm = self.warm_start and selector is None and "classes_" in before
                is_warm = is_warm and before["n_features_in_"] == self.n_features_in_
                is_warm = is_warm and before["classes_"].tolist() == classes.tolist()
                if is_warm:
                    self._remember_earlier(before.get("_training_prints"))
                with deferring_interrupt() as interrupt:
                    messages = self._fit(data, selector, brief, is_warm)
                self.classes_, self._was_interrupted = classes, interrupt.has_come
        except BaseException:  # A failed refit leaves the earlier model whole.
            self.__dict__ = before
            raise
        for message in messages:
            warnings.warn(message, stacklevel=3)

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, rng: np.random.Generator
    ) -> tuple[Data, Array]:
        """The rows and the classes. It sets what the estimator remembers of them."""
        if isinstance(X, WithOutliers):
            data, classes = self._training_data(X.blanked(), y, sample_weight, rng)
            codes = inputs.encode_labels(y, X.features.shape[0])[1]
            self._training_prints = fingerprint_rows(X.features, classes, codes)
            return data, classes
        if on_cluster.is_dask(X):
            X = on_cluster.shards_of(self, X, y, sample_weight)
        if isinstance(X, ShardedRows):
            self._training_prints = X.prints
            return X.prepared_for(self), X.classes
        is_mapped = self._can_spool and on_disk.is_mapped(X)  # Then it may be too large to convert.
        matrix = inputs.checked_features(self, X[:1] if is_mapped else X, reset=True)
        matrix = X if is_mapped else matrix
        classes, codes = inputs.encode_labels(y, matrix.shape[0])
        row_weights = inputs.combined_weights(sample_weight, self.class_weight, classes, codes)
        if self._can_spool and on_disk.needs_disk(self, matrix, len(classes)):
            _log.info("writing the rows to disk")
            data = on_disk.spooled(self, matrix, codes, row_weights, len(classes), rng)
            self._training_prints = on_disk.fingerprint(matrix, classes, codes)
            return data, classes
        matrix = inputs.checked_features(self, X, reset=True) if is_mapped else matrix
        rows = Rows(matrix, intercept=self.fit_intercept)
        n_threads = parameters.thread_count(self.n_jobs)
        self._training_prints = fingerprint_rows(matrix, classes, codes)
        return Dataset(rows, codes, row_weights, len(classes), n_threads), classes

    def _remember(self, prints: Array) -> None:
        """Rows that tuned the model cannot certify it either."""
        known = getattr(self, "_training_prints", None)
        self._training_prints = prints if known is None else np.concatenate([known, prints])

    def _remember_earlier(self, prints: Array | None) -> None:
        """A warm start carries over what earlier rows taught, so they cannot certify it."""
        if prints is not None and self._training_prints is not None:
            self._remember(prints[~np.isin(prints, self._training_prints)][:MOST_ROWS])

    def _fit(
        self, data: Data, selector: Selector | None, brief: Brief, is_warm: bool
    ) -> list[Warning]:
        raise NotImplementedError

    def _score_blocks(self, matrix: Matrix, where: Where) -> Iterator[Floats]:
        raise NotImplementedError

    @property
    def _is_self_tuning(self) -> bool:
        return self.C is None and self.radius is None

    @property
    def _can_spool(self) -> bool:
        """A kernel has a ``memory`` too, but spends it on fewer features."""
        return hasattr(self, "checkpoint")

    @property
    def _checkpoint_path(self) -> Path | None:
        return None if (path := getattr(self, "checkpoint", None)) is None else Path(path)

    @property
    def _weights(self) -> Floats:
        return self._factors[0] if len(self._factors) == 1 else np.matmul(*self._factors)

    def _solve(
        self, data: Data, selector: Selector | None, brief: Brief, warm: Floats | None
    ) -> list[Warning]:
        """Select, solve, and set every fitted attribute but the classes. Returns any warnings."""
        problem = self._pose(data)
        solver = checked_solver(self.solver, problem)
        if (n_features := data.layout.n_features - 1) * data.n_classes > limits.MOST_WEIGHTS:
            raise InputError(
                f"{counted(n_features, 'feature')} and {data.n_classes:,} classes make more "
                f"weights than the limit of {limits.MOST_WEIGHTS:,}. Use fewer of either, or "
                "max_features (--max-features)."
            )
        if warm is not None:
            warm = np.vstack([warm, self.intercept_ * data.layout.bias])
        choice, checkpoint = Choice(problem, Start(warm)), self._open_checkpoint(problem, brief)
        if checkpoint:
            choice = checkpoint.choose(selector, problem, solver, brief) if selector else choice
            solver = checkpoint.watching(solver)
        elif selector:
            choice = selector(problem, solver, brief)
        problem, self.path_ = choice.problem, choice.path
        messages = shortfalls.of_tuning(choice, self.tol)
        self.temperature_ = choice.temperature or (1.0 if problem.loss.has_probabilities else None)
        self.C_ = problem.regulariser.C if isinstance(problem.regulariser, Penalty) else None
        _log.info("fitting at %s", problem.regulariser)
        solution = brief.solve(problem, solver, choice.start)
        del choice  # It holds the solver's state.
        if checkpoint:
            checkpoint.save(solution.point.weights)

        # Only the user's own features are worth keeping in float32.
        dtype = data.layout.dtype if brief.has_units else np.float64
        is_low_rank = problem.norm == SchattenNorm(1)  # Rounding would add small singular values.
        if dtype == np.float32 and not is_low_rank:
            solution = narrowed(problem, solution, self.tol)
        weights = solution.point.weights
        weights = np.ascontiguousarray(weights, np.result_type(weights, dtype))
        self._factors = _factorised(weights[:-1]) if is_low_rank else (weights[:-1],)
        self.intercept_ = weights[-1].copy()
        self.objective_, self.gap_ = problem.posed(solution.point.value), solution.gap
        self.n_iter_, self.solver_ = solution.n_iter, solution.solver
        _log.info("gap %s after %d iterations", at_most(self.gap_), self.n_iter_)
        return messages + shortfalls.of_fit(solution, self.tol)

    def _open_checkpoint(self, problem: Problem, brief: Brief) -> Checkpoint | None:
        if (path := self._checkpoint_path) is None:
            return None
        settings = self.get_params(deep=False)
        posing = {name: value for name, value in settings.items() if name not in _OF_THE_RUN}
        return Checkpoint(path, problem, brief, posing, settings["resume"])

    def _pose(self, data: Data) -> Problem:
        if self.loss == "top_k" and self.k >= data.n_classes:
            raise InputError(
                f"k must be below the number of classes, {data.n_classes}, not {self.k}."
            )
        norm: Norm
        if isinstance(self.norm, str):
            norm = NORMS[self.norm](float(self.p))
        else:
            norm = CustomNorm(self.norm, bool(self.fit_intercept))
            norm.check(data.weights_shape)
        regulariser = Ball(float(self.radius)) if self.radius else Penalty(float(self.C or 1))
        return Problem(data, LOSSES[self.loss](BASES[self.base], int(self.k)), norm, regulariser)

    def _reduce(self, X: Any, reduce: Callable[[Floats], Array]) -> Array:
        if not self.__sklearn_is_fitted__():  # The check itself is slow beside one row's scores.
            check_is_fitted(self)
        if on_cluster.is_dask(X):
            return on_cluster.lazily(self, X, reduce)
        if on_disk.is_mapped(X):
            inputs.checked_features(self, X[:1], reset=False)
            return gather(on_disk.score_blocks(self, X), len(X), reduce)
        matrix = inputs.checked_features(self, X, reset=False)
        return gather(self._score_blocks(matrix, row_of_X), matrix.shape[0], reduce)


def _factorised(weights: Floats) -> tuple[Floats, ...]:
    """Two factors if they are smaller than the matrix."""
    left, sizes, right = significant_svd(weights)
    if not 0 < left.size + right.size < weights.size:
        return (weights,)
    return np.ascontiguousarray(left * sizes), np.ascontiguousarray(right)
