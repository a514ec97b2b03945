"""The sections that promise something: the certificate, and the generalisation bounds."""

import math
from collections.abc import Sequence

from manyclass._bounds.ball import norm_name
from manyclass._bounds.result import Bound, error_name, rounded_up, verdict
from manyclass._bounds.table import BoundTable
from manyclass._certificates.certificate import Certificate, exact_percent
from manyclass._core.wording import counted
from manyclass._report.markup import Content, Html, name, number, percent, table, tag
from manyclass._report.records import Check, Report

_LONG_SENTENCE = 70
_LISTED_BOUNDS = 5
_METHODS = {
    "holdout": "the exact binomial bound",
    "transfer": "a transfer bound",
    "pac_bayes": "an anchored PAC-Bayes bound",
    "pac_bayes_data_free": "a data-free PAC-Bayes bound",
    "margin": "a margin bound",
    "pick_to_learn": "a Pick-to-Learn compression bound",
}


def guarantee(report: Report) -> Content:
    found = report.guarantee
    if not found.certificates:
        return [
            tag("p", "This model has no certificate.", class_="sentence"),
            tag(
                "p",
                "None is stored with it, and these rows cannot give one, because they trained it. "
                "Make the report on rows that the model has never seen.",
            ),
        ]
    first, *others = found.certificates
    sentence = _sentence(first)
    meaning = (
        f"A row is an error unless its label is among the model's best {first.top_k} answers. "
        if first.top_k > 1
        else "The error is the share of new rows on which the first answer is wrong or tied. "
    )
    if first.measure:
        meaning = "It is about new rows. A label that the model does not know counts as missed. "
    meaning += (
        f"{'Each bound' if others else 'A bound'} that is made in this way is too "
        f"{'high' if first.measure else 'low'} at most {exact_percent(first.delta)} of the time. "
        "It covers all classes together: one class can do much worse."
    )
    source = "Stored with the model" if found.is_stored else "Made for this report"
    failed = [check for check in found.checks if check.is_contradicted]
    assumptions = dict.fromkeys(text for each in found.certificates for text in each.assumptions)
    return [
        tag("p", sentence, class_="sentence" + " long" * (len(sentence) > _LONG_SENTENCE)),
        [tag("p", _sentence(other), class_="further") for other in others],
        _contradiction(failed, report.data_name) if failed else None,
        tag("p", meaning, class_="note"),
        tag("h3", "Where it comes from"),
        tag("p", f"{source}: {_origin(first)}.", list(map(_further_origin, others))),
        tag("h3", "It holds if"),
        tag("ul", [tag("li", text) for text in assumptions]),
        _agreement(found.checks, report.data_name) if found.checks and not failed else None,
    ]


def _sentence(certificate: Certificate) -> str:
    text = str(certificate)
    if text.startswith(error_name(certificate.top_k)):
        return f"The {text}."
    return f"{text[0].upper()}{text[1:]}."


def _origin(certificate: Certificate) -> str:
    method = _METHODS.get(certificate.method, f"the method {certificate.method}")
    method = "a betting bound" if "the betting bound" in certificate.delta_spent else method
    return f"{method}, {certificate.basis}"


def _further_origin(certificate: Certificate) -> str:
    if certificate.measure:
        return f" For {counted(certificate.top_k, 'tag')}, it is {_origin(certificate)}."
    errors = counted(certificate.errors, "error")
    return f" The bound on the {error_name(certificate.top_k)} rests on {errors}."


def _agreement(checks: Sequence[Check], data_name: str) -> Content:
    finding = f" the {_observed(checks)}, which does not contradict the certificate"
    if any(check.is_above for check in checks):
        finding += ": where it is above the bound, chance can explain that"
    return [tag("h3", "Checked on new rows"), tag("p", "On ", name(data_name), finding, ".")]


