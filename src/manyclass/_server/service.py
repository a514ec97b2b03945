"""From the body of a request to the body of its answer."""

import difflib
import json
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._features.sentences.column import sentence_encoder_of
from manyclass._features.table import TableEncoder
from manyclass._runtime.input_check import InputCheck
from manyclass._runtime.parts import Parts
from manyclass._server.explanations import explained
from manyclass._server.instances import fields_of, scored
from manyclass._workflows.explain.explanation import Explainer
from manyclass._workflows.predict.answers import (
    Answering,
    AnswerOptions,
    answering,
    as_values,
    plain_labels,
)

MOST_BYTES = 10_000_000
MOST_INSTANCES = 10_000
MOST_VALUES = 2_000_000  # Labels and probabilities in one answer.
_SAMPLED_ROWS = 128


class TooLargeError(InputError):
    """A request is past one of the limits."""


@dataclass(frozen=True, kw_only=True)
class RequestOptions(AnswerOptions):
    carry: tuple[str, ...] = ()
    carry_ids: bool = False


_OPTIONS = [field.name for field in fields(RequestOptions)]


class Service:
    def __init__(self, parts: Parts, defaults: RequestOptions) -> None:
        self._parts, self._defaults = parts, defaults
        self._labels, self._lock = plain_labels(parts.head.classes), threading.Lock()
        self._input_check = InputCheck(parts.evidence)
        self._prepared = lru_cache(64)(self._prepare)
        self._carried(defaults)
        parts.head.prepare()
        if sentences := sentence_encoder_of(parts.encoder):
            sentences.prepare()
        for message in self._prepared(defaults)[1]:  # A wrong flag must stop the start.
            warnings.warn(message, stacklevel=2)

    def status(self, name: str) -> dict[str, Any]:
        certificate = self._parts.certificates.get(1)
        return {
            "name": name,
            "ready": True,
            "certificate": certificate.to_dict() if certificate else None,
            "features": self._parts.encoder.describe(),
            "n_classes": len(self._labels),
            "multi_label": self._parts.head.is_multi_label,
            "limits": {"bytes": MOST_BYTES, "instances": MOST_INSTANCES, "values": MOST_VALUES},
        }

    def predict(self, body: bytes, query: Mapping[str, Any]) -> bytes:
        instances, given = _parsed(body)
        options = self._options({**query, **given}) if query or given else self._defaults
        asked, cautions = self._prepared(options)
        with self._input_check.sampling(_SAMPLED_ROWS) as sample:
            predictions = self._predictions(instances, asked, self._carried(options))
        notes = {"guarantees": asked.promises, "warnings": cautions}
        if unlike := self._input_check.warning(sample):
            notes = {"warnings": [*cautions, unlike]}
        return msgspec.json.encode(
            {"predictions": predictions} | {k: v for k, v in notes.items() if v}
        )

    def explain(self, body: bytes, query: Mapping[str, Any]) -> bytes:
        instances, given = _parsed(body, [*_OPTIONS, "against"])
        found, n_values = [], 0
        for each in explained(self._parts, self._explainer, instances, {**query, **given}):
            if (n_values := n_values + len(each.contributions)) > MOST_VALUES:
                raise TooLargeError(
                    f"The answer would hold more than {MOST_VALUES:,} contributions. Send fewer "
                    "instances, or ask for fewer with top."
                )
            found.append(each)
        return msgspec.json.encode({"explanations": sorted(found, key=lambda each: each.row)})

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._parts)

    def _predictions(self, instances: list[Any], asked: Answering, carried: list[str]) -> list[Any]:
        n_values, labels = 0, asked.labels or self._labels
        predictions: list[Any] = [None] * len(instances)
        for numbers, scores in scored(self._parts, instances, asked.blocks):
            columns = asked.answer(scores)
            n_values += sum(len(getattr(column, "codes", column)) for column in columns.values())
            if n_values > MOST_VALUES:
                raise TooLargeError(
                    f"The answer would hold more than {MOST_VALUES:,} labels and probabilities. "
                    "Send fewer instances, or ask for fewer labels."
                )
            values = (as_values(column, labels) for column in columns.values())
            for number, row in zip(numbers, zip(*values, strict=True), strict=True):
                copied = _copied(instances[number], number, carried, columns) if carried else {}
                predictions[number] = copied | dict(zip(columns, row, strict=True))
        return predictions

    def _options(self, given: Mapping[str, Any]) -> RequestOptions:
        given = {name.replace("-", "_"): value for name, value in given.items()}
        if strange := next((name for name in given if name not in _OPTIONS), None):
            near = difflib.get_close_matches(strange, _OPTIONS) or _OPTIONS
            raise InputError(f"There is no option {quoted(strange)}. Try {listed(near, 10)}.")
        if isinstance(given.get("carry"), str):
            given["carry"] = [given["carry"]]
        for name in given.keys() & {
            "coverage",
            "abstain",
            "reject",
            "back_off",
            "recall",
            "precision",
            "delta",
        }:
            if isinstance(value := given[name], str) and value.startswith("."):
                given[name] = f"0{value}"
        try:  # Not strictly, since a query string holds only text.
            return msgspec.convert(asdict(self._defaults) | given, RequestOptions, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"An option has the wrong type or range: {error}.") from None

    def _prepare(self, options: RequestOptions) -> tuple[Answering, list[str]]:
        with self._lock, warnings.catch_warnings(record=True, action="always") as caught:
            found = answering(self._parts, options)
        return found, [str(each.message) for each in caught or ()]

    def _carried(self, options: RequestOptions) -> list[str]:
        encoder = self._parts.encoder
        identifiers = encoder.identifiers if isinstance(encoder, TableEncoder) else []
        if options.carry_ids and not identifiers:
            raise InputError("This model has no identifier columns. Name a column with --carry.")
        return [*identifiers * options.carry_ids, *options.carry]


