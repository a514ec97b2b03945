"""Fields that a record of the model file gained after the format's first version."""

import dataclasses
from typing import Any, TypeVar

_T = TypeVar("_T")


def added_field(default: _T) -> _T:
    """Its default, a plain immutable value, must mean what the record meant without the field."""
    return dataclasses.field(default=default, metadata={"is_added": True})


def hashed_members(record: Any) -> list[Any]:
    """An added field counts only where it is set, so that older files keep their certificates."""
    members = []
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if not field.metadata.get("is_added"):
            members.append(value)
        elif not (type(value) is type(field.default) and value == field.default):
            members.append((field.name, value))
    return members
