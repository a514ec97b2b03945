"""Norms, by the name that ``norm=`` takes. A new norm is one file and one line here."""

from collections.abc import Callable

from manyclass._norms.base import Norm
from manyclass._norms.block import BlockNorm
from manyclass._norms.entrywise import COEFFICIENTS, EntrywiseNorm
from manyclass._norms.schatten import SchattenNorm

# Each is made from the exponent p. At 2 they are all one norm, and solvers know it by one name.
NORMS: dict[str, Callable[[float], Norm]] = {
    "block": BlockNorm,
    "schatten": lambda p: BlockNorm(2) if p == 2 else SchattenNorm(p),
    COEFFICIENTS: lambda p: BlockNorm(2) if p == 2 else EntrywiseNorm(p),
}