def _contradiction(failed: Sequence[Check], data_name: str) -> Html:
    return tag(
        "div",
        tag(
            "p",
            tag("strong", "These rows contradict the certificate. "),
            ["On ", name(data_name), f" the {_observed(failed)}: too high to put down to chance. "],
            "They may differ in kind from the rows behind the certificate. If the model will meet "
            "rows like these, go by what they certify:",
        ),
        [tag("p", tag("strong", _sentence(check.again))) for check in failed],
        class_="caution",
    )


def _observed(checks: Sequence[Check]) -> str:
    return " and the ".join(
        f"{error_name(again.top_k)}{' of the first tag' * bool(again.measure)} is "
        f"{percent(again.errors / again.rows)} "
        f"({again.errors:,} of {counted(again.rows, again.unit)})"
        for again, *_ in checks
    )


def bounds(found: BoundTable | str) -> Content:
    if isinstance(found, str):
        return tag("p", f"They could not be evaluated: {found}", class_="note")
    if (best := found.tightest) is None:
        summary = "No proven bound on the error applies to this model."
    elif best.is_vacuous:
        summary = (
            "Every proven bound is vacuous here: it puts the error at 100% or more, which is true "
            "of any model. That is usual on real data, and is no fault of this model."
        )
    else:
        summary = f"The tightest proven bound on the error is {_size(best)}."
    setting = (
        "These theorems, of Lei et al. and of Maximov and Reshetova, bound the error of every "
        "model with weights of this size, so they are far looser than a certificate. They are "
        f"evaluated on this report's {counted(found.sample.n_rows, 'row')}, for weights of size "
        f"{number(found.ball.radius, 4)} in the {norm_name(found.ball)}. The proven ones all hold "
        f"at once, with {exact_percent(found.delta, of_rest=True)} confidence."
    )
    useful = [bound for bound in found.bounds if _is_useful(bound)][:_LISTED_BOUNDS]
    others = [bound for bound in found.bounds if bound not in useful]
    skipped = dict.fromkeys(f"{each.name} ({each.source}): {each.reason}" for each in found.skipped)
    about = tag("p", setting, class_="note")
    caveats = [tag("p", text, class_="note") for text in found.caveats]
    heading = counted(len(others), "more bound" if useful else "bound")
    return [
        tag("p", summary),
        [about, caveats, _bound_table(useful)] if useful else None,
        _folded(heading, [None if useful else about, _bound_table(others)]) if others else None,
        _folded("Their assumptions", _items([*found.caveats, *found.assumptions]))
        if found.bounds
        else None,
        _folded("Results that do not apply", _items(list(skipped))) if skipped else None,
    ]


def _is_useful(bound: Bound) -> bool:
    """Whether it tells the page's signer anything about the error."""
    return bound.is_proven and bound.quantity.endswith("error") and not bound.is_vacuous


def _bound_table(listed: Sequence[Bound]) -> Html:
    rows = [
        (
            [each.name, tag("small", each.source, f"; {each.loss} loss" if each.loss else None)],
            [tag("b", f"{each.quantity} ≤ {_size(each)}"), tag("small", _remarks(each))],
        )
        for each in listed
    ]
    return table(("Result", "Bound"), rows, "tt")


def _size(bound: Bound) -> str:
    """An error is a percentage, as all over the page: a bare 22.3 would be read as 22.3%."""
    if not bound.quantity.endswith("error") or math.isinf(100 * bound.value):
        return rounded_up(bound.value)
    return f"{rounded_up(math.nextafter(100 * bound.value, math.inf))}%"


def _remarks(bound: Bound) -> str:
    remarks = verdict(bound)
    if bound.target is None:
        return remarks
    return remarks.replace(f"below {bound.target:g}", f"below {exact_percent(bound.target)}")


def _items(texts: Sequence[str]) -> Html:
    return tag("ul", [tag("li", text) for text in texts], class_="note")


def _folded(heading: str, content: Content) -> Html:
    return tag("details", tag("summary", heading), content)
