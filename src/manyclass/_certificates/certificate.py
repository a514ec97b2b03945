"""The record of a certified error bound."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from decimal import ROUND_FLOOR, Context, Decimal
from html import escape
from typing import Any, Literal, Self, TypeAlias

import msgspec

from manyclass._core.added_fields import added_field
from manyclass._core.errors import InputError
from manyclass._core.ranges import Chance, Count, PositiveCount, Share
from manyclass._core.wording import counted, percent_at_most, quoted

INDEPENDENT_ROWS = "The rows are independent draws from the distribution that the model will meet."
RAW_ROWS = (
    "No scaling, feature or parameter was fitted to these rows, or chosen by them, in advance."
)
NOT_PICKED = "The model was not picked from several runs by their certificates."

Unit: TypeAlias = Literal["row", "group"]
Measure: TypeAlias = Literal["precision_at_k", "recall_at_k", "precision", "recall", "f1"]


@dataclass(frozen=True)
class ClassBound:
    """The errors among this label's rows, and the bound on their true rate."""

    label: Any
    rows: Count
    errors: Count
    upper: Share


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """With confidence ``1 - delta``, the model's top-k error on new rows is at most ``upper``.

    ``str(certificate)`` is that sentence, with the bound rounded up. With several labels a row it
    says that ``measure`` is at least ``lower``.

    Attributes
    ----------
    upper : float
        The bound, from 0 to 1. At 1 it is vacuous.
    delta : float
        The chance, over the draw of the data, that the bound is wrong.
    top_k : int
        A row is an error unless its label is among the model's ``top_k`` best.
    method : str
        "holdout", "transfer", "pac_bayes", "pac_bayes_data_free", "margin" or "pick_to_learn".
    rows, errors : int
        The counts that the bound rests on.
    unseen_rows : int
        How many of those errors have a label that the model never saw.
    basis : str
        What ``rows`` and ``errors`` count, in words.
    terms : dict
        The method's other counts, and the parts of the bound.
    delta_spent : dict
        What each part of ``delta`` paid for.
    assumptions : tuple of str
        What must hold for the sentence to be true.
    unit : {"row", "group"}
        With "group", the bound is on a random row of a new group, so groups count equally.
    per_class : tuple
        For per-class bounds, which hold all at once: each class's ``label``, ``rows``, ``errors``
        and ``upper``. The certificate's own ``upper`` is then the largest.
    threshold, answered : float or None
        For abstention: the model answers where its largest probability is above ``threshold``.
        That is at least the share ``answered`` of inputs, and ``upper`` is the error among them.
        With several labels, ``threshold`` is the probability from which a label is given.
    measure : str or None
        With several labels a row: "precision_at_k", "recall_at_k", "precision", "recall" or "f1".
        ``errors`` then counts the rows on which it is not perfect.
    lower : float or None
        The bound on ``measure``; ``upper`` is one minus it.
    settings : dict
        The seed and the options that :func:`manyclass.verify` needs to compute it again.
    model_hash, data_hash : str
        SHA-256 digests of the model, and of the rows that the bound was computed from.
    """

    upper: Share
    delta: Chance
    top_k: PositiveCount = 1
    method: str
    rows: Count
    errors: Count
    unseen_rows: Count = 0
    basis: str
    terms: Mapping[str, float] = field(default_factory=dict, hash=False)
    delta_spent: Mapping[str, Share] = field(hash=False)
    assumptions: tuple[str, ...]
    unit: Unit = "row"
    per_class: tuple[ClassBound, ...] = field(default=(), repr=False)
    threshold: Share | None = None
    answered: Share | None = None
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    model_hash: str = ""
    data_hash: str = ""
    measure: Measure | None = added_field(None)  # noqa: RUF009
    lower: Share | None = added_field(None)  # noqa: RUF009

    def __post_init__(self) -> None:
        """A record may come from a file, and its sentence must still make sense."""
        shares = [self.upper, self.delta, self.threshold or 0, self.answered or 0]
        shares += [*self.delta_spent.values(), *(bound.upper for bound in self.per_class)]
        if not (all(0 <= share <= 1 for share in shares) and 0 <= self.errors <= self.rows):
            raise ValueError("a certificate's field is out of range")
        if (self.measure is None) != (self.lower is None) or (
            self.lower is not None and self.upper != 1 - self.lower
        ):
            raise ValueError("a certificate's lower bound does not match its other fields")
        if self.measure in ("precision", "recall") and "cap" not in self.terms:
            raise ValueError("a certificate does not say how many labels of a row it counts")
        if self.measure == "precision_at_k" and not 0 <= self.terms.get("observed", -1) <= 1:
            raise ValueError("a certificate does not say what share of the tags were right")

    @property
    def is_vacuous(self) -> bool:
        """Whether the bound is 100%, which is true of every model."""
        return self.upper >= 1

    def __str__(self) -> str:
        what = "error" if self.top_k == 1 else f"top-{self.top_k} error"
        bound = percent_at_most(self.upper)
        if self.lower is not None:
            claim = self._claim_of_tags(percent_at_least(self.lower))
        elif self.answered is not None:
            share = percent_at_least(self.answered)
            claim = f"answers at least {share} of inputs, with {what} at most {bound} among them"
            if self.threshold == 1:
                claim = f"answers no input: no threshold could be certified to keep {what} so low"
        elif self.per_class:
            worst = max(self.per_class, key=lambda bound: bound.upper).label
            classes = counted(len(self.per_class), "class", "classes")
            claim = f"{what} is at most {bound} in each of {classes} (highest for {quoted(worst)})"
        else:
            claim = f"{what} is at most {bound}"
        where = "on a random row of a new group, " if self.unit == "group" else ""
        if self.threshold == 1 and not self.measure:
            return claim
        vacuous = ": a vacuous bound" if self.is_vacuous and not self.per_class else ""
        return f"{where}{claim}, with {exact_percent(self.delta, of_rest=True)} confidence{vacuous}"

    def _claim_of_tags(self, bound: str) -> str:
        if wanted := self.settings.get(self.measure or ""):
            bound = exact_percent(wanted)
        best = "the first tag" if self.top_k == 1 else f"the first {self.top_k} tags"
        match self.measure:
            case "precision_at_k":
                verb = "is" if self.top_k == 1 else "are"
                return f"{best} {verb} right at least {bound} of the time"
            case "recall_at_k":
                return f"on average, at least {bound} of a row's labels are found in {best}"
            case "f1":
                return f"a row's F1 is at least {bound} on average"
        claim = f"at least {bound} of the true labels are given"
        if self.measure == "precision":
            claim = f"at least {bound} of the tags that are given are right"
        cap = f"{self.terms['cap']:,.0f}"
        return f"{claim} (a row with more than {cap} counts as {cap})"

    def to_dict(self) -> dict[str, Any]:
        """The sentence and every field, as values that JSON can hold."""
        record = {"sentence": str(self), **asdict(self)}
        if self.measure is None:
            del record["measure"], record["lower"]
        return json.loads(json.dumps(record, default=str))

    def to_json(self) -> str:
        """The text of :meth:`to_dict`, which :meth:`from_json` reads."""
        return json.dumps(self.to_dict(), indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what :meth:`to_json` or ``manyclass certify --json`` wrote."""
        try:
            record = dict(json.loads(text))
            sentence = record.pop("sentence")
            msgspec.convert(record, cls)  # It checks each field's type and range.
            record["assumptions"] = tuple(record["assumptions"])
            record["per_class"] = tuple(ClassBound(**bound) for bound in record["per_class"])
            certificate = cls(**record)
            if sentence != str(certificate):
                raise ValueError("its sentence does not match its numbers")
        except (
            ArithmeticError,
            AttributeError,
            KeyError,
            RecursionError,
            TypeError,
            ValueError,
        ) as error:
            raise InputError(f"This is no certificate ({error}). Export it again.") from None
        return certificate

    def _repr_html_(self) -> str:
        spent = "; ".join(f"{part:.3g} on {use}" for use, part in self.delta_spent.items())
        facts = {
            "Method": escape(f"{self.method}, {self.basis}"),
            "Delta": escape(f"{self.delta:g}: {spent}"),
            "Assumes": "<br>".join(map(escape, self.assumptions)),
            "Model hash": f"<code>{escape(self.model_hash)}</code>",
            "Data hash": f"<code>{escape(self.data_hash)}</code>",
        }
        cell = 'style="text-align:left;vertical-align:top;overflow-wrap:anywhere"'
        rows = "".join(f"<tr><th {cell}>{k}</th><td {cell}>{v}</td></tr>" for k, v in facts.items())
        sentence = str(self)
        heading = escape(sentence[0].upper() + sentence[1:])
        return f"<div><p><b>{heading}.</b></p><table>{rows}</table>{self._class_table()}</div>"

    def _class_table(self) -> str:
        if not self.per_class:
            return ""
        rows = "".join(
            f"<tr><td>{escape(str(bound.label))}</td><td>{bound.rows:,}</td>"
            f"<td>{bound.errors:,}</td><td>{percent_at_most(bound.upper)}</td></tr>"
            for bound in sorted(self.per_class, key=lambda bound: -bound.upper)
        )
        header = "<tr><th>Class</th><th>Rows</th><th>Errors</th><th>At most</th></tr>"
        return f"<details><summary>Each class</summary><table>{header}{rows}</table></details>"


def widened(certificate: Certificate, delta: float, use: str) -> Certificate:
    """A certificate made at a part of ``delta``, with a note of where the rest went."""
    if delta <= certificate.delta:
        return certificate
    spent = {**certificate.delta_spent, use: delta - certificate.delta}
    return replace(certificate, delta=delta, delta_spent=spent)


def exact_percent(share: float, *, of_rest: bool = False) -> str:
    """A level that the user chose. Past twelve digits it is rounded down."""
    value, down = Decimal(repr(share)), Context(prec=12, rounding=ROUND_FLOOR)
    return f"{down.multiply(100, down.subtract(1, value) if of_rest else value).normalize():f}%"


def percent_at_least(share: float) -> str:
    return f"{int(Decimal(share) * 1000) / 10:.1f}%"