def _parsed(body: bytes, options: list[str] = _OPTIONS) -> tuple[list[Any], dict[str, Any]]:
    """The instances, and any options: under "parameters", or beside the instances."""
    form = 'Send {"instances": [...]}, with a text, an object or an array for each row.'
    try:
        content = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        _refuse_not_finite(body)
        raise InputError(f"The body is not JSON in UTF-8 ({error}). {form}") from None
    if not (isinstance(content, dict) and isinstance(instances := content.get("instances"), list)):
        raise InputError(f"The body has no list under the field 'instances'. {form}")
    if len(instances) > MOST_INSTANCES:
        raise TooLargeError(
            f"The request has {len(instances):,} instances, and the limit is {MOST_INSTANCES:,}. "
            "Send them in several requests."
        )
    if not isinstance(parameters := content.get("parameters") or {}, dict):
        raise InputError("The field 'parameters' must be an object, such as {\"top\": 5}.")
    return instances, {name: content[name] for name in options if name in content} | parameters


def _refuse_not_finite(body: bytes) -> None:
    """Python's json writes NaN and Infinity, so it can also say where they are."""
    marker, place = object(), None
    with suppress(LookupError, RecursionError, TypeError, ValueError):
        instances = json.loads(body, parse_constant=lambda _: marker)["instances"]
        place = next(
            (
                f"instances[{number}]: the field {quoted(name)}"
                for number, instance in enumerate(instances)
                for name, value in fields_of(instance).items()
                if marker in (value if isinstance(value, list) else [value])
            ),
            None,
        )
    if place:
        raise InputError(
            f"{place} is not finite, which JSON lacks: write null for a missing value."
        )


def _copied(
    instance: Any, number: int, names: list[str], taken: Mapping[str, Any]
) -> dict[str, Any]:
    for name in names:
        if not (isinstance(instance, dict) and name in instance):
            raise InputError(
                f"instances[{number}] has no field {quoted(name)} to carry. Give an object with it."
            )
    return {f"input {name}" if name in taken else name: instance[name] for name in names}
