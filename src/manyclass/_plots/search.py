"""A picture of a search's table."""

from typing import Any

import numpy as np

from manyclass._core.extras import require


def plot_search(results: dict[str, list[Any]], column: str, title: str, ax: Any) -> Any:
    pyplot = require("matplotlib.pyplot", "plot", "A plot")
    ax = ax or pyplot.subplots(layout="constrained")[1]
    p, radii, values = (np.array(results[name], float) for name in ("p", "radius", column))
    exponents = np.unique(p)
    colours = pyplot.get_cmap("viridis")(np.linspace(0, 0.9, len(exponents)))
    for exponent, colour in zip(exponents, colours, strict=True):
        name = f"p = {exponent:g}".replace("inf", "∞")
        ax.plot(radii[p == exponent], values[p == exponent], ".-", color=colour, label=name)
    chosen = results["chosen"].index(True)
    ax.plot(radii[chosen], values[chosen], "ro", markersize=11, fillstyle="none", label="chosen")
    is_spread = values.min() > 0 and values.max() > 20 * values.min()
    ax.set(xscale="log", yscale="log" if is_spread else "linear", xlabel="radius")
    ax.set_ylabel(title.replace("_", " "))
    ax.legend(frameon=False, fontsize="small", ncols=2)
    return ax
