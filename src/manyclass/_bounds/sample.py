"""The few numbers of a sample that the bounds depend on."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from manyclass._core import checks
from manyclass._core.errors import InputError
from manyclass._numerics.lp import lp_norm

ESTIMATED_SPECTRUM = "An upper estimate stands in for the spectrum, which can only loosen a bound."
_SIZES = ("sum_of_squares", "longest_row", "top_eigenvalue", "row_limit")


@dataclass(frozen=True)
class Sample:
    """A summary of labelled rows. :func:`summarise` measures one; or write down your own.

    Give at least one of the sizes. Each that is left out is bounded from above by the others.
    With a kernel, a row's squared length is K(x, x). An intercept is a constant feature, and
    counts in every size.

    Parameters
    ----------
    n_rows, n_classes : int
        The numbers of training rows and of classes.
    n_features : int, optional
        The number of features, if it is known.
    sum_of_squares : float, optional
        The sum of the rows' squared lengths.
    longest_row : float, optional
        The greatest length among these rows.
    top_eigenvalue : float, optional
        Of the sum of x x' over the rows, or of their Gram matrix.
    eigenvalues : array, optional
        All non-zero ones of that matrix.
    row_limit : float, optional
        A length that no row can ever exceed, seen or not. A sample's maximum is no such limit.
    is_kernel : bool
        Whether the rows lie in a kernel's feature space.
    is_spectrum_exact : bool
        False if ``top_eigenvalue`` is an upper estimate.
    """

    n_rows: int
    n_classes: int
    n_features: int | None = None
    sum_of_squares: float = math.inf
    longest_row: float = math.inf
    top_eigenvalue: float = math.inf
    eigenvalues: Any = field(default=None, repr=False, compare=False)
    row_limit: float = math.inf
    is_kernel: bool = False
    is_spectrum_exact: bool = True

    def __post_init__(self) -> None:
        known: dict[str, Any] = {
            name: checks.number(name, getattr(self, name), may_be_infinite=True) for name in _SIZES
        }
        n = known["n_rows"] = checks.whole("n_rows", self.n_rows)
        known["n_classes"] = checks.whole("n_classes", self.n_classes, 2)
        if self.n_features is not None:
            known["n_features"] = checks.whole("n_features", self.n_features)

        def fill(name: str, upper: float) -> None:
            known[name] = float(upper) if known[name] == math.inf else known[name]

        if self.eigenvalues is not None:
            spectrum = known["eigenvalues"] = checks.floats("eigenvalues", self.eigenvalues)
            if spectrum.ndim != 1 or not (
                spectrum.size and 0 <= spectrum.min() <= spectrum.max() < math.inf
            ):
                raise InputError("eigenvalues must be a list of finite numbers of 0 or more.")
            fill("sum_of_squares", spectrum.sum())
            fill("top_eigenvalue", spectrum.max())
        fill("longest_row", min(known["row_limit"], math.sqrt(known["sum_of_squares"])))
        fill("sum_of_squares", n * known["longest_row"] * known["longest_row"])
        if known["sum_of_squares"] == math.inf:
            raise InputError("Give sum_of_squares, longest_row, row_limit or eigenvalues.")
        if known["longest_row"] > known["row_limit"]:
            raise InputError(
                f"A row has length {known['longest_row']:.6g}, which is above the row limit of "
                f"{known['row_limit']:.6g} (any constant feature counts in both). Raise row_limit, "
                "or leave it out."
            )
        if known["top_eigenvalue"] == math.inf:
            known |= {"top_eigenvalue": known["sum_of_squares"], "is_spectrum_exact": False}
        for name, value in known.items():
            object.__setattr__(self, name, value)

    def _with_rows(self, n_rows: float) -> "Sample":
        """What a sample of that size would look like, if its rows were like these."""
        if n_rows == self.n_rows:
            return self
        growth = checks.whole("n_rows", n_rows) / self.n_rows
        return replace(
            self,
            n_rows=int(n_rows),
            sum_of_squares=self.sum_of_squares * growth,
            top_eigenvalue=self.top_eigenvalue * growth,
            eigenvalues=None if self.eigenvalues is None else self.eigenvalues * growth,
        )


def singular_norm(sample: Sample, s: float) -> float:
    """The l_s norm, s >= 2, of the rows' singular values; without them, the most it can be."""
    if sample.eigenvalues is not None:
        return lp_norm(np.sqrt(sample.eigenvalues), s)
    return math.pow(sample.top_eigenvalue, 0.5 - 1 / s) * math.pow(sample.sum_of_squares, 1 / s)
