"""The linear classifier, as a scikit-learn estimator."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats, Matrix
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows, compact
from manyclass._estimators.base import Classifier
from manyclass._prediction.scores import Where, score_blocks
from manyclass._selection.base import Brief, Selector


class LinearClassifier(Classifier):
    """A linear classifier for many classes that tunes itself and stops on a true duality gap.

    With ``C`` it minimises ``|W|^2 / 2 + C * sum of losses``. With ``radius`` it minimises the mean
    loss subject to ``|W| <= radius``. With neither, it chooses ``C`` on a tenth of the rows and
    then fits all of them. The intercept is the weight of a constant feature 1, and part of ``W``.

    Parameters
    ----------
    loss : {"logistic", "crammer_singer", "weston_watkins", "lee_lin_wahba", "scatter", "top_k"}
        The first is the multinomial logistic loss. Lee-Lin-Wahba and scatter constrain the
        classes' weights to sum to zero.
    base : {"hinge", "logistic", "squared_hinge"}
        The scalar function inside Crammer-Singer, Weston-Watkins, Lee-Lin-Wahba and scatter.
    k : int
        The k of the top-k hinge loss, for which it is below the number of classes, and of the aim.
    norm : {"block", "schatten"} or object
        The l_p norm of the classes' Euclidean lengths, or of the singular values. A norm of your
        own has the methods ``value(W)``, ``dual(G)`` and ``oracle(G)``, on features x classes.
    p : float
        From 1 to ``inf``. At 2, both named norms are the usual Euclidean one.
    C, radius : float, optional
        Give at most one.
    aim : {"log_loss", "accuracy", "top_k", "macro_f1"}
        What tuning looks at. The log loss is taken at the best temperature, and is the steadiest
        guide to accuracy too.
    time_budget : float, optional
        Seconds for the whole of ``fit``. It is checked between iterations. A fit that runs out
        gives a warning, and its best model with a true gap.
    memory : float, optional
        The bytes that a fit may take. Rows and duals that do not fit are worked on from disk.
    checkpoint : path, optional
        A file that a long fit keeps its progress in.
    resume : bool
        Go on from ``checkpoint``, if it exists.
    fit_intercept : bool
    tol : float
        The fit stops once ``gap_`` is at most this.
    solver : {"auto", "dual", "quasi_newton", "frank_wolfe"}
    max_iter : int
        The most iterations of one fit. A fit that ends above ``tol`` gives a warning.
    class_weight : dict or "balanced", optional
        Factors on the rows' weights. ``"balanced"`` gives each class the same total.
    warm_start : bool
        Start from the last fit, if its features and classes were the same. Tuning ignores it.
    n_jobs : int, optional
        Threads for full passes over the data; by default, all cores.
    random_state : int, Generator, RandomState or None
        Seeds the validation split and the solvers.
    verbose : int
        Print the stages (1) or every iteration (2) to standard error.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The sorted labels. Every output has its columns in this order.
    coef_ : array of shape (n_classes, n_features)
        One row per class, also with two classes.
    factors_ : pair of arrays, or None
        Under the trace norm (Schatten, p = 1) the model is held as ``coef_.T = U @ V``, if its
        rank makes that smaller.
    intercept_ : array of shape (n_classes,)
    C_ : float or None
        The given or the chosen ``C``; None with ``radius``.
    temperature_ : float or None
        Probabilities are the softmax of scores / temperature. Unless ``C`` was tuned, it is 1 for
        the logistic loss and None for the others, which then give no probabilities.
    objective_ : float
        The posed objective at ``coef_`` and ``intercept_``.
    gap_ : float
        An upper bound on ``(objective_ - optimum) / optimum``.
    n_iter_ : int
        The iterations of the final fit.
    solver_ : str
        The solver that finished it.
    path_ : list of dict
        For each step of tuning: ``C``, and on the validation rows the ``score`` (the aim's value),
        ``log_loss``, ``temperature`` and ``accuracy``.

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
        memory: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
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
        return self._weights.T

    @coef_.setter
    def coef_(self, coef: Floats) -> None:
        self._factors = (np.ascontiguousarray(np.transpose(coef)),)

    @property
    def factors_(self) -> tuple[Floats, ...] | None:
        return self._factors if len(self._factors) == 2 else None

    def _fit(self, data: Data, selector: Selector | None, brief: Brief, is_warm: bool) -> list[str]:
        if isinstance(data, Dataset):
            data = replace(data, rows=Rows(compact(data.rows.matrix), intercept=self.fit_intercept))
        return self._solve(data, selector, brief, self._weights if is_warm else None)

    def _score_blocks(self, matrix: Matrix, where: Where) -> Iterator[Floats]:
        return score_blocks(matrix, self._factors, self.intercept_, where)
