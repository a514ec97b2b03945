"""The distribution of the margins, and the gaps against the classes, the rows and p."""

from typing import Any

import numpy as np

from manyclass._bounds.ball import family, norm_name
from manyclass._bounds.catalogue import AXES, gap_curves
from manyclass._bounds.losses import Loss
from manyclass._bounds.margins import Observed
from manyclass._bounds.result import error_name
from manyclass._bounds.table import BoundTable
from manyclass._core import checks
from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError
from manyclass._core.extras import require

_STYLES = {  # One colour for each line of proof. Dashes tell its members apart.
    "split Gaussian": ("#0072B2", "-"),
    "tight Gaussian": ("#0072B2", "--"),
    "Gaussian": ("#0072B2", ":"),
    "block Gaussian": ("#009E73", "-"),
    "Schatten Gaussian": ("#009E73", "-"),
    "Gaussian, as printed": ("#009E73", "--"),
    "vector contraction": ("#CC79A7", "-"),
    "quadratic": ("#555555", "-"),
    "chaining": ("#E69F00", "-"),
    "covering": ("#D55E00", ":"),
    "norm covering": ("#D55E00", "-"),
    "covering, as printed": ("#000000", (0, (1, 4))),
}
_P_TICKS = {"1": 1.0, "1.33": 4 / 3, "2": 2.0, "4": 4.0, "∞": np.inf}


def plot_margins(margins: Any, *, ax: Any = None) -> Any:
    """Draw the share of rows at or below each margin, and the mean ramp loss. Returns the axes.

    ``margins`` is a :class:`BoundTable`, or an array from :func:`row_margins`.
    """
    table = margins if isinstance(margins, BoundTable) else None
    observed = Observed(table.margins if table else margins, None, None)
    finite = observed.sorted[np.isfinite(observed.sorted)]
    low, high = np.quantile(finite, [0.002, 0.998]) if len(finite) else (0.0, 0.0)
    room = 0.05 * (max(high, 0) - min(low, 0)) or 1.0
    places = np.linspace(min(low, 0) - room, max(high, 0) + room, 600)
    error = float(observed.share_within(np.zeros(1))[0])

    ax = _axes(ax)
    ax.plot(places, observed.share_within(places), color="#0072B2", label="rows at or below it")
    widths = places[places > 0]
    ax.plot(widths, observed.ramp_risk(widths), "--", color="#D55E00", label="ramp loss that wide")
    what = error_name(table.top_k if table else 1)
    ax.plot([0], [error], "o", color="black", label=f"observed {what}, {error:.3g}")
    ax.axvspan(places[0], 0, color="0.93", zorder=0)
    ax.set(xlabel="margin", ylabel="share of rows", xlim=places[[0, -1]], ylim=(-0.02, 1.02))
    ax.set_title(f"Margins of {observed.n_rows:,} rows")
    ax.legend(fontsize="small")
    return ax


def plot_gaps(table: BoundTable, against: str = "classes", *, ax: Any = None) -> Any:
    """Draw the gaps of the model's loss against "classes", "rows" or "p". Returns the axes.

    A gap is the complexity term of a bound on the risk. The radius and the rows' lengths stay as
    they are, and a grey line marks the model itself.
    """
    checks.one_of("against", against, AXES)
    if not isinstance(table, BoundTable):
        raise InputError("plot_gaps draws a BoundTable. Make one with bound_table.")
    values, here = _span(table, against)
    curves = gap_curves(table.sample, table.loss, table.ball, against, values.tolist())
    ax = _axes(ax)
    places = 1 - 1 / values if against == "p" else values
    for name, sizes in curves.items():
        colour, dashes = _STYLES.get(name, ("0.5", "-"))
        marker = "o" if np.isfinite(sizes).sum() == 1 else None
        ax.plot(places, sizes, color=colour, linestyle=dashes, marker=marker, label=name)
    ax.axvline(1 - 1 / here if against == "p" else here, color="0.8", zorder=0)
    if against == "p":
        ax.set_xticks([1 - 1 / p for p in _P_TICKS.values()], list(_P_TICKS))
    else:
        ax.set_xscale("log")
    if any((sizes > 0).any() for sizes in curves.values()):
        ax.set_yscale("log")
    norm = norm_name(table.ball)
    norm = norm.partition(" with")[0] if against == "p" else norm
    ax.set(xlabel=against, ylabel=f"gap of the {table.loss} loss")
    ax.set_title(f"Radius {table.ball.radius:.3g} in the {norm}")
    if curves:
        ax.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def overview_figure(table: BoundTable) -> Any:
    """All the plots that apply, on a figure that needs no display."""
    axes = ["rows"] if family(table.ball) == "custom" else AXES
    figure = require("matplotlib.figure", "plot", "A plot").Figure(
        figsize=(14, 4.5 * (len(axes) + 1) // 2), layout="constrained"
    )
    first, *others = figure.subplots((len(axes) + 1) // 2, 2).ravel()
    plot_margins(table, ax=first)
    for against, ax in zip(axes, others, strict=True):
        plot_gaps(table, against, ax=ax)
    return figure


def _span(table: BoundTable, against: str) -> tuple[Floats, float]:
    """The values to draw, and the model's own."""
    if against == "p":
        return np.append(1 / np.linspace(1, 0, 41)[:-1].round(3), np.inf), table.ball.p
    if against == "rows":
        n = table.sample.n_rows
        return np.unique(np.geomspace(max(n / 100, 1), 1e6 * n, 40).round()), n
    c, loss = table.sample.n_classes, table.loss
    least = loss.k + 1 if isinstance(loss, Loss) and loss.name == "top_k" else 2
    return np.unique(np.geomspace(least, max(1e8, c), 40).round()), c


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    pyplot = require("matplotlib.pyplot", "plot", "A plot")
    return pyplot.subplots(figsize=(8, 4.5), layout="constrained")[1]
