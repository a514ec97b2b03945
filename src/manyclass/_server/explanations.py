"""The answer to a request for explanations."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import msgspec

from manyclass._core.errors import InputError
from manyclass._core.ranges import Count
from manyclass._readers.batch import Batch
from manyclass._runtime.parts import Parts
from manyclass._server.instances import scored
from manyclass._workflows.explain.explanation import Explainer, Explanation


class _Options(msgspec.Struct, forbid_unknown_fields=True):
    top: Count = 10
    against: str | int | float | bool | None = None


def explained(
    parts: Parts, explainer: Explainer, instances: list[Any], given: Mapping[str, Any]
) -> Iterator[Explanation]:
    """In no order. Each has its instance's number for its row."""
    try:  # Not strictly, since a query string holds only text.
        options = msgspec.convert(given, _Options, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"The options of :explain are top and against: {error}.") from None
    list(explainer.rows([], None, options.against))  # A wrong class is no instance's fault.

    def blocks(batches: Iterable[Batch]) -> Iterator[list[list[Explanation]]]:
        for batch in batches:
            by_row: list[list[Explanation]] = [[] for _ in range(len(batch))]
            for each in explainer.rows([batch], options.top or None, options.against):
                by_row[each.row].append(each)
            yield by_row

    for numbers, by_row in scored(parts, instances, blocks):
        for number, found in zip(numbers, by_row, strict=True):
            yield from (replace(each, row=number) for each in found)
