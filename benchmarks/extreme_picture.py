"""Accuracy against the time of the fit, with a panel for each set of extreme.py."""

from pathlib import Path

from matplotlib.figure import Figure

TUNED, ONE_FIT = "manyclass, tuning included", "manyclass, one fit"
STYLES = {
    TUNED: {"color": "#c0392b", "marker": "o"},
    ONE_FIT: {"color": "#c0392b", "marker": "o", "markerfacecolor": "white"},
    "Omikuji": {"color": "#2471a3", "marker": "s"},
    "napkinXC": {"color": "#1e8449", "marker": "^"},
    "PECOS": {"color": "#6c3483", "marker": "D"},
}


def draw(results: dict[str, dict[str, dict]], measure: str, path: Path) -> None:
    """``results`` maps a panel's title to each program's result."""
    figure = Figure(figsize=(3.2 * max(len(results), 2), 3.2), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for panel, (title, programs) in zip(panels, results.items(), strict=True):
        for program, result in programs.items():
            style = {"markersize": 9, "linestyle": "none", **STYLES[program]}
            panel.plot(result["cpu"], result["top_1"], label=program, **style)
        panel.margins(0.12)
        panel.set(title=title, xlabel="Seconds to train, on one thread", xlim=(0, None))
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(f"{measure} on test rows, %")
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=len(STYLES), frameon=False)
    figure.savefig(path, dpi=130)
