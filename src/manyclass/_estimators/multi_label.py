"""The classifier for several labels a row, as a scikit-learn estimator."""

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._estimators.linear import LinearClassifier
from manyclass._prediction.targets import Targets
from manyclass._training import inputs
from manyclass._training.scoring import tags


class MultiLabelClassifier(LinearClassifier):
    """A linear classifier for rows with any number of labels. It tunes itself.

    ``fit(X, Y)`` takes a dense or sparse indicator matrix, or a list of labels for each row, which
    may be empty. Held-out rows choose ``C``, calibrate each label's chance, and set the threshold
    with the best F1; then all rows are fitted, to a true duality gap. A one-dimensional ``y`` says
    that each row has exactly one label, and gets the answers of :class:`LinearClassifier`.

    Parameters
    ----------
    loss : {"auto", "sparse_hinge", "logistic"}
        Both losses are one-vs-rest. "auto" fits both where that is cheap, and keeps the one that
        does better on held-out rows. Elsewhere it takes the sparse hinge loss, with 0.03 for the
        default ``tol``, unless another option needs the logistic loss.
    norm, p, radius, solver, max_features
        As in :class:`LinearClassifier`. Any but their defaults needs the logistic loss.
    C : float, optional
        If it is given, held-out rows still set the chances and the threshold.
    aim : {"log_loss", "accuracy", "top_k", "macro_f1"}
        What chooses ``C``: the log loss of the chances, precision at 1, precision at ``k``, or
        macro F1. The threshold has the best micro F1, or under the last aim the best macro F1.
    class_weight : dict or "balanced", optional
        Positive factors on the cost of missing each label. ``"balanced"`` gives each label's own
        rows the same total.
    k, time_budget, memory, checkpoint, resume, fit_intercept, tol, max_iter
        As in :class:`LinearClassifier`.
    n_jobs, random_state, verbose
        As in :class:`LinearClassifier`.

    Attributes
    ----------
    classes_ : array of shape (n_labels,)
        The sorted labels; for an indicator, its columns' names or numbers.
    threshold_ : float
        ``predict`` gives the labels whose chance is at least this. It can be assigned to.

    The other attributes are those of :class:`LinearClassifier`.

    Examples
    --------
    >>> X = [[1, 0], [0, 1], [1, 1], [0, 0]] * 10
    >>> model = MultiLabelClassifier().fit(X, [["red"], ["big"], ["red", "big"], []] * 10)
    >>> [sorted(labels) for labels in model.predict([[1, 1], [1, 0], [0, 0]])]
    [['big', 'red'], ['red'], []]
    """

    _is_multi_label = True
    __metadata_request__predict: ClassVar = dict.fromkeys(("recall", "precision"), UNUSED)

    def __init__(
        self,
        *,
        loss: str = "auto",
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
        n_jobs: int | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = 0,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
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
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def threshold_(self) -> float | None:
        check_is_fitted(self)
        return self._head.threshold

    @threshold_.setter
    def threshold_(self, threshold: float) -> None:
        if self.threshold_ is None:
            raise InputError("This model was fitted to one label a row, so it has no threshold.")
        if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise InputError(f"threshold_ must be a chance from 0 to 1, not {threshold!r}.")
        self._head = replace(self._head, threshold=float(threshold))

    def predict(
        self, X: Any, *, recall: float | None = None, precision: float | None = None
    ) -> Any:
        """Each row's labels, in the form that ``fit`` was given. Lists have the best first.

        A guaranteed ``recall`` or ``precision`` needs rows that the fit has not seen: ask it of
        ``manyclass.calibrate(model, X, Y)``, or of a :class:`CertifiedClassifier` around this one.
        """
        check_is_fitted(self)
        if recall is not None or precision is not None:
            raise InputError(
                "No threshold can be guaranteed, since every row helped to fit this model. Give it "
                "rows that it has not seen, as in manyclass.calibrate(model, X, Y).predict(X_new, "
                "recall=0.9), or fit CertifiedClassifier(MultiLabelClassifier())."
            )
        if not self._head.is_multi_label:
            return super().predict(X)
        assert self._info.targets
        return tags(self._head, self, X).in_form(self._info.targets.form)

    def decision_function(self, X: Any) -> Floats:
        """Scores of shape (n, n_labels)."""
        if self._head.is_multi_label:
            return self._reduce(X, lambda scores: scores)
        return super().decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The micro F1 of ``predict``. With one label a row, that is the accuracy."""
        check_is_fitted(self)
        if not self._head.is_multi_label:
            return super().score(X, y, sample_weight)
        given, truth = tags(self._head, self, X), Targets.of(y, self.classes_)
        if len(given) != len(truth):
            raise InputError(f"X has {counted(len(given), 'row')}, but Y has {len(truth):,}.")
        weights = inputs.sample_weights(sample_weight, len(truth))
        right = weights[given.rows] @ truth.has(given.rows, given.codes)
        return float(2 * right / total) if (total := weights @ (given.sizes + truth.sizes)) else 1.0

    def __sklearn_tags__(self) -> Any:
        found = super().__sklearn_tags__()
        found.classifier_tags.multi_label = True
        return found
