"""The kernel classifier, as a scikit-learn estimator."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats, Matrix
from manyclass._estimators.base import Classifier, adopt
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.head import KernelMap

_NO_LANDMARKS = "kernel='auto' chose a linear model, which has no landmarks. See coef_."


class KernelClassifier(Classifier):
    """:class:`LinearClassifier` in a kernel's feature space, with the same losses and options.

    It is exact if the Gram matrix fits in ``memory``, and otherwise uses as many Nystroem features
    as fit. ``objective_`` and ``gap_`` then refer to the problem on those features.

    Parameters
    ----------
    kernel : {"rbf", "poly", "linear", "precomputed", "auto"} or callable
        ``exp(-gamma |a - b|^2)``, ``(gamma a.b + coef0)^degree`` or ``a.b``. With "precomputed",
        ``X`` holds each row's kernel values with the training rows. A callable takes two matrices
        of rows, and returns their Gram matrix. "auto" takes the better on validation rows of a
        linear model and "rbf", on only as many landmarks as pay.
    gamma : float, optional
        For "rbf" it is by default tuned along with ``C``; if ``C`` or ``radius`` is given, it is
        one over the features' total variance. For "poly" it is one over the mean squared row norm.
    degree : int
        The power of the "poly" kernel.
    coef0 : float
        The constant of the "poly" kernel.
    memory : float or str
        The bytes, or a size such as "2GB", that the features may take. An exact fit takes 8 n^2.
    n_components : int, optional
        Use Nystroem features on this many rows, whatever ``memory`` is. With "auto", at most.

    The other parameters are those of :class:`LinearClassifier`. With ``norm="coefficients"``, the
    norm is that of ``dual_coef_`` and ``intercept_``, and ``p=1`` keeps only some landmarks.

    Attributes
    ----------
    kernel_ : str or callable
        The one in use. If "auto" chose "linear", the model has ``coef_``, and no landmarks.
    approximation_ : {"exact", "nystroem"}
        Whether the fit took the whole Gram matrix, or Nystroem features.
    gamma_ : float or None
        The given or the chosen ``gamma``; None for a kernel that has none.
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
    def kernel_(self) -> Any:
        return "linear" if self._is_plain else self._kernel_map.kernel.function

    @property
    def coef_(self) -> Floats:
        if not self._is_plain:
            raise AttributeError("Only a linear model that kernel='auto' chose has coef_.")
        return self._weights.dense().T

    @property
    def dual_coef_(self) -> Floats:
        if self._is_plain:
            raise AttributeError(_NO_LANDMARKS)
        return self._weights.dense().T

    @property
    def approximation_(self) -> str:
        return "exact" if self._is_plain else self._kernel_map.approximation

    @property
    def gamma_(self) -> float | None:
        return None if self._is_plain else self._kernel_map.kernel.gamma

    @gamma_.setter
    def gamma_(self, gamma: float | None) -> None:
        self._map_with(kernel=replace(self._kernel_map.kernel, gamma=gamma))

    @property
    def landmarks_(self) -> Matrix:
        return self._kernel_map.landmarks

    @landmarks_.setter
    def landmarks_(self, landmarks: Matrix) -> None:
        self._map_with(stored_landmarks=landmarks)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    @property
    def _is_plain(self) -> bool:
        return self._head.kernel_map is None and hasattr(self, "_info")

    @property
    def _kernel_map(self) -> KernelMap:
        if self._is_plain:
            raise AttributeError(_NO_LANDMARKS)
        if self._head.kernel_map is None:
            raise AttributeError("This KernelClassifier is not fitted yet.")
        return self._head.kernel_map

    def _map_with(self, **changes: Any) -> None:
        head = replace(self._head, kernel_map=replace(self._kernel_map, **changes))
        adopt(self, Fitted(head, replace(self._info, objective=None, gap=None)))
