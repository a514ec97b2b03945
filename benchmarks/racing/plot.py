"""Suboptimality against time: a panel for each problem, and a line for each library's best."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from racing.tables import best_of, lead

_COLOURS = {
    "manyclass": "#0b62c4",
    "Cyanure": "#d9730d",
    "scikit-learn": "#6b7280",
    "LIBLINEAR": "#1b9e77",
}
_COLUMNS = 4
_TOP = 3.0


def draw(results: dict, path: Path) -> None:
    records = [r for r in results["rows"].values() if r["kind"] != "block" and r["entries"]]
    if not records:
        return
    n_columns = min(_COLUMNS, len(records) + 1)
    n_rows = math.ceil((len(records) + 1) / n_columns)
    figure = Figure(figsize=(2.75 * n_columns, 2.2 * n_rows + 0.3), layout="constrained")
    panels = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False).ravel()
    lines = {}
    for panel, record in zip(panels, records, strict=False):
        lines |= _panel(panel, record)
    for panel in panels[len(records) :]:
        panel.set_axis_off()
    labels = sorted(lines, key=lambda label: label not in _COLOURS)
    panels[len(records)].legend(map(lines.get, labels), labels, loc="center", frameon=False)
    figure.supxlabel("Seconds on one thread. In bold, the lead over the fastest peer.", fontsize=10)
    figure.supylabel("Relative distance from the optimum", fontsize=10)
    figure.savefig(path, dpi=140)


def _panel(panel, record: dict) -> dict:
    """The lines that it drew, by their label."""
    target, lines, times = record["target"], {}, []
    for library, colour in _COLOURS.items():
        if not ((best := best_of(record, library)) and best[1]["curve"]):
            continue
        entry, width = best[1], 2.4 if library == "manyclass" else 1.5
        seconds, excess = _path(entry, target)
        (lines[library],) = panel.plot(seconds, excess, color=colour, linewidth=width)
        face = colour if entry["arrived"] else "white"
        panel.plot(seconds[-1], min(excess[-1], _TOP), "o", color=colour, mfc=face, clip_on=False)
        times += [seconds[0], seconds[-1]] if library == "manyclass" else [seconds[-1]]
    lines["target"] = panel.axhline(target, color="black", linewidth=0.7, linestyle=":")
    style = {"color": "black", "marker": "o", "mfc": "white", "linestyle": ""}
    (lines["stopped short of it"],) = panel.plot([], [], **style)
    panel.set(xscale="log", yscale="log", ylim=(2e-5, _TOP), yticks=[1e-4, 1e-2, 1])
    if times:
        panel.set_xlim(min(min(times) / 1.5, max(times) / 80), 1.5 * max(times))
    panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_minor_locator(NullLocator())
    panel.spines[["top", "right"]].set_visible(False)
    panel.tick_params(labelsize=8.5)
    loss = "Crammer-Singer" if record["loss"] == "crammer_singer" else "logistic"
    title = f"{record['data'].replace('_', ' ')}\n{loss}, {record['shape'][2]:,} classes"
    panel.set_title(title, fontsize=9.5, loc="left")
    ahead = lead(record).replace("x", "\N{MULTIPLICATION SIGN}")
    panel.set_title(
        f"{ahead}\n", fontsize=11, loc="right", weight="bold", color=_COLOURS["manyclass"]
    )
    return lines


def _path(entry: dict, target: float) -> tuple[np.ndarray, np.ndarray]:
    """The best so far, up to the time in the table. A line that arrives ends on the target."""
    end = [entry["seconds"], target if entry["arrived"] else entry["excess"]]
    before = [point for point in entry["curve"] if point[0] < end[0] and point[1] > end[1]]
    seconds, excess = np.transpose([*before, end])
    return seconds, np.minimum.accumulate(excess)
