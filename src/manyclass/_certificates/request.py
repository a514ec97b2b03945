"""What a user asks to have certified, checked before any work is done."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self, get_args

from manyclass._certificates.abstention import abstention_certificate
from manyclass._certificates.certificate import NOT_PICKED, Certificate, Measure, widened
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.holdout import (
    class_certificate,
    holdout_certificate,
    measure_certificate,
)
from manyclass._core import checks
from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._core.wording import listed

METHODS = ("holdout", "transfer", "pac_bayes", "pac_bayes_data_free", "margin", "pick_to_learn")
_WITH_TOP_K = ("holdout", "margin")
_NO_BOUNDS = ("structural_risk", "aerc")


@dataclass(frozen=True)
class Request:
    methods: tuple[str, ...] = ("holdout",)
    delta: float = 0.05
    top_k: int = 1
    per_class: bool = False
    abstain: float | None = None
    candidates: int = 1
    seed: int = 0
    holdout: float | None = None
    measure: Measure | None = None  # This and the next two are for several labels a row.
    recall: float | None = None
    precision: float | None = None

    @classmethod
    def of(cls, method: str | Sequence[str] = "holdout", delta: Any = 0.05, **more: Any) -> Self:
        is_list = isinstance(method, list | tuple) and len(method)
        methods = tuple(dict.fromkeys(map(_method, method if is_list else [method])))
        request = cls(methods, checks.share("delta", delta), **more)
        if request.delta > 0.5:
            raise InputError(
                f"delta is the chance that the certificate is wrong, and {delta!r} is above a "
                "half. For 95% confidence, give 0.05."
            )
        abstain = request.abstain
        request = replace(
            request,
            top_k=checks.whole("top_k", request.top_k),
            candidates=checks.whole("candidates", request.candidates),
            per_class=bool(request.per_class),
            abstain=None if abstain is None else checks.share("abstain", abstain),
        )
        if (size := request.holdout) is not None:
            is_count = isinstance(size, Integral)
            size = checks.whole("holdout", size) if is_count else checks.share("holdout", size)
            request = replace(request, holdout=size)
        if request.per_class and request.abstain:
            raise InputError("Ask for per-class bounds or for abstention, one at a time.")
        if request.per_class or request.abstain:
            request.require_holdout("Per-class bounds and abstention need")
        if request.top_k > 1 and (others := [m for m in methods if m not in _WITH_TOP_K]):
            raise InputError(
                f"{listed(others)} bounds the top-1 error only, which is never below the top-k "
                f"error. Leave out top_k, or use one of {listed(_WITH_TOP_K)}."
            )
        return request._with_checked_measure()

    def _with_checked_measure(self) -> Self:
        asked = {"recall": self.recall, "precision": self.precision}
        levels: dict[Any, Any] = {k: checks.share(k, v) for k, v in asked.items() if v is not None}
        if len(levels) > 1 or (levels and self.measure not in (None, *levels)):
            raise InputError("One threshold serves one promise. Give recall or precision alone.")
        if (measure := next(iter(levels), self.measure)) is None:
            return self
        checks.one_of("measure", measure, get_args(Measure))
        self.require_holdout("Several labels a row need")
        if self.top_k > 1 and not measure.endswith("_at_k"):
            raise InputError(
                f"{measure!r} is of all the labels that a model gives. Leave out top_k, or ask "
                "for 'precision_at_k' or 'recall_at_k'."
            )
        return replace(self, measure=measure, **levels)

    @classmethod
    def behind(cls, certificate: Certificate) -> Self:
        """The request that led to a certificate."""
        settings = certificate.settings
        return cls.of(
            settings.get("methods", certificate.method),
            certificate.delta,
            top_k=certificate.top_k,
            per_class=bool(certificate.per_class),
            abstain=settings.get("abstain"),
            candidates=settings.get("candidates", 1),
            seed=settings.get("random_state", 0),
            holdout=settings.get("holdout"),
            measure=certificate.measure,
            recall=settings.get("recall"),
            precision=settings.get("precision"),
        )

    @property
    def each_delta(self) -> float:
        return self.delta / (len(self.methods) * self.candidates)

    @property
    def split_settings(self) -> dict[str, Any]:
        return {"random_state": self.seed} | ({"holdout": self.holdout} if self.holdout else {})

    def require_holdout(self, what_needs: str) -> None:
        if self.methods != ("holdout",):
            raise InputError(f"{what_needs} the method 'holdout', not {listed(self.methods)}.")

    def from_evidence(self, evidence: Evidence, classes: Array) -> Certificate:
        if evidence.tags:
            if self.per_class or self.abstain:
                raise InputError(
                    "Per-class bounds and abstention are for one label a row. With several, ask "
                    "for a precision or a recall, such as precision=0.9."
                )
            measure, wanted = self.measure or "precision_at_k", self.recall or self.precision
            return measure_certificate(evidence, measure, self.top_k, self.each_delta, wanted)
        if self.measure:
            raise InputError(
                f"{self.measure!r} is a measure for several labels a row, and this model gives "
                "one. Leave it out: the certificate bounds the error."
            )
        if self.per_class:
            return class_certificate(evidence, classes, self.top_k, self.each_delta)
        if not self.abstain:
            return holdout_certificate(evidence, self.top_k, self.each_delta)
        if not len(evidence.confidences):
            raise InputError("Abstention needs a model's scores or probabilities; there are none.")
        return abstention_certificate(evidence, self.abstain, self.top_k, self.each_delta)

    def least(self, certificates: Sequence[Certificate]) -> Certificate:
        """The best of one certificate a method, each made at ``each_delta``."""
        best = min(certificates, key=lambda certificate: certificate.upper)
        settings, assumptions = dict(best.settings), best.assumptions
        if others := [method for method in self.methods if method != best.method]:
            best = widened(best, self.delta / self.candidates, f"trying {', '.join(others)}")
            settings["methods"] = list(self.methods)
        if self.candidates > 1:
            best = widened(best, self.delta, f"the other {self.candidates - 1:,} candidates")
            settings["candidates"] = self.candidates
            picked = (
                f"The model was picked from at most {self.candidates:,} candidates, which were "
                "settled before any was scored on these rows."
            )
            assumptions = (*(line for line in assumptions if line != NOT_PICKED), picked)
        if self.abstain:
            settings["abstain"] = self.abstain
        return replace(best, delta=self.delta, settings=settings, assumptions=assumptions)


def _method(name: object) -> str:
    method = name.replace("-", "_") if isinstance(name, str) else ""
    if method.lower() in _NO_BOUNDS:
        raise InputError(f"{name!r} ranks models, and bounds nothing. Use {listed(METHODS)}.")
    if method not in METHODS:
        raise InputError(f"The method must be one of {listed(METHODS)}, not {name!r}.")
    return method
