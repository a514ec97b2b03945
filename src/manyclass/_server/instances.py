"""The instances of a request, as blocks of scores. A fault is laid at the instance that has it."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._features.table import TableEncoder
from manyclass._runtime.parts import Parts
from manyclass._workflows.predict.answers import Scorer

_BAD_CELLS = (ArithmeticError, TypeError, ValueError)


def scored(parts: Parts, instances: list[Any], blocks: Scorer) -> Iterator[tuple[list[int], Any]]:
    """Blocks of scores, each with the numbers of its instances.

    Only instances of one shape are read together, so that none is read otherwise than alone.
    """
    instances = _used_fields(parts, instances)
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for number, instance in enumerate(instances):
        groups[_shape(instance, number, parts)].append(number)
    for numbers in groups.values():
        done = 0
        for scores in _scores(parts, instances, numbers, blocks):
            yield numbers[done : (done := done + len(scores))], scores


def fields_of(instance: Any) -> dict[Any, Any]:
    """By name, or by position from 0."""
    if isinstance(instance, dict):
        return instance
    return dict(enumerate(instance if isinstance(instance, list) else [instance]))


def _used_fields(parts: Parts, instances: list[Any]) -> list[Any]:
    """An object that has all of the model's columns may hold anything else beside them."""
    encoder, names = parts.encoder, parts.feature_names
    if isinstance(encoder, TableEncoder) and encoder.layout.has_header:
        names = [column.name for column in encoder.columns]
    if not names:
        return instances
    needed = set(names)
    return [
        {name: each[name] for name in names}
        if isinstance(each, dict) and each.keys() > needed
        else each
        for each in instances
    ]


def _shape(instance: Any, number: int, parts: Parts) -> Hashable:
    if instance in (None, {}, []):
        raise InputError(
            f"instances[{number}] is empty. Give a text, an object or an array: the model takes "
            f"{parts.encoder.describe()}."
        )
    if not isinstance(instance, dict | list):
        return type(instance).__name__
    fields = fields_of(instance)
    kinds = tuple(map(type, fields.values()))
    if dict in kinds:
        columns = parts.encoder.columns if isinstance(parts.encoder, TableEncoder) else []
        used = {column.name for column in columns}
        for name, kind in zip(fields, kinds, strict=True):
            if kind is dict and (name in used or isinstance(name, int)):
                raise InputError(
                    f"instances[{number}]: the field {quoted(name)} is an object. Give a text, a "
                    "number or a list of numbers."
                )
    for name, value in fields.items() if int in kinds else ():
        if type(value) is int and not -(2**63) <= value < 2**63:
            raise InputError(
                f"instances[{number}]: the field {quoted(name)} is a whole number of more than 64 "
                "bits. Write it with a decimal point, or as a text."
            )
    if isinstance(instance, dict):
        return tuple(instance), kinds
    return len(kinds) if {int, float}.issuperset(kinds) else kinds


def _scores(
    parts: Parts, instances: list[Any], numbers: list[int], blocks: Scorer
) -> Iterator[Any]:
    try:
        (batch,) = parts.read(_as_rows([instances[n] for n in numbers]), to_predict=True)
        origin = replace(batch.origin, name="The request", place="instances[{}]")
        yield from blocks([replace(batch, origin=origin, positions=np.array(numbers))])
    except _BAD_CELLS as error:
        message = re.sub(r"\b(write|or) None if\b", r"\1 null if", str(error))
        if message.startswith("The request, instances["):
            raise InputError(message.removeprefix("The request, ")) from None
        if len(numbers) > 1:  # The message names no row, and each may be sound by itself.
            for half in (numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]):
                yield from _scores(parts, instances, half, blocks)
            return
        for source in ("The request", "The data"):
            message = message.removeprefix(source)
        joint = "" if message[:1] in " :," else ": "
        raise InputError(f"instances[{numbers[0]}]{joint}{message}") from None


def _as_rows(instances: list[Any]) -> Any:
    """Always a list or an array: a bare string could be taken for a path."""
    if isinstance(first := instances[0], str | dict):
        return instances
    rows = instances if isinstance(first, list) else [[value] for value in instances]
    if {int, float}.issuperset(map(type, rows[0])):
        return np.array(rows, np.float64)
    cells = np.empty((len(rows), len(rows[0])), object)
    for place, row in enumerate(rows):
        cells[place] = np.fromiter(row, object, len(row))
    return cells
