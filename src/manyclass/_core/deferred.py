"""SciPy and Arrow, imported on first use. A model answers rows in memory without either."""

import sys
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from manyclass._core.extras import MissingExtraError

_FEW_ROWS = 8  # Plain Python is through with these before a library has started.
_MANY_ROWS = 64  # These may be the first of many more, which repay the import.


class _Deferred:
    def __init__(self, module: str, purpose: str) -> None:
        self._module, self._purpose = module, purpose
        self._package = module.partition(".")[0]
        self._found: Any = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.imported(), name)

    def imported(self) -> Any:
        try:
            self._found = self._found or import_module(self._module)
        except ImportError as error:
            raise MissingExtraError(
                f"{self._purpose} needs {self._package}, which cannot be imported ({error}). "
                "Add all that files need: pip install pyarrow scipy charset-normalizer filelock. "
                "Without them, a model takes texts, dictionaries, lists and NumPy arrays."
            ) from error
        return self._found

    @cached_property
    def is_installed(self) -> bool:
        try:
            return find_spec(self._package) is not None
        except ImportError:
            return False

    def is_faster_for(self, n_rows: int) -> bool:
        if n_rows <= _FEW_ROWS or not self.is_installed:
            return False
        return n_rows >= _MANY_ROWS or self._module in sys.modules


class _DeferredSparse(_Deferred):
    def issparse(self, value: object) -> bool:
        """Until SciPy is imported, nothing can be one of its matrices."""
        return bool(sys.modules.get(self._module) and self.imported().issparse(value))


pa = _Deferred("pyarrow", "A file of rows, or a data frame,")
pc = _Deferred("pyarrow.compute", "A file of rows, or a data frame,")
sparse = _DeferredSparse("scipy.sparse", "A LIBSVM file, or a sparse matrix,")
