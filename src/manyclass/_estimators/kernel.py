"""The kernel classifier, as a scikit-learn estimator."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats, Matrix
from manyclass._core.errors import InputError
from manyclass._core.memory import available_bytes, fits_in_memory, format_bytes, parse_bytes
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._estimators.base import Classifier
from manyclass._features.kernels import Kernel, KernelFeatures, exact_features, nystroem_features
from manyclass._numerics.threads import blas_threads
from manyclass._prediction.scores import Where, row_of_X, score_blocks
from manyclass._selection.bandwidth import choose_gamma, plain_gamma
from manyclass._selection.base import Brief, Selector
from manyclass._selection.grid import Grid

_log = logging.getLogger("manyclass.fit")


class KernelClassifier(Classifier):
    """:class:`LinearClassifier` in a kernel's feature space, with the same losses and options.

    It is exact if the Gram matrix fits in ``memory``, and otherwise uses as many Nystroem features
    as fit. ``objective_`` and ``gap_`` then refer to the problem on those features.

    Parameters
    ----------
    kernel : {"rbf", "poly", "linear", "precomputed"} or callable
        ``exp(-gamma |a - b|^2)``, ``(gamma a.b + coef0)^degree`` or ``a.b``. With "precomputed",
        ``X`` holds each row's kernel values with the training rows. A callable takes two matrices
        of rows, and returns their Gram matrix.
    gamma : float, optional
        For "rbf" it is by default tuned along with ``C``; if ``C`` or ``radius`` is given, it is
        one over the features' total variance. For "poly" it is one over the mean squared row norm.
    degree : int
    coef0 : float
    memory : float or str
        The bytes, or a size such as "2GB", that the features may take. An exact fit takes 8 n^2.
    n_components : int, optional
        Use Nystroem features on this many rows, whatever ``memory`` is.

    The other parameters are those of :class:`LinearClassifier`.

    Attributes
    ----------
    approximation_ : {"exact", "nystroem"}
    gamma_ : float or None
    landmarks_ : array or sparse matrix of shape (n_landmarks, n_features)
        The training rows that scores depend on; with "precomputed", their positions.
    dual_coef_ : array of shape (n_classes, n_landmarks)
        Scores are ``kernel(X, landmarks_) @ dual_coef_.T + intercept_``.

    The other attributes are those of :class:`LinearClassifier`, but for ``coef_`` and ``factors_``.

    Examples
    --------
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "other", "other"]
    >>> KernelClassifier(gamma=2, C=10).fit(X, y).predict([[0.9, 0.9], [0.1, 0.9]]).tolist()
    ['same', 'other']
    """

    approximation_: str
    gamma_: float | None
    landmarks_: Matrix

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        memory: float | str = 2e9,
        n_components: int | None = None,
        loss: str = "logistic",
        base: str = "hinge",
        k: int = 5,
        norm: Any = "block",
        p: float = 2,
        C: float | None = None,
        radius: float | None = None,
        aim: str = "log_loss",
        time_budget: float | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        solver: str = "auto",
        max_iter: int = 10_000,
        class_weight: Mapping[Any, float] | str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = 0,
        verbose: int = 0,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.memory = memory
        self.n_components = n_components
        self.loss = loss
        self.base = base
        self.k = k
        self.norm = norm
        self.p = p
        self.C = C
        self.radius = radius
        self.aim = aim
        self.time_budget = time_budget
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.solver = solver
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def dual_coef_(self) -> Floats:
        return self._weights.T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _fit(
        self, data: Data, selector: Selector | None, brief: Brief, is_warm: bool
    ) -> list[Warning]:
        if not isinstance(data, Dataset):
            raise InputError("A kernel needs all rows in memory. Fit a sample, or no kernel.")
        matrix = data.rows.matrix
        if self.kernel == "precomputed" and matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"A precomputed kernel must be a square matrix, not {matrix.shape}.")
        self._pose(data)  # A mistake in the options should not wait for the factorisation.
        with blas_threads(data.n_threads):
            kernel = self._choose_kernel(data, brief if selector else None)
            mapped = self._map(data, kernel, brief.rng)
            validation = brief.validation.for_rows(mapped.order)
            if given := validation.given:
                given = given._replace(matrix=mapped.features_of(kernel, matrix, given.matrix))
        brief = replace(brief, validation=replace(validation, given=given), has_units=False)
        warm = None
        if is_warm and self._kernel.function == kernel.function:
            blocks = self._score_blocks(matrix[mapped.landmark_rows], row_of_X)
            warm = mapped.weights_for(np.vstack(list(blocks)) - self.intercept_)
        features = replace(
            data,
            rows=Rows(mapped.features, intercept=self.fit_intercept),
            labels=data.labels[mapped.order],
            row_weights=data.row_weights[mapped.order],
        )
        shortfalls = self._solve(features, selector, brief, warm)
        first = np.ascontiguousarray(mapped.coefficients(self._factors[0]))
        self._factors = (first, *self._factors[1:])
        self._kernel: Kernel = kernel
        self.__dict__.pop("_search_rule", None)
        if isinstance(selector, Grid):
            self._search_rule = selector.rule
        self.gamma_, self.landmarks_ = kernel.gamma, kernel.landmarks(matrix, mapped.landmark_rows)
        return shortfalls

    def _choose_kernel(self, data: Dataset, brief: Brief | None) -> Kernel:
        """Without a brief, nothing is tuned."""
        kernel = Kernel(self.kernel, None, int(self.degree), float(self.coef0))
        if self.kernel not in ("rbf", "poly"):
            return kernel
        if self.gamma is not None:
            gamma = float(self.gamma)
        elif self.kernel == "rbf" and brief is None:
            gamma = plain_gamma(data)
        elif self.kernel == "rbf" and brief:
            gamma = choose_gamma(data, kernel, self._n_landmarks(data), brief)
        else:
            gamma = 1 / (float(data.squared_column_norms[:-1].sum()) / data.total_weight or 1.0)
        return replace(kernel, gamma=gamma)

    def _n_landmarks(self, data: Dataset) -> int:
        n, n_used = data.rows.n_rows, int(np.count_nonzero(data.row_weights))
        memory = parse_bytes(self.memory)
        # m landmarks take 4 n m bytes of features, and 8 m^2 of their own Gram matrix.
        affordable = int((math.sqrt(n * n + 2 * memory) - n) / 4)
        size = self.n_components or (n_used if 8 * n_used**2 <= memory else affordable)
        if size < 1:
            raise InputError(f"memory={memory:g} is in bytes, and holds no feature of {n:,} rows.")
        return size

    def _map(self, data: Dataset, kernel: Kernel, rng: np.random.Generator) -> KernelFeatures:
        n, used = data.rows.n_rows, np.flatnonzero(data.row_weights > 0)
        size = self._n_landmarks(data)
        is_exact = size >= len(used)
        needed = 8 * len(used) ** 2 if is_exact else 4 * n * size + 8 * size**2
        if not fits_in_memory(needed):
            raise MemoryError(
                f"The kernel's features need {format_bytes(needed)}, and "
                f"{format_bytes(available_bytes())} is available. Lower memory or n_components."
            )
        self.approximation_ = "exact" if is_exact else "nystroem"
        if is_exact:
            _log.info("factorising the exact Gram matrix of %d rows", len(used))
            return exact_features(kernel, data.rows.matrix, used)
        _log.info("computing Nystroem features on %d of %d rows", size, n)
        return nystroem_features(kernel, data.rows.matrix, np.sort(rng.permutation(used)[:size]))

    def _score_blocks(self, matrix: Matrix, where: Where) -> Iterator[Floats]:
        values = self._kernel.against(self.landmarks_)
        return score_blocks(matrix, self._factors, self.intercept_, where, values)
