"""The sections that are a chart and a few words: accuracy, margins, calibration and tuning."""

import math
from itertools import pairwise

from manyclass._core.wording import counted
from manyclass._report.charts import Axis, Chart, linear_axis, log_axis, share_axis
from manyclass._report.markup import Content, Html, number, percent, table, tag
from manyclass._report.records import Accuracy, Calibration, Margins, Tuning

_LISTED_K = (1, 2, 3, 5, 10)
_LINE_STYLES = 8
_MOST_LISTED_TRIALS = 8


def accuracy(found: Accuracy) -> Content:
    first, last = found.top_k[0], found.top_k[-1]
    rows = [
        (
            "the first answer" if each.k == 1 else f"among the best {each.k}",
            percent(each.accuracy),
            f"{each.misses:,}",
        )
        for each in found.top_k
        if each.k in _LISTED_K or each is last
    ]
    log_loss = "" if found.log_loss is None else f", and the log loss is {found.log_loss:.3f}"
    listing = tag(
        "div",
        table(("The right label is", "Accuracy", "Misses"), rows, "tnn"),
        _words(
            f"Macro-F1, in which each class counts alike, is {found.macro_f1:.3f}{log_loss}. "
            f"Always answering the commonest label would be right on "
            f"{percent(found.commonest_share)}."
        ),
    )
    if last is first:
        return listing
    ticks = [(each.k, str(each.k)) for each in found.top_k]
    chart = Chart(
        Axis("k, the number of answers allowed", 0.6, last.k + 0.4, ticks),
        share_axis("Top-k accuracy", min(first.accuracy, 0.96), 1),
    )
    drawing = chart.drawn(
        f"Accuracy is {percent(first.accuracy)} at k = 1 and {percent(last.accuracy)} at "
        f"k = {last.k}",
        chart.line([(each.k, each.accuracy) for each in found.top_k]),
        [chart.dot(k, share, f"Top {k}: {percent(share)}") for k, share, _ in found.top_k],
    )
    return tag("div", listing, drawing, class_="pair")


def margins(found: Margins) -> Content:
    chart = Chart(
        linear_axis("Margin", found.edges[0], found.edges[-1], is_tight=True),
        linear_axis("Rows", 0, max(found.counts), least_step=1),
    )
    bars = [
        chart.bar(
            left,
            right,
            count,
            f"{number(left)} to {number(right)}: {counted(count, 'row')}",
            "right" if right > 0 else "wrong",
        )
        for (left, right), count in zip(pairwise(found.edges), found.counts, strict=True)
        if count
    ]
    summary = (
        f"The median is {number(found.median)}, and {percent(found.not_positive)} "
        "are at or below zero"
    )
    zero = chart.line([(0, 0), (0, chart.y.high)], "guide")
    ties = f", of which {found.ties:,} exactly at zero" if found.ties else ""
    tails = f" The outer bars include {counted(found.beyond, 'row')} further out."
    return [
        chart.drawn(f"Histogram of margins. {summary}", bars, zero),
        _words(
            "A row's margin is the score of its right label minus the best other score. "
            f"Below zero, the model is wrong. {summary}{ties}.{tails * bool(found.beyond)}"
        ),
    ]


def calibration(found: Calibration | None) -> Content:
    if found is None:
        return _words("This model gives scores and no probabilities, so none can be checked.")
    chart = Chart(share_axis("Probability given to the first answer"), share_axis("Share right"))
    marks = [chart.line([(0, 0), (1, 1)], "guide")]
    for rows, stated, right, low, high in found.bins:
        hint = f"{counted(rows, 'row')}: {percent(stated)} stated, {percent(right)} right"
        marks += [
            chart.line([(stated, low), (stated, high)], "whisker"),
            chart.dot(stated, right, hint),
        ]
    summary = (
        f"On average the model states {percent(found.confidence)}, and is right on "
        f"{percent(found.accuracy)}."
    )
    return [
        chart.drawn(f"Reliability diagram. {summary}", marks),
        _words(
            f"{summary} Dots below the diagonal mean too much confidence; bars are 95% intervals. "
            f"The mean distance from it (expected calibration error) is "
            f"{100 * found.error:.1f} points."
        ),
    ]


def tuning(found: Tuning | str) -> Content:
    if isinstance(found, str):
        return _words(found)
    scores = [trial.score for trial in found.trials]
    chart = Chart(
        log_axis(f"{found.setting} (larger fits more closely)", [t.setting for t in found.trials]),
        linear_axis(found.score[0].upper() + found.score[1:], min(scores), max(scores)),
    )
    marks, legend = [], []
    for place, curve in enumerate(dict.fromkeys(trial.curve for trial in found.trials)):
        trials = sorted(trial for trial in found.trials if trial.curve == curve)
        points = [(math.log10(trial.setting), trial.score) for trial in trials]
        drawn = [chart.line(points)]
        for point, trial in zip(points, trials, strict=True):
            hint = f"{_setting(found, trial.curve, trial.setting)}: {number(trial.score, 4)}"
            drawn += [chart.dot(*point, hint, s) for s in ("chosen", "dot")[not trial.is_chosen :]]
        style = f"series-{place % _LINE_STYLES}"
        marks.append(tag("g", drawn, class_=style))
        legend.append(tag("li", curve, class_=style))
    summary = f"Tuning tried {counted(len(scores), 'setting')}"
    if chosen := next((trial for trial in found.trials if trial.is_chosen), None):
        summary += (
            f", and chose {_setting(found, chosen.curve, chosen.setting)} (ringed), "
            f"whose {found.score} is {number(chosen.score)}"
        )
    rows = [
        [tag("b" if is_chosen else "span", text) for text in (number(setting), f"{score:.4f}")]
        for _, setting, score, is_chosen in sorted(found.trials)
    ]
    is_listed = len(legend) == 1 and len(rows) <= _MOST_LISTED_TRIALS
    words = [
        table((found.setting, chart.y.title), rows, "tn") if is_listed else None,
        _words(
            f"{summary}. {'Higher' if found.is_more_better else 'Lower'} is better. "
            "These figures come from the time of training, and not from this report's rows. "
            "They rank the settings, and promise nothing."
        ),
        tag("ul", legend, class_="legend") if len(legend) > 1 else None,
    ]
    return tag("div", tag("div", words), chart.drawn(summary, marks), class_="pair")


def _setting(found: Tuning, curve: str, value: float) -> str:
    return f"{curve}{' and ' * bool(curve)}{found.setting} = {number(value)}"


def _words(text: str) -> Html:
    return tag("p", text, class_="note")
