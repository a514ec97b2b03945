"""The record of every bound on one model and one sample, and how it is shown."""

import json
import textwrap
from dataclasses import dataclass, field, fields
from html import escape
from itertools import groupby
from typing import Any

from manyclass._bounds.ball import Ball, family, norm_name
from manyclass._bounds.losses import AnyLoss
from manyclass._bounds.result import Bound, error_name, plain, rounded_up, verdict
from manyclass._bounds.sample import Sample
from manyclass._core.arrays import Floats
from manyclass._core.wording import counted

_TERMS = ("observed", "complexity", "confidence")
_COLUMNS = ("Bound", "Result", "Source", "Loss", *map(str.capitalize, _TERMS), "Remarks")
_IS_NUMBER = (True, False, False, False, True, True, True, False)
_WIDTH = 100
_LEGEND = [
    'A bound is the sum of its three terms; each figure is rounded up. "ramp m" is the ramp loss '
    'of width m, and "margin m" the share of rows whose margin is at most m.',
    "A bound that is vacuous at every m is shown at one common m, not at the trivial value near 1.",
    "The rows needed assume that the weights, their margins and the rows' lengths stay the same.",
]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BoundTable:
    """What :func:`bound_table` returns. Print it, show it in a notebook, or export it.

    Attributes
    ----------
    bounds : tuple of Bound
        Those on the error, tightest first, and then those on the surrogate risk. The proven ones
        all hold at once with chance ``1 - delta``, so taking the least is free.
    skipped : tuple of Bound
        The results that do not apply, each with its ``reason``.
    sample, ball, loss
        What the formulas were given. The ball's radius is the weights' own norm.
    margins : array
        Each row's margin over its ``top_k``-th best rival; minus infinity for an unknown label.
    margin : float
        Where the bounds that are vacuous at every margin are shown.
    observed_error : float
        The share of these rows whose margin is not above zero.
    mean_loss : float or None
        The mean of ``loss`` over these rows; None if it has no value on some, or for these weights.
    delta : float
        The chance that any of the proven bounds is wrong.
    top_k : int
        A row is an error unless its label is among so many best.
    caveats : tuple of str
        Ways in which this model may break the bounds' assumptions.
    """

    bounds: tuple[Bound, ...]
    skipped: tuple[Bound, ...]
    sample: Sample
    ball: Ball
    loss: AnyLoss
    margins: Floats = field(repr=False)
    margin: float
    mean_loss: float | None
    delta: float
    top_k: int
    caveats: tuple[str, ...] = ()

    @property
    def observed_error(self) -> float:
        return float((self.margins <= 0).mean())

    @property
    def tightest(self) -> Bound | None:
        """The least proven bound on the error."""
        quantity = error_name(self.top_k)
        return next((b for b in self.bounds if b.is_proven and b.quantity == quantity), None)

    @property
    def assumptions(self) -> tuple[str, ...]:
        """Those of all the bounds, each once."""
        return tuple(dict.fromkeys(note for bound in self.bounds for note in bound.assumptions))

    def to_dict(self) -> dict[str, Any]:
        """Plain values that strict JSON can hold. Its ``"bounds"`` load into a data frame."""
        sizes = {item.name: getattr(self.sample, item.name) for item in fields(Sample) if item.repr}
        sizes["row_limit"] = None if sizes["row_limit"] == float("inf") else sizes["row_limit"]
        p = None if family(self.ball) == "custom" else plain(self.ball.p)
        return {
            "sample": sizes,
            "ball": {"norm": family(self.ball), "p": p, "radius": self.ball.radius},
            "loss": str(self.loss),
            "mean_loss": self.mean_loss,
            "observed_error": self.observed_error,
            "top_k": self.top_k,
            "delta": self.delta,
            "margin": self.margin,
            "tightest": self.tightest and self.tightest.to_dict(),
            "bounds": [bound.to_dict() for bound in self.bounds],
            "skipped": [bound.to_dict() for bound in self.skipped],
            "assumptions": list(self.assumptions),
            "caveats": list(self.caveats),
        }

    def to_json(self) -> str:
        """The text of :meth:`to_dict`."""
        return json.dumps(self.to_dict(), allow_nan=False)

    def __str__(self) -> str:
        lines = [_wrapped(text, heading.ljust(10)) for heading, text in _overview(self)]
        rows = {title: [_COLUMNS, *map(_cells, bounds)] for title, bounds in _sections(self)}
        for title, section in rows.items():
            widths = [max(map(len, column)) for column in zip(*section, strict=True)]
            lines += ["", title]
            for row in section:
                layout = zip(row, widths, _IS_NUMBER, strict=True)
                cells = [c.rjust(width) if right else c.ljust(width) for c, width, right in layout]
                lines.append("  ".join(cells).rstrip())
        for title, notes in _notes(self):
            lines += ["", title, *(_wrapped(note, "- ") for note in notes)]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        parts = [f"<b>{escape(name)}.</b> {escape(text)}<br>" for name, text in _overview(self)]
        parts = ["<p>", *parts, "</p>"]
        for title, bounds in _sections(self):
            caption = f'<caption style="text-align:left"><b>{escape(title)}</b></caption>'
            parts.append(f"<table>{caption}<thead>{_html_row('th', _COLUMNS)}</thead><tbody>")
            parts += [*(_html_row("td", _cells(bound)) for bound in bounds), "</tbody></table>"]
        for title, notes in _notes(self):
            items = "".join(f"<li>{escape(note)}</li>" for note in notes)
            parts.append(f"<details><summary>{escape(title)}</summary><ul>{items}</ul></details>")
        return '<div class="manyclass-bounds">' + "\n".join(parts) + "</div>"


