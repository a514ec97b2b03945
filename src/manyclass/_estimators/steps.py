"""Looking inside any scikit-learn classifier: its preprocessing, and the model at its end."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from manyclass._certificates.fingerprints import row_prints
from manyclass._core.arrays import Array, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._estimators.base import Classifier, fitted_of
from manyclass._features.base import Encoder
from manyclass._features.outliers import Fences, WithOutliers
from manyclass._readers.batch import Batch
from manyclass._runtime.parts import steps_digest

_FROZEN_STEPS = (
    "The frozen steps were fitted on other rows. That was not checked, except for a classifier "
    "that remembers its rows."
)
# The methods that a call of predict may pass through.
_OUR_PREDICT = ("predict", "_reduce")
_THEIR_PREDICT = ("predict", "decision_function", "_decision_function", "predict_proba")


class Encoding(BaseEstimator):  # type: ignore[misc]
    """The preprocessing of ``train`` as a pipeline step, from batches to features."""

    def __init__(self, learn: Callable[[Batch, Array], Encoder]) -> None:
        self.learn = learn

    @classmethod
    def fixed(cls, encoder: Encoder) -> Self:
        """Fitted, and the same after any further fit."""
        encoding = cls(lambda rows, labels: encoder)
        encoding.encoder_ = encoder
        return encoding

    def fit(self, X: Batch, y: Array) -> Self:
        self.fences_ = Fences.fit(self.learn(X, y), X, y)
        self.encoder_ = self.fences_.encoder
        return self

    def fit_transform(self, X: Batch, y: Array) -> Matrix | WithOutliers:
        features = self.fit(X, y).transform(X)
        self.prints_ = row_prints(features)  # Encoding the rows again to find copies is slow.
        return self.fences_.for_training(features, X)

    def transform(self, X: Batch) -> Matrix:
        return self.encoder_.encode(X)[0]


def deployed(model: Any) -> Any:
    """Without the wrappers that freeze or certify it, unless they change what it answers."""
    while isinstance(model, FrozenEstimator) or hasattr(type(model), "_deployed"):
        if has_own_predict(model):
            break
        model = model.estimator if isinstance(model, FrozenEstimator) else model._deployed
    return model


def steps_of(model: Any, *, is_fitted: bool = True) -> tuple[list[Any], Any]:
    """The transformers in order, and the classifier that follows them. A search is its winner."""
    *outer, last = wrappers_of(model, is_fitted=is_fitted)
    pipelines = [wrapper for wrapper in outer if type(wrapper) is Pipeline]
    return [step for pipeline in pipelines for step in _flat(pipeline.steps[:-1])], last


def wrappers_of(model: Any, *, is_fitted: bool = True) -> list[Any]:
    """The searches and pipelines from the outside in, and then the classifier."""
    model = deployed(model) if is_fitted else model
    if is_fitted and hasattr(model, "best_estimator_"):
        return [model, *wrappers_of(model.best_estimator_)]
    if type(model) is Pipeline:
        return [model, *wrappers_of(model.steps[-1][1], is_fitted=is_fitted)]
    return [model]


def predicts_by_own_scores(model: Any) -> bool:
    """Whether it ends in a classifier of ours, and no ``predict`` on the way is someone else's."""
    wrappers = wrappers_of(model)
    return isinstance(wrappers[-1], Classifier) and not any(map(has_own_predict, wrappers))


def has_own_predict(model: Any) -> bool:
    """Whether its ``predict`` is neither ours nor scikit-learn's, and so may do anything."""
    kinds = type(model).__mro__
    theirs = [kind for kind in kinds if not kind.__module__.startswith(("manyclass.", "sklearn."))]
    if len(theirs) == len(kinds):
        return True
    names = _OUR_PREDICT if isinstance(model, Classifier) else _THEIR_PREDICT
    definers = (next((kind for kind in kinds if name in vars(kind)), None) for name in names)
    return any(name in vars(model) for name in names) or any(kind in theirs for kind in definers)


def has_hidden_rule(model: Any) -> bool:
    """Whether any ``predict`` in it is someone else's. Trying it on some rows proves nothing."""
    wrappers = wrappers_of(model)
    return any(map(has_own_predict, [*wrappers, *getattr(wrappers[-1], "estimators_", ())]))


def require_own_scores(model: Any) -> None:
    """For a job that goes by the scores of a model of ours."""
    remedy = "Give a plain classifier, or count its answers with manyclass.certify."
    refuse_own_predict(wrappers_of(model), "its scores", remedy)


def refuse_own_predict(models: list[Any], taken: str, remedy: str) -> None:
    """``taken`` names what the job goes by in place of ``predict``."""
    for each in filter(has_own_predict, models):
        raise InputError(
            f"This {type(each).__name__} has a predict of its own, which {taken} would leave "
            f"behind. {remedy}"
        )


def _flat(steps: list[tuple[str, Any]]) -> list[Any]:
    found = []
    for _, step in steps:
        if type(step) is Pipeline:
            found += _flat(step.steps)
        elif step is not None and not isinstance(step, str):  # These stand for no step.
            found.append(step)
    return found


def transformed(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def frozen_assumptions(model: Any) -> tuple[str, ...]:
    """A clone keeps what a frozen step has learnt, so no split can keep rows from it."""
    parts = model.get_params(deep=True).values() if hasattr(model, "get_params") else ()
    return (_FROZEN_STEPS,) if any(isinstance(part, FrozenEstimator) for part in parts) else ()


def model_digest(model: Any) -> str:
    """Of all that the predictions depend on. Saving and loading one of ours leaves it the same."""
    front, last = steps_of(model)
    front = [step.encoder_ if isinstance(step, Encoding) else step for step in front]
    return steps_digest(front, fitted_of(last).head if isinstance(last, Classifier) else last)


def training_fingerprints(last: Any) -> Array | None:
    """Only our own classifiers remember their rows."""
    is_ours = isinstance(last, Classifier) and hasattr(last, "classes_")
    return fitted_of(last).info.fingerprints if is_ours else None


def count_rows(X: Any) -> int:
    try:
        return int(X.shape[0]) if sparse.issparse(X) else len(X)
    except TypeError:
        raise InputError(f"X must hold a row for each label, not be {X!r}.") from None


def as_rows(X: Any) -> Any:
    """In a form whose rows can be taken. A dense tensor stays one, since a model may need it."""
    if sparse.issparse(matrix := untensored(X)):
        return matrix.tocsr()
    has_rows = hasattr(X, "__getitem__") or not hasattr(X, "__array__")
    return X if has_rows else np.asarray(X)


def take(X: Any, rows: Integers) -> Any:
    return X.take(rows) if isinstance(X, Batch) else _safe_indexing(X, rows)


def stacked(blocks: Sequence[Any]) -> Any:
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack(list(map(sparse.csr_matrix, blocks)), "csr")
    return np.concatenate(blocks)


def take_each(arguments: Mapping[str, Any], n_rows: int, rows: Integers) -> dict[str, Any]:
    """The arguments of ``fit``, with those that have a value for each row cut to ``rows``."""

    def is_by_row(name: str, value: Any) -> bool:
        is_sized = hasattr(value, "__len__") and not isinstance(value, str | Mapping)
        return is_sized and not name.endswith("_val") and count_rows(value) == n_rows

    return {k: take(v, rows) if is_by_row(k, v) else v for k, v in arguments.items()}
