"""Generalisation bounds for many classes, as formulas and on a fitted model.

Start with :func:`bound_table`. The formulas take a :class:`Sample`, a :class:`Loss` and a
:class:`Ball`, and return a :class:`Bound`. They come from two papers:

- Lei, Dogan, Zhou and Kloft, *Data-dependent generalization bounds for multi-class classification*.
- Maximov and Reshetova, *Tight risk bounds for multi-class margin classifiers*.

On real data they are mostly vacuous. They explain; a :class:`manyclass.Certificate` signs off.
"""

from manyclass._bounds.ball import Ball
from manyclass._bounds.covering import (
    chaining_gap,
    covering_gap,
    covering_number_bound,
    norm_covering_gap,
    rademacher_complexity_bound,
    worst_case_complexity,
)
from manyclass._bounds.earlier import quadratic_gap, vector_contraction_gap
from manyclass._bounds.excess import excess_error_bound
from manyclass._bounds.gaussian import (
    GaussianAverages,
    block_gaussian_gap,
    gaussian_complexity_bound,
    gaussian_gap,
    schatten_gaussian_gap,
    split_gaussian_gap,
    tight_gaussian_gap,
)
from manyclass._bounds.losses import Loss, LossConstants
from manyclass._bounds.machines import machine_gap
from manyclass._bounds.margin_class import (
    kernel_margin_bound,
    margin_complexity_bound,
    scorer_margin_bound,
)
from manyclass._bounds.margins import margin_bound, row_margins
from manyclass._bounds.multi_label import MultiLabelLoss
from manyclass._bounds.rates import Rate, machine_rates, margin_rates
from manyclass._bounds.result import Bound
from manyclass._bounds.risk import error_bound, risk_bound
from manyclass._bounds.sample import Sample
from manyclass._bounds.structural import structural_risk
from manyclass._bounds.table import BoundTable
from manyclass._complexity.intervals import IntervalConstruction
from manyclass._plots.bounds import plot_gaps, plot_margins
from manyclass._workflows.bounds.summary import summarise
from manyclass._workflows.bounds.table import bound_table

__all__ = [
    "Ball",
    "Bound",
    "BoundTable",
    "GaussianAverages",
    "IntervalConstruction",
    "Loss",
    "LossConstants",
    "MultiLabelLoss",
    "Rate",
    "Sample",
    "block_gaussian_gap",
    "bound_table",
    "chaining_gap",
    "covering_gap",
    "covering_number_bound",
    "error_bound",
    "excess_error_bound",
    "gaussian_complexity_bound",
    "gaussian_gap",
    "kernel_margin_bound",
    "machine_gap",
    "machine_rates",
    "margin_bound",
    "margin_complexity_bound",
    "margin_rates",
    "norm_covering_gap",
    "plot_gaps",
    "plot_margins",
    "quadratic_gap",
    "rademacher_complexity_bound",
    "risk_bound",
    "row_margins",
    "schatten_gaussian_gap",
    "scorer_margin_bound",
    "split_gaussian_gap",
    "structural_risk",
    "summarise",
    "tight_gaussian_gap",
    "vector_contraction_gap",
    "worst_case_complexity",
]
