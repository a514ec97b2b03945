"""From the options of ``train`` to the classifier that they describe."""

from typing import Any

from manyclass._core.errors import InputError
from manyclass._core.memory import parse_bytes
from manyclass._estimators.base import Classifier
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.search import NormSearch, grid_of
from manyclass._training.parameters import check_parameters

# The options of a search, and the names of NormSearch's parameters for them.
_SEARCH = {"select": "select", "grid_p": "p", "grid_radius": "radius", "risk_weight": "risk_weight"}


def classifier_for(options: dict[str, Any]) -> Classifier | NormSearch:
    """Its parameters are checked, so that a mistake does not wait for the data to be read."""
    classifier = _single({name: value for name, value in options.items() if name not in _SEARCH})
    if not (given := [name for name in _SEARCH if options.get(name) is not None]):
        return classifier
    if "select" not in given:
        raise InputError(f"{given[0]} belongs to a search. Name its rule with select (--select).")
    if classifier.C is not None or classifier.radius is not None or classifier.p != 2:
        raise InputError(
            "A search chooses p and the radius, and has no C. Give the values to try as "
            "grid_p and grid_radius (--grid-p, --grid-radius)."
        )
    if options.get("checkpoint") is not None:
        raise InputError("A search of p and the radius keeps no checkpoint. Leave it out.")
    search = NormSearch(classifier, **{_SEARCH[name]: options[name] for name in given})
    grid_of(search)
    return search


def _single(options: dict[str, Any]) -> Classifier:
    kind = KernelClassifier if "kernel" in options else LinearClassifier
    if strange := sorted(options.keys() - kind().get_params().keys()):
        if strange[0] in LinearClassifier().get_params():
            raise InputError(f"{strange[0]} is for linear models. Leave it out, or the kernel.")
        is_for_kernels = strange[0] in KernelClassifier().get_params()
        raise InputError(
            f"{strange[0]} " + ("needs a kernel." if is_for_kernels else "is no option.")
        )
    if options.get("kernel") == "precomputed":
        raise InputError(
            "A precomputed kernel cannot be scaled, or have rows held out. "
            "Fit KernelClassifier on it in Python, and save that."
        )
    if isinstance(options.get("memory"), str):
        options = options | {"memory": parse_bytes(options["memory"])}
    classifier = kind(**options)
    check_parameters(classifier.get_params(deep=False))
    return classifier
