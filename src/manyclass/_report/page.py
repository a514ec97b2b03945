"""The whole page: one file, which asks the network for nothing."""

import base64
import hashlib
from importlib.resources import files

from manyclass._core.wording import counted
from manyclass._report import classes, figures, statements, tags
from manyclass._report.abstention import abstention
from manyclass._report.levels import levels
from manyclass._report.markup import Content, Html, name, tag
from manyclass._report.records import Report, Tagging

_CONTENTS = {
    "accuracy": "Accuracy",
    "head": "Head and tail",
    "margins": "Margins",
    "calibration": "Calibration",
    "abstention": "Abstention",
    "levels": "Hierarchy",
    "tuning": "Tuning",
    "worst": "Worst classes",
    "classes": "Class search",
    "bounds": "Bounds",
    "model": "Model and data",
}


def page(report: Report) -> str:
    script = _asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # A second guard behind the escaping: the browser runs this one script, and fetches nothing.
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", report.title),
        tag("link", rel="icon", href="data:,"),  # Or the browser would ask a server for one.
        tag("style", _asset("page.css")),
        tag("script", script),
    )
    body = tag("body", _header(report), tag("main", _sections(report)))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _header(report: Report) -> Html:
    noun = ("label", "labels") if report.is_multi_label else ("class", "classes")
    subject = [
        f"{counted(len(report.classes), *noun)}, measured on ",
        f"{counted(report.accuracy.rows, 'row')} of ",
        name(report.data_name),
    ]
    return tag("header", tag("h1", report.title), tag("p", subject))


def _sections(report: Report) -> Content:
    facts = [(tag("dt", heading), tag("dd", text)) for heading, text in report.facts]
    signing = tag("div", [tag("span", t) for t in ("Name", "Signature", "Date")], class_="signing")
    calibration = figures.calibration(report.calibration)
    lacking: tuple[str, ...]
    if isinstance(found := report.accuracy, Tagging):
        lacking, measured = (
            ("margins", "abstention"),
            [
                _section("accuracy", "Measures on these rows", tags.measures(found)),
                _section("head", "Head and tail of the labels", tags.head_and_tail(report, found)),
                _section("calibration", "Calibration", tag("div", calibration, class_="pair")),
            ],
        )
    else:
        assert report.margins
        assert report.abstention
        margins = _section("margins", "Margin distribution", figures.margins(report.margins))
        lacking, measured = (
            ("head",),
            [
                _section("accuracy", "Top-k accuracy on these rows", figures.accuracy(found)),
                _pair(margins, _section("calibration", "Calibration", calibration)),
                _section("abstention", "Abstention", abstention(report.abstention)),
            ],
        )
    if report.levels:
        content = levels(report.levels, is_multi_label=report.is_multi_label)
        measured.append(_section("levels", "Levels of the hierarchy", content))
    else:
        lacking += ("levels",)
    contents = [
        tag("a", text, href=f"#{key}") for key, text in _CONTENTS.items() if key not in lacking
    ]
    return [
        _section("certificate", "Certificate", statements.guarantee(report)),
        tag("nav", contents),
        [tag("p", caution, class_="caution") for caution in report.cautions],
        measured,
        _section("tuning", "Tuning path", figures.tuning(report.tuning)),
        _pair(
            _section("worst", "Worst classes", classes.worst(report)),
            _section("confused", "Most confused pairs", classes.confused(report)),
        ),
        _section("mistakes", "Example mistakes", classes.mistakes(report)),
        _section("classes", "Classes and their features", classes.search(report)),
        _section("bounds", "Generalisation bounds", statements.bounds(report.bounds)),
        _section("model", "Model and data", [tag("dl", facts), signing]),
    ]


def _section(key: str, heading: str, content: Content) -> Html:
    return tag("section", tag("h2", heading), content, id=key)


def _pair(left: Html, right: Html) -> Html:
    return tag("div", left, right, class_="pair")


def _asset(file_name: str) -> Html:
    return Html(files("manyclass._report").joinpath(file_name).read_text(encoding="utf-8"))
