"""From the options of ``train`` to the classifier that they describe."""

from typing import Any

from manyclass._core.errors import InputError
from manyclass._estimators.base import Classifier
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.parameters import check_parameters


def classifier_for(options: dict[str, Any]) -> Classifier:
    kind = KernelClassifier if "kernel" in options else LinearClassifier
    if strange := sorted(options.keys() - kind().get_params().keys()):
        is_for_kernels = strange[0] in KernelClassifier().get_params()
        raise InputError(
            f"{strange[0]} " + ("needs a kernel." if is_for_kernels else "is no option.")
        )
    if options.get("kernel") == "precomputed":
        raise InputError(
            "A precomputed kernel cannot be scaled, or have rows held out. "
            "Fit KernelClassifier on it in Python, and save that."
        )
    classifier = kind(**options)
    check_parameters(classifier.get_params(deep=False))
    return classifier
