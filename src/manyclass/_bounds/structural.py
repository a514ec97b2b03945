"""The structural risk, eq. 33 of Lei et al. It ranks models, and bounds nothing."""

import math

from manyclass._bounds.sample import Sample
from manyclass._core import checks


def structural_risk(
    sample: Sample, mean_loss: float, frobenius_norm: float, risk_weight: float = 0.5
) -> float:
    """Lei et al., eq. 33: ``mean_loss + risk_weight * frobenius_norm * longest row / sqrt(n)``.

    It ranks models, and is no bound: Corollary 9 has thousands where ``risk_weight`` stands.
    """
    weight = checks.number("risk_weight", risk_weight)
    norm = checks.number("frobenius_norm", frobenius_norm)
    charge = weight * size_charge(norm, sample.longest_row, sample.n_rows)
    return checks.number("mean_loss", mean_loss) + charge


def size_charge(frobenius_norm: float, longest_row: float, n_rows: float) -> float:
    """The term that ``risk_weight`` multiplies. Weighted rows count by their total weight."""
    return frobenius_norm * longest_row / math.sqrt(n_rows)
