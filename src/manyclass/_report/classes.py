"""The sections on single classes: the worst, the most confused pairs, and the search."""

from collections.abc import Sequence

from manyclass._core.wording import counted
from manyclass._report.markup import Content, Html, joined, name, percent, table, tag
from manyclass._report.records import ClassResult, Report

_LISTED = 10
_SHORT_NAME = 60
_WRAPPING = 80  # Bytes of an entry's own tags.
_BUDGET = 4_400_000  # Bytes for the list of classes, which keeps the page under 5 MB.


def worst(report: Report) -> Content:
    places = [place for place in report.worst_first[:_LISTED] if report.classes[place].wrong]
    if not places:
        return tag("p", "No row of a class that the model knows was wrong.", class_="note")
    rows = [
        (link(report, place), f"{each.wrong:,} of {each.rows:,}", percent(each.recall))
        for place in places
        for each in [report.classes[place]]
    ]
    note = "Ranked by how surely the error rate is high, so 18 wrong of 20 comes before 1 of 1."
    headings = ("Class", "Missed" if report.is_multi_label else "Wrong", "Recall")
    return [table(headings, rows, "tnn"), tag("p", note, class_="note")]


def confused(report: Report) -> Content:
    if not report.confusions:
        return tag("p", "No class was taken for another.", class_="note")
    rows = [
        ([link(report, actual), " → ", link(report, predicted)], f"{count:,}", f"{reverse:,}")
        for actual, predicted, count, reverse in report.confusions[:_LISTED]
    ]
    note = "“Back” counts the rows that were mistaken the other way round."
    if report.is_multi_label:
        note = f"A row counts if it misses the one label and wrongly gets the other. {note}"
    headings = ("Class → taken for", "Rows", "Back")
    return [table(headings, rows, "tnn"), tag("p", note, class_="note")]


def mistakes(report: Report) -> Content:
    if not report.mistakes:
        return tag("p", "There is no wrong answer to show.", class_="note")
    rows = [
        (
            [name(each.cells), " "] * bool(each.cells) + [tag("span", each.place, class_="note")],
            name(each.label, _SHORT_NAME),
            name(each.answer, _SHORT_NAME),
            [[" · " * bool(at), _reason(text)] for at, text in enumerate(each.reasons)],
        )
        for each in report.mistakes
    ]
    note = "Some of the surest wrong answers, no two alike. Often it is the label that is wrong."
    headings = ("Row", "Label", "Answer", "Because of")
    return [table(headings, rows, "tttt"), tag("p", note, class_="note")]


def _reason(text: str) -> Html:
    """A punctuation mark is a word to the model, and must not pass for the page's own."""
    return name(text if any(map(str.isalnum, text)) else f"“{text}”", _SHORT_NAME)


def search(report: Report) -> Content:
    entries, n_detailed = _entries(report)
    notes = [
        "Open a class to see what it is taken for, and its most telling features. Recall is the "
        "share of its rows that were found; precision is the share of its answers that were right.",
        report.about_features,
    ]
    if is_cut := n_detailed < len(report.classes):
        notes.append(_what_is_left_out(len(report.classes), len(entries), n_detailed))
    first_order = "weak" if is_cut else "name"  # So that the first classes can be opened.
    orders = {"name": "By name", "weak": "Weakest first", "rows": "Most rows first"}
    controls = tag(
        "div",
        tag("input", type="search", id="query", placeholder="Find a class", aria_label="Class"),
        tag(
            "select",
            [
                tag("option", text, value=value, selected=value == first_order)
                for value, text in orders.items()
            ],
            id="order",
            aria_label="Order",
        ),
        id="controls",
        hidden=True,
    )
    headings = [tag("span", text) for text in ("Class", "Rows", "Recall", "Precision")]
    return [
        [tag("p", note, class_="note") for note in notes],
        controls,
        tag("div", headings, class_="headings"),
        tag("div", entries, id="class-list"),
        tag(
            "p",
            tag("span", counted(len(entries), "class", "classes"), id="count", role="status"),
            tag("button", "Show more", id="more", type="button", hidden=True),
            class_="note tally",
        ),
    ]


def _what_is_left_out(n_classes: int, n_listed: int, n_detailed: int) -> str:
    if n_listed == n_classes:
        return f"To keep the page small, only the {n_detailed:,} weakest classes can be opened."
    return (
        f"To keep the page small, the {n_listed:,} weakest of {n_classes:,} classes are listed, "
        f"and {n_detailed:,} of them can be opened."
    )


def _entries(report: Report) -> tuple[list[Html], int]:
    """In the classes' order. Where the budget is short, the weakest are served first."""
    reserve = _BUDGET // 8  # For bodies, however many summaries there are.
    room, summaries = _BUDGET - reserve, {}
    for rank, place in enumerate(report.worst_first):
        summary = _summary(report.classes[place])
        if room < (size := len(summary.encode()) + _WRAPPING):
            break
        room -= size
        summaries[place] = rank, summary
    room, bodies = room + reserve, {}
    for place in summaries:
        body = _body(report, report.classes[place])
        if (room := room - len(body.encode())) < 0:
            break
        bodies[place] = body
    entries = [
        tag(
            "details",
            summary,
            bodies.get(place),
            id=f"class-{place}",
            data_weak=rank,
            data_rows=report.classes[place].rows,
            open=place == 0 and place in bodies,
        )
        for place, (rank, summary) in sorted(summaries.items())
    ]
    return entries, len(bodies)


def _summary(result: ClassResult) -> Html:
    figures = (f"{result.rows:,}", percent(result.recall), percent(result.precision))
    return tag("summary", tag("span", name(result.label)), [tag("span", each) for each in figures])


def _body(report: Report, result: ClassResult) -> Html:
    mistakes: Content
    if result.wrong:
        answers = [
            tag("li", link(report, place), tag("span", f"{count:,}"))
            for place, count in result.taken_for
        ]
        what = "wrong, most often taken for" if answers else "missed"
        mistakes = [
            tag("h3", f"{result.wrong:,} of {result.rows:,} {what}"),
            tag("ul", answers),
        ]
    else:
        mistakes = tag("h3", "No row was wrong" if result.rows else "No row has this label")
    return tag("div", _features(result.features), tag("div", mistakes))


def _features(features: Sequence[tuple[str, float]]) -> Html:
    if not features:
        return joined(None)
    largest = abs(features[0][1])
    form = ".2f" if 0.3 <= largest < 100 else ".2g"
    items = [
        tag(
            "li",
            tag("span", f"{weight:+{form}}".replace("-", "\N{MINUS SIGN}")),
            tag("i", style=f"width:{abs(weight) / largest:.0%}"),
            name(feature, _SHORT_NAME),
            class_="against" if weight < 0 else None,
        )
        for feature, weight in features
    ]
    return tag("div", tag("h3", "Most telling features"), tag("ol", items))


def link(report: Report, place: int) -> Html:
    return tag("a", name(report.classes[place].label, _SHORT_NAME), href=f"#class-{place}")
