"""Take a model to LIBLINEAR, ONNX or scikit-learn, or bring one from there.

An export predicts the model's labels, but where rounding decides between two classes. It carries
no certificate, since a certificate speaks of the model's own arithmetic.
"""

import os
from pathlib import Path
from typing import Any, Literal

from manyclass._core.atomic import check_output
from manyclass._estimators.adapters import parts_of
from manyclass._estimators.linear import LinearClassifier
from manyclass._exchange import export as _export
from manyclass._exchange import liblinear_reader as _liblinear_reader
from manyclass._exchange import scikit_learn as _scikit_learn
from manyclass._workflows import model_files as _model_files

__all__ = ["export", "from_sklearn", "read_liblinear", "to_sklearn"]


def export(
    model: Any,
    output: str | os.PathLike[str],
    *,
    format: Literal["liblinear", "onnx"] | None = None,
    number_labels: bool = False,
) -> None:
    """Write a model for LIBLINEAR or an ONNX runtime. It takes the raw, unscaled numbers.

    What the format cannot hold, such as a text column, raises :class:`InputError`.

    Parameters
    ----------
    model : Model, fitted classifier, or the path of a model file
        Also the result of a search, or whatever :func:`from_sklearn` takes.
    output : path
        Where to write the model.
    format : {"liblinear", "onnx"}, optional
        By default, the one that ``output`` ends in.
        The ONNX graph has the float32 input ``X``. Its outputs are ``label``, then
        ``probabilities`` if the model gives them, then ``scores``.
    number_labels : bool
        LIBLINEAR's labels are integers. Write each class as its place in ``classes_``, from 0.
    """
    check_output(Path(output), _model_files.model_path(model))
    parts = parts_of(_scikit_learn.as_ours(_model_files.loaded(model)))
    _export.export(parts, Path(output), format, number_labels=number_labels)


def read_liblinear(path: str | os.PathLike[str]) -> LinearClassifier:
    """The classifier in a model file of LIBLINEAR's, to predict with, save or certify.

    The file does not say how it was fitted, so the parameters are None or ``"unknown"``, and
    ``objective_`` and ``gap_`` are None. LIBLINEAR's feature 1 is the first column.
    """
    return _liblinear_reader.read_liblinear(Path(path))


def from_sklearn(estimator: Any) -> LinearClassifier:
    """A classifier with the scores of a fitted scikit-learn linear model.

    ``estimator`` may be a search, or a pipeline whose earlier steps are scalers, which are folded
    into the weights. Probabilities are kept if they are the softmax of the scores. As with
    :func:`read_liblinear`, the result claims no parameters, objective or gap.
    """
    return _scikit_learn.from_scikit_learn(estimator)


def to_sklearn(model: Any) -> Any:
    """A scikit-learn model that predicts as ``model`` does, from the raw, unscaled numbers.

    It is a ``LogisticRegression`` with the same probabilities or, if the model gives none, a
    ``LinearSVC``. Only its fitted attributes are set: its parameters do not describe the fit.
    """
    return _scikit_learn.to_scikit_learn(
        parts_of(_scikit_learn.as_ours(_model_files.loaded(model)))
    )


def __dir__() -> list[str]:
    return list(__all__)
