"""Saving and loading. scikit-learn is imported only for a file that holds an estimator."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts
from manyclass._store.container import MALFORMED
from manyclass._store.model_file import Saved, inconsistent, read_model, write_model

if TYPE_CHECKING:
    from manyclass._estimators.base import Classifier
    from manyclass._estimators.certified import CertifiedClassifier
    from manyclass._estimators.search import NormSearch


def save(
    model: "Model | Classifier | CertifiedClassifier | NormSearch", path: str | os.PathLike[str]
) -> None:
    """Write a model or a fitted classifier to exactly ``path``, without pickle.

    Of a search, the winner is written. An older file stays whole until the new one is complete.
    """
    if isinstance(model, Model):
        return write_model(Path(path), Saved(model._parts))
    from manyclass._estimators.saving import as_saved

    return write_model(Path(path), as_saved(model))


@overload
def load(path: str | os.PathLike[str], *, as_model: Literal[True]) -> Model: ...
@overload
def load(
    path: str | os.PathLike[str], *, as_model: bool = False
) -> "Model | Classifier | CertifiedClassifier": ...
def load(
    path: str | os.PathLike[str], *, as_model: bool = False
) -> "Model | Classifier | CertifiedClassifier":
    """Read what :func:`save` or ``manyclass train`` wrote, as the same kind of object.

    With ``as_model``, a saved estimator becomes a :class:`Model` too, which needs neither
    scikit-learn nor Numba. Raises :class:`ModelFileError` if the file is damaged, too large, or
    from a newer version.
    """
    saved = read_model(Path(path))
    if as_model or saved.kind == "model":
        return Model(saved.parts)
    from manyclass._estimators.saving import as_estimator

    try:
        return as_estimator(saved)
    except MALFORMED as error:
        raise inconsistent(Path(path), error) from None


def load_parts(path: Path) -> Parts:
    return read_model(path).parts


def model_path(model: Any) -> Path | None:
    return Path(model) if isinstance(model, str | os.PathLike) else None


def loaded(model: Any) -> Any:
    """A model file's path goes wherever a model goes."""
    return load(path) if (path := model_path(model)) else model


def any_parts(model: Any) -> Parts:
    """Of a model file, a :class:`Model` or an estimator."""
    if path := model_path(model):
        return load_parts(path)
    if isinstance(model, Model):
        return model._parts
    from manyclass._estimators.adapters import parts_of

    return parts_of(model)
