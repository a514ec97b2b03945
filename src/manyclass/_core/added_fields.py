"""Fields that a record of the model file gained after the format's first version."""

import dataclasses
from typing import Any, TypeVar

_T = TypeVar("_T")


def added_field(default: _T) -> _T:
    """Its default, a plain immutable value, must mean what the record meant without the field."""
    return dataclasses.field(default=default, metadata={"is_added": True})


def written_fields(record: Any) -> list[dataclasses.Field[Any]]:
    """An added field counts only where it is set, so that older files and readers still agree."""

    def is_unset(field: dataclasses.Field[Any]) -> bool:
        value = getattr(record, field.name)
        return type(value) is type(field.default) and value == field.default

    fields = dataclasses.fields(record)
    return [field for field in fields if not (field.metadata.get("is_added") and is_unset(field))]


def hashed_members(record: Any) -> list[Any]:
    values = ((field, getattr(record, field.name)) for field in written_fields(record))
    return [
        (field.name, value) if field.metadata.get("is_added") else value for field, value in values
    ]
