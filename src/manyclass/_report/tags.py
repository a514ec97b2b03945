"""The sections on several labels a row: the measures, and the head and the tail of the labels."""

from collections.abc import Sequence

from manyclass._report.classes import link
from manyclass._report.markup import Content, Html, percent, table, tag
from manyclass._report.records import Report, Tagging


def measures(found: Tagging) -> Content:
    ranked = [(str(k), *map(percent, shares)) for k, *shares in found.at_k]
    sets = [
        ("Precision", percent(found.precision)),
        ("Recall", percent(found.recall)),
        ("Micro-F1", f"{found.micro_f1:.3f}"),
        ("Macro-F1", f"{found.macro_f1:.3f}"),
        ("Hamming loss", f"{found.hamming_loss:.3g}"),
    ]
    left = [
        table(("Best k", "Precision", "Recall", "nDCG", "PSP"), ranked, "tnnnn"),
        _note(
            "Precision is the share of a row's best k labels that are true, and recall the share "
            "of its true labels that are among them. nDCG rewards true labels for coming early. "
            "PSP, the propensity-scored precision, counts rare labels for more."
        ),
    ]
    right = [
        table(("The labels that rows get", ""), sets, "tn"),
        _note(
            f"A row gets every label whose probability is {found.threshold:.3g} or more. In "
            "macro-F1 each label counts alike, so the rare ones decide it."
        ),
    ]
    return tag("div", tag("div", left), tag("div", right), class_="pair")


def head_and_tail(report: Report, found: Tagging) -> Content:
    n_true = max(sum(band.true for band in found.bands), 1)
    bands = [
        (
            band.name,
            f"{band.labels:,}",
            percent(band.true / n_true),
            percent(band.right / band.true if band.true else None),
            percent(band.right / band.given if band.given else None),
        )
        for band in found.bands
    ]
    counted_in = "Training rows" if found.has_training_counts else "Rows here"
    return [
        table((counted_in, "Labels", "Share", "Recall", "Precision"), bands, "tnnnn"),
        _note(
            "A few common labels are the head, and the many rare ones the tail. The share is that "
            "of all true labels on these rows. The lists below have the commonest and the rarest "
            "of the labels that occur here."
        ),
        tag(
            "div",
            _labels(report, "Head", counted_in, found.head),
            _labels(report, "Tail", counted_in, found.tail) if found.tail else None,
            class_="pair",
        ),
    ]


def _labels(report: Report, title: str, counted_in: str, found: Sequence[tuple[int, int]]) -> Html:
    rows = [
        (link(report, place), f"{count:,}", f"{each.rows - each.wrong:,} of {each.rows:,}")
        for place, count in found
        for each in [report.classes[place]]
    ]
    return tag("div", table((title, counted_in, "Found"), rows, "tnn"))


def _note(text: str) -> Html:
    return tag("p", text, class_="note")
