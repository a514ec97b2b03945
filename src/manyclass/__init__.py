"""Fast, self-tuning classifiers for many classes, with certified error bounds.

The names in ``__all__`` are the public interface. Modules that start with an underscore are not.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from manyclass._core.errors import InputError, ModelFileError
from manyclass._core.version import __version__

if _TYPE_CHECKING:
    from manyclass._certificates.certificate import Certificate
    from manyclass._estimators.kernel import KernelClassifier
    from manyclass._estimators.linear import LinearClassifier
    from manyclass._estimators.model import Model
    from manyclass._store.model_file import load, save
    from manyclass._workflows.evaluation import Evaluation, evaluate
    from manyclass._workflows.training import train

__all__ = [
    "Certificate",
    "Evaluation",
    "InputError",
    "KernelClassifier",
    "LinearClassifier",
    "Model",
    "ModelFileError",
    "__version__",
    "evaluate",
    "load",
    "save",
    "train",
]

# Imported on first use, so that ``manyclass --help`` waits for neither Numba nor scikit-learn.
_HOMES = {
    "Certificate": "_certificates.certificate",
    "Evaluation": "_workflows.evaluation",
    "KernelClassifier": "_estimators.kernel",
    "LinearClassifier": "_estimators.linear",
    "Model": "_estimators.model",
    "evaluate": "_workflows.evaluation",
    "load": "_store.model_file",
    "save": "_store.model_file",
    "train": "_workflows.training",
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'manyclass' has no attribute {name!r}")
        return getattr(_import_module(f"manyclass.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