def _overview(table: BoundTable) -> list[tuple[str, str]]:
    sample, what = table.sample, error_name(table.top_k)
    features = counted(sample.n_features, "feature") if sample.n_features else "a kernel"
    shape = f"{counted(sample.n_rows, 'row')}, {sample.n_classes:,} classes, {features}"
    loss = "" if table.mean_loss is None else f", mean {table.loss} loss {table.mean_loss:.4g}"
    if (best := table.tightest) is None:
        summary = f"No proven bound on the {what} applies."
    elif best.is_vacuous:
        summary = (
            f"Every proven bound on the {what} is vacuous, as is usual on real data. "
            "A certificate from held-out rows gives a useful one."
        )
    else:
        summary = f"The {what} is at most {rounded_up(best.value)}, under the assumptions below."
    return [
        ("Sample", f"{shape}; the longest row is {sample.longest_row:.4g}"),
        ("Weights", f"{table.ball.radius:.4g} in the {norm_name(table.ball)}"),
        ("Observed", f"{what} {table.observed_error:.4g}{loss}"),
        ("Verdict", summary),
        *(("Caution", caveat) for caveat in table.caveats),
    ]


def _sections(table: BoundTable) -> list[tuple[str, list[Bound]]]:
    chance = f"all bounds hold at once, except with chance {table.delta:g}"
    return [
        (f"Bounds on the {quantity} ({chance})", list(bounds))
        for quantity, bounds in groupby(table.bounds, lambda bound: bound.quantity)
    ]


def _cells(bound: Bound) -> tuple[str, ...]:
    loss = bound.loss or ""
    if "margin" in bound.details:
        loss += f" {bound.details['margin']:.3g}"
    terms = (rounded_up(bound.terms[name]) for name in _TERMS)
    return rounded_up(bound.value), bound.name, bound.source, loss, *terms, verdict(bound)


def _notes(table: BoundTable) -> list[tuple[str, list[str]]]:
    by_reason: dict[str, dict[str, None]] = {}
    for bound in table.skipped:
        by_reason.setdefault(bound.reason or "", {})[f"{bound.name} ({bound.source})"] = None
    skipped = [f"{'; '.join(names)}: {reason}" for reason, names in by_reason.items()]
    lists = [
        ("Reading the table", _LEGEND),
        ("Not applicable", skipped),
        ("Assumptions", list(table.assumptions)),
    ]
    return [(title, notes) for title, notes in lists if notes]


def _wrapped(text: str, heading: str) -> str:
    indent = " " * len(heading)
    return textwrap.fill(
        text, _WIDTH, initial_indent=heading, subsequent_indent=indent, break_on_hyphens=False
    )


def _html_row(tag: str, cells: tuple[str, ...]) -> str:
    sides = ("right" if is_number else "left" for is_number in _IS_NUMBER)
    return "<tr>{}</tr>".format(
        "".join(
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
    )
