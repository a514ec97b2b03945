"""Looking inside any scikit-learn classifier: its preprocessing, and the model at its end."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from manyclass._core.errors import InputError
from manyclass._estimators.base import Classifier, fitted_of
from manyclass._runtime.guarantees import Guarantees
from manyclass._runtime.parts import steps_digest

# The methods that a call of predict may pass through.
_OUR_PREDICT = ("predict", "_reduce")
_THEIR_PREDICT = ("predict", "decision_function", "_decision_function", "predict_proba")


def deployed(model: Any) -> Any:
    """Without the wrappers that freeze or certify it, unless they change what it answers."""
    is_certifying = isinstance(model, BaseEstimator) and isinstance(model, Guarantees)
    if not (is_certifying or isinstance(model, FrozenEstimator)) or has_own_predict(model):
        return model
    if is_certifying:
        check_is_fitted(model)
    return deployed(model.estimator_ if is_certifying else model.estimator)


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
    remedy = "Give a plain classifier, or count its answers: certify(model.predict(X), y)."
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


def model_digest(model: Any) -> str:
    """Of all that the predictions depend on. Saving and loading one of ours leaves it the same."""
    front, last = steps_of(model)
    return steps_digest(front, fitted_of(last).head if isinstance(last, Classifier) else last)
