"""Saving a bound table's plots."""

from pathlib import Path

from manyclass._bounds.table import BoundTable
from manyclass._core.atomic import check_output, replacing
from manyclass._core.errors import InputError
from manyclass._core.extras import require
from manyclass._plots.bounds import overview_figure

_FORMATS = (".png", ".svg", ".pdf")


def check_plot_path(path: Path, *inputs: Path | None) -> None:
    """Refuse before any work is done."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot draw {path}. End its name in {', '.join(_FORMATS)}.")
    check_output(path, *inputs)
    require("matplotlib.figure", "plot", "A plot")


def save_plots(table: BoundTable, path: Path) -> None:
    figure = overview_figure(table)
    with replacing(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower())
