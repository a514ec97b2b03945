"""The linear classifier, as a scikit-learn estimator."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from manyclass._core.arrays import Floats, Matrix
from manyclass._estimators.base import Classifier, fitted_of
from manyclass._numerics.jit import read_only
from manyclass._runtime.weights import Weights


class LinearClassifier(Classifier):
    """A linear classifier for many classes that tunes itself and stops on a true duality gap.

    With ``C`` it minimises ``|W|^2 / 2 + C * sum of losses``. With ``radius`` it minimises the mean
    loss subject to ``|W| <= radius``. With neither, it chooses ``C`` on held-out rows and
    then fits all of them. The intercept is the weight of a constant feature 1, and part of ``W``.

    Parameters
    ----------
    loss : {"logistic", "crammer_singer", "weston_watkins", "lee_lin_wahba", "scatter", "top_k",
            "sparse_hinge", "auto"}
        The first is the multinomial logistic loss. Lee-Lin-Wahba and scatter constrain the
        classes' weights to sum to zero. The sparse hinge loss is for thousands of classes or more;
        see the notes. "auto" takes it for many classes on wide, sparse rows, or where dense weights
        do not fit in memory, and then takes 0.03 for the default ``tol``; else it is logistic.
        With either, tuning also calibrates the probabilities by a spline where that helps.
    base : {"hinge", "logistic", "squared_hinge"}
        The scalar function inside Crammer-Singer, Weston-Watkins, Lee-Lin-Wahba and scatter.
    k : int
        The k of the top-k hinge loss, for which it is below the number of classes, and of the aim.
    norm : {"block", "schatten", "coefficients"} or object
        The l_p norm of the classes' Euclidean lengths, of the singular values, or of all the
        coefficients and intercepts. A norm of your own has the methods ``value(W)``, ``dual(G)``
        and ``oracle(G)``, on features x classes.
    p : float
        From 1 to ``inf``. At 2, the named norms are the usual Euclidean one.
        "coefficients" takes at most 2, and at 1 it sets most coefficients to zero.
    C, radius : float, optional
        Give at most one.
    aim : {"log_loss", "accuracy", "top_k", "macro_f1"}
        What tuning looks at. The log loss is taken at the best temperature, and is the steadiest
        guide to accuracy too.
    time_budget : float, optional
        Seconds for the whole of ``fit``. It is checked between iterations. A fit that runs out
        gives a warning, and its best model with a true gap.
    memory : float or str, optional
        The bytes, or a size such as "2GB", that a fit may take. Rows and duals that do not fit are
        worked on from disk.
    checkpoint : path, optional
        A file that a long fit keeps its progress in.
    resume : bool
        Go on from ``checkpoint``, if it exists.
    max_features : int, optional
        The most rows that the weights may have, for wide, sparse data. If there are more columns,
        the empty ones are dropped, which changes nothing. If there are still more, the most used
        keep a row of their own and the rest share rows; see ``n_shared_features_``.
    fit_intercept : bool
        Whether each class has an intercept. It is regularised like the other weights.
    tol : float
        The fit stops once ``gap_`` is at most this.
    solver : {"auto", "dual", "quasi_newton", "frank_wolfe"}
        The method of the fit. All solve the same problem, and "auto" picks one that suits it.
    max_iter : int
        The most iterations of one fit. A fit that ends above ``tol`` gives a warning.
    class_weight : dict or "balanced", optional
        Factors on the rows' weights. ``"balanced"`` gives each class the same total.
    warm_start : bool
        Start from the last fit, if its features and classes were the same. Tuning ignores it.
    n_jobs : int, optional
        Threads; by default, all cores. A fixed seed and n_jobs give the same model.
    random_state : int, Generator, RandomState or None
        Seeds the validation split and the solvers.
    verbose : int
        Print the stages (1) or every iteration (2) to standard error.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The sorted labels. Every output has its columns in this order.
    coef_ : array of shape (n_classes, n_features)
        One row per class, also with two classes. Assigning to it sets ``objective_``, ``gap_``,
        ``n_iter_`` and ``C_`` to None, as in an imported model; to ``intercept_``, the first two.
    sparse_coef_ : SciPy sparse matrix of shape (n_classes, n_features)
        The same numbers. Under the sparse hinge loss, ``coef_`` is formed only when it is read.
    loss_ : str
        The given loss, or the one that "auto" chose.
    scales_ : tuple of three arrays, or None
        The ``s``, ``t`` and ``u`` of the sparse hinge loss; see the notes.
    factors_ : tuple of matrices, or None
        Their product is ``coef_.T``, which is then formed only when it is asked for. Under the
        trace norm (Schatten, p = 1) they are ``U, V``, if the rank makes that smaller. Where
        ``max_features`` applies, a sparse ``S`` with orthonormal columns comes first.
    n_shared_features_ : int
        How many features share their row of weights with another, under ``max_features``.
    intercept_ : array of shape (n_classes,)
        Scores are ``X @ coef_.T + intercept_``.
    C_ : float or None
        The given or the chosen ``C``; None with ``radius``.
    temperature_ : float or None
        Probabilities are the softmax of scores / temperature. Unless ``C`` was tuned, it is 1 for
        the logistic loss and None for the others, which then give no probabilities. The sparse
        hinge loss calibrates a row's best 20 scores more finely, unless this is assigned to.
    objective_ : float
        The posed objective at ``coef_`` and ``intercept_``.
    gap_ : float
        An upper bound on ``(objective_ - optimum) / optimum``. If ``n_shared_features_`` is not 0,
        that is the optimum among weights that share rows in this way, and not among all.
    n_iter_ : int
        The iterations of the final fit.
    solver_ : str
        The solver that finished it.
    path_ : list of dict
        For each step of tuning: ``C``, and on the validation rows the ``score`` (the aim's value),
        ``log_loss``, ``temperature`` and ``accuracy``.

    Notes
    -----
    With the sparse hinge loss, a row with scores ``z`` and label ``y`` costs the least, over
    ``h >= 0``, of ``(u[y] * max(1 + h - z[y], 0)^2 + sum of max(z[k] - 1/4 - h, 0)^2 over k != y
    + h^2 / 4) / 2``, and ``|W|^2`` is the sum of ``(coef_ / s)^2`` and of ``(intercept_ / t)^2``.
    The scales ``s, t, u = scales_`` follow from the rows and labels, and not from ``C``.

    Examples
    --------
    >>> model = LinearClassifier(C=10).fit([[0, 1], [1, 0], [-1, -1]], ["up", "right", "back"])
    >>> model.predict_top_k([[1, 3]], 2).tolist()
    [['up', 'right']]
    """

    def __init__(
        self,
        *,
        loss: str = "logistic",
        base: str = "hinge",
        k: int = 5,
        norm: Any = "block",
        p: float = 2,
        C: float | None = None,
        radius: float | None = None,
        aim: str = "log_loss",
        time_budget: float | None = None,
        memory: float | str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
        max_features: int | None = None,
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
        self.loss = loss
        self.base = base
        self.k = k
        self.norm = norm
        self.p = p
        self.C = C
        self.radius = radius
        self.aim = aim
        self.time_budget = time_budget
        self.memory = memory
        self.checkpoint = checkpoint
        self.resume = resume
        self.max_features = max_features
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
    def coef_(self) -> Floats:
        return self._weights.dense().T

    @coef_.setter
    def coef_(self, coef: Floats) -> None:
        self._weights = Weights((np.ascontiguousarray(np.transpose(coef)),))

    @property
    def sparse_coef_(self) -> Matrix:
        found = self._weights.sparse().T
        found.data = read_only(found.data)  # An edit in place would not reach the index.
        return found

    @property
    def loss_(self) -> str:
        return str(fitted_of(self).info.parameters["loss"])

    @property
    def scales_(self) -> tuple[Floats, Floats, Floats] | None:
        return fitted_of(self).info.scales

    @property
    def factors_(self) -> tuple[Matrix, ...] | None:
        return self._weights.factors if len(self._weights.factors) > 1 else None

    @property
    def n_shared_features_(self) -> int:
        check_is_fitted(self)
        return self._weights.n_shared_features
