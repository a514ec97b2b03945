"""What every formula returns."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

GAP = "gap"
DERIVED = "derived here"


@dataclass(frozen=True)
class Bound:
    """An upper bound on ``quantity``, or the reason why a result does not apply.

    ``str(bound)`` is one sentence, with the value rounded up.

    Attributes
    ----------
    value : float
        The sum of the terms, never capped at 1. It is infinite if the result does not apply.
    name, source : str
        What the result is called, and where it is stated or derived.
    quantity : str
        What is bounded: "error", "top-5 error", "surrogate risk", a complexity, or a "gap". That
        is twice the empirical Rademacher complexity of the loss over the ball: the papers' A.
    terms : mapping
        The parts that add up to the value.
    details : mapping
        Other numbers that went in, such as the best exponent or margin.
    assumptions : tuple of str
        What must hold for the bound to be true.
    loss : str or None
        The loss through which an error or a risk was bounded.
    delta : float
        The chance that the bound is wrong.
    is_proven : bool
        False if it rests on a step of a paper that could not be confirmed.
    reason : str or None
        Why the result does not apply.
    target, rows_needed
        For an error: about how many rows would bring the bound below ``target``, if the weights,
        their margins and the rows' lengths stayed as they are. None if no number of rows would.
    """

    name: str
    source: str
    quantity: str
    terms: Mapping[str, float] = field(default_factory=dict)
    details: Mapping[str, float] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    loss: str | None = None
    delta: float = 0.0
    is_proven: bool = True
    reason: str | None = None
    target: float | None = None
    rows_needed: int | None = None

    @property
    def value(self) -> float:
        return sum(self.terms.values()) if self.applies else math.inf

    @property
    def applies(self) -> bool:
        """Whether the result holds for this problem. If not, ``reason`` says why."""
        return self.reason is None

    @property
    def is_vacuous(self) -> bool:
        """Whether it puts an error rate at 1 or more, which says nothing."""
        return self.applies and self.quantity.endswith("error") and self.value >= 1

    def to_dict(self) -> dict[str, Any]:
        """Plain values that strict JSON can hold."""
        return {
            "name": self.name,
            "source": self.source,
            "quantity": self.quantity,
            "loss": self.loss,
            "value": plain(self.value) if self.applies else None,
            "terms": {name: plain(size) for name, size in self.terms.items()},
            "details": {name: plain(size) for name, size in self.details.items()},
            "delta": self.delta,
            "is_proven": self.is_proven,
            "is_vacuous": self.is_vacuous,
            "target": self.target,
            "rows_needed": self.rows_needed,
            "assumptions": list(self.assumptions),
            "reason": self.reason,
        }

    def __float__(self) -> float:
        return float(self.value)

    def __str__(self) -> str:
        if not self.applies:
            return f"{self.name} ({self.source}) does not apply: {self.reason}"
        sentence = f"{self.name} ({self.source}): {self.quantity} <= {rounded_up(self.value)}"
        return f"{sentence} ({remark})" if (remark := verdict(self)) else sentence


def found(
    heading: Bound, terms: Mapping[str, Any], assumptions: Iterable[str] = (), **details: Any
) -> Bound:
    return replace(
        heading,
        terms={name: float(size) for name, size in terms.items()},
        details={name: float(size) for name, size in details.items()},
        assumptions=tuple(dict.fromkeys(assumptions)),
    )


def refused(heading: Bound, reason: str | None) -> Bound:
    return replace(heading, reason=reason)


def error_name(top_k: int) -> str:
    return "error" if top_k == 1 else f"top-{top_k} error"


def verdict(bound: Bound) -> str:
    """What a reader must know beside the number."""
    remarks = ["unproven"] * (not bound.is_proven) + ["vacuous"] * bound.is_vacuous
    if bound.target is not None and bound.value >= bound.target:
        if bound.rows_needed is None:
            remarks.append(f"never below {bound.target:g}")
        else:
            remarks.append(f"below {bound.target:g} at {rounded_up(bound.rows_needed, 2)} rows")
    return "; ".join(remarks)


def rounded_up(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "infinity"
    rounded = Context(prec=digits, rounding=ROUND_CEILING).plus(Decimal(repr(float(value))))
    if value == 0 or 1e-4 <= value < 1e6:
        return f"{rounded.normalize():,f}"
    return f"{rounded:.{digits - 1}e}".replace("e+", "e")


def plain(value: float) -> float | str:
    """JSON has no infinity, so that becomes the string "inf"."""
    return value if math.isfinite(value) else str(value)
