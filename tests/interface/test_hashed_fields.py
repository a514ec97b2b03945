"""A model's hash ties it to its certificates, so what each record hashes is part of the format."""

from dataclasses import dataclass, fields

import pytest

from manyclass._certificates.hashes import digest
from manyclass._core.added_fields import added_field
from manyclass._features.records import FEATURE_RECORDS

RELEASED_FIELDS = {
    "category_column": "name categories has_cased_letters",
    "columns": "names label_place has_header is_lines",
    "indexed_encoder": "indices means scales index_base width is_from_array",
    "kernel": "function gamma degree coef0",
    "number_column": "name mean scale unit",
    "table_encoder": "columns layout identifiers",
    "text_column": "name terms runs idf",
    "vector_column": "name means scales",
}


@pytest.mark.parametrize("name", RELEASED_FIELDS)
def test_a_record_keeps_its_fields_and_marks_each_later_one(name):
    always_hashed = [f.name for f in fields(FEATURE_RECORDS[name]) if "is_added" not in f.metadata]
    assert always_hashed == RELEASED_FIELDS[name].split()


def test_an_added_field_changes_the_hash_only_where_it_is_set():
    @dataclass
    class Before:
        name: str

    @dataclass
    class After:
        name: str
        low: float | None = added_field(None)
        high: float | None = added_field(None)

    assert digest(After("a")) == digest(Before("a"))
    assert len({digest(r) for r in (After("a"), After("a", low=0.0), After("a", high=0.0))}) == 3
