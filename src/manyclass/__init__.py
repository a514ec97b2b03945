"""Fast, self-tuning classifiers for many classes, with certified error bounds.

The names in ``__all__``, here and in ``bounds``, ``complexity`` and ``exchange``, are the public
interface. Modules that start with an underscore are not.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING  # Type checkers know it by this name only.

from manyclass._core.errors import InputError, ModelFileError
from manyclass._core.version import __version__

if TYPE_CHECKING:
    from manyclass import bounds, complexity, exchange
    from manyclass._certificates.back_off import BackOff
    from manyclass._certificates.certificate import Certificate
    from manyclass._certificates.conformal.sets import LabelSets
    from manyclass._certificates.tails import rows_needed
    from manyclass._estimators.certified import CertifiedClassifier
    from manyclass._estimators.kernel import KernelClassifier
    from manyclass._estimators.linear import LinearClassifier
    from manyclass._estimators.multi_label import MultiLabelClassifier
    from manyclass._estimators.search import NormSearch
    from manyclass._readers.data_file import DataFile
    from manyclass._runtime.model import Model
    from manyclass._workflows.audit.auditing import Audit, audit
    from manyclass._workflows.certify.certification import calibrate, certify, verify
    from manyclass._workflows.compression import compress
    from manyclass._workflows.evaluation import Evaluation, MultiLabelEvaluation, evaluate
    from manyclass._workflows.explain.explanation import Explanation, explain
    from manyclass._workflows.explain.strongest import strongest_features
    from manyclass._workflows.model_files import load, save
    from manyclass._workflows.reporting.report import report
    from manyclass._workflows.train.training import train
    from manyclass._workflows.updating import update
    from manyclass._workflows.watching.comparison import Comparison, compare
    from manyclass._workflows.watching.monitoring import Monitoring, monitor

__all__ = [
    "Audit",
    "BackOff",
    "Certificate",
    "CertifiedClassifier",
    "Comparison",
    "DataFile",
    "Evaluation",
    "Explanation",
    "InputError",
    "KernelClassifier",
    "LabelSets",
    "LinearClassifier",
    "Model",
    "ModelFileError",
    "Monitoring",
    "MultiLabelClassifier",
    "MultiLabelEvaluation",
    "NormSearch",
    "__version__",
    "audit",
    "bounds",
    "calibrate",
    "certify",
    "compare",
    "complexity",
    "compress",
    "evaluate",
    "exchange",
    "explain",
    "load",
    "monitor",
    "report",
    "rows_needed",
    "save",
    "strongest_features",
    "train",
    "update",
    "verify",
]

# Imported on first use, so that ``manyclass --help`` waits for neither Numba nor scikit-learn.
_HOMES = {
    "Audit": "_workflows.audit.auditing",
    "BackOff": "_certificates.back_off",
    "Certificate": "_certificates.certificate",
    "CertifiedClassifier": "_estimators.certified",
    "Comparison": "_workflows.watching.comparison",
    "DataFile": "_readers.data_file",
    "Evaluation": "_workflows.evaluation",
    "Explanation": "_workflows.explain.explanation",
    "KernelClassifier": "_estimators.kernel",
    "LabelSets": "_certificates.conformal.sets",
    "LinearClassifier": "_estimators.linear",
    "Model": "_runtime.model",
    "Monitoring": "_workflows.watching.monitoring",
    "MultiLabelClassifier": "_estimators.multi_label",
    "MultiLabelEvaluation": "_workflows.evaluation",
    "NormSearch": "_estimators.search",
    "audit": "_workflows.audit.auditing",
    "calibrate": "_workflows.certify.certification",
    "certify": "_workflows.certify.certification",
    "compare": "_workflows.watching.comparison",
    "compress": "_workflows.compression",
    "evaluate": "_workflows.evaluation",
    "explain": "_workflows.explain.explanation",
    "load": "_workflows.model_files",
    "monitor": "_workflows.watching.monitoring",
    "report": "_workflows.reporting.report",
    "rows_needed": "_certificates.tails",
    "save": "_workflows.model_files",
    "strongest_features": "_workflows.explain.strongest",
    "train": "_workflows.train.training",
    "update": "_workflows.updating",
    "verify": "_workflows.certify.certification",
}
_SUBMODULES = ("bounds", "complexity", "exchange")

# Tracebacks then name them as a user would catch them.
InputError.__module__ = ModelFileError.__module__ = __name__

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _import_module(f"manyclass.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'manyclass' has no attribute {name!r}")
        return getattr(_import_module(f"manyclass.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
