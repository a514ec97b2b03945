"""Optional dependencies, imported when they are first needed."""

from importlib import import_module
from typing import Any


class MissingExtraError(ImportError):
    """A feature needs a package that the base install leaves out."""


def require(module: str, extra: str, purpose: str) -> Any:
    """Import ``module``, or say which extra brings it. ``purpose`` begins the sentence."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}, which cannot be imported ({error}). "
            f'Add the extra "{extra}": pip install "manyclass[{extra}]".'
        ) from error
