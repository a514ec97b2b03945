"""Norms, by the name that ``norm=`` takes. A new norm is one file and one line here."""

from collections.abc import Callable

from manyclass._norms.base import Norm
from manyclass._norms.block import BlockNorm

NORMS: dict[str, Callable[[float], Norm]] = {"block": BlockNorm}
