"""Finds of scripts/fuzz.py: small inputs that took hours or gigabytes, or gave a traceback."""

import json
import time
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from referees import ROOT

import manyclass
from manyclass import ModelFileError
from manyclass._readers import cells, json_rows
from manyclass._readers.sources import read_batches
from manyclass._store.container import read_container, write_container

KEPT = ROOT / "tests/interface/models"
STAMP = '{"format_version": 1, "sha256": ""}'


@pytest.mark.parametrize("read", [cells.parse_numbers, cells.are_number_rows, cells.as_lists])
@pytest.mark.parametrize(
    "text", ["1" * 20_000, "1 " + "1" * 20_000, *(f"100{mark}" * 16 for mark in " ,;|")], ids=len
)
def test_digits_that_turn_out_to_be_no_number_are_read_once(read, text):
    """A few rows are matched by Python's patterns, which go back over each way to match."""
    start = time.process_time()
    read([text + "x"])
    assert time.process_time() - start < 1


def test_sparse_vectors_count_at_their_full_size_in_a_batch(write, monkeypatch):
    monkeypatch.setattr(json_rows, "BLOCK_BYTES", 2000)
    row = {"v": {"type": 0, "size": 1500, "indices": [1], "values": [2]}}
    path = write(f"{json.dumps(row)}\n" * 6)
    assert list(map(len, read_batches(path))) == [2, 2, 2]


@pytest.mark.parametrize(
    ("stamp", "kind", "count"),
    [("[" * 10_000, "U8", 2), (STAMP, "BF16", 1), (STAMP, "F8_E4M3", 2), (STAMP, "F4", 4)],
    ids=["nested", "bfloat16", "float8", "float4"],
)
def test_a_header_that_python_or_numpy_cannot_hold_is_refused(stamp, kind, count, write):
    tensor = {"dtype": kind, "shape": [count], "data_offsets": [0, 2]}
    header = json.dumps({"__metadata__": {"manyclass": stamp}, "a": tensor}).encode()
    with pytest.raises(ModelFileError, match="damaged"):
        manyclass.load(write(len(header).to_bytes(8, "little") + header + b"00"))


@pytest.mark.parametrize(
    ("name", "field"), [("paths", "confidences"), ("paths", "masses"), ("tagged", "tags.places")]
)
@pytest.mark.parametrize("change", [np.negative, lambda a: a - 1, lambda a: a != 0])
def test_impossible_numbers_of_held_out_rows_are_refused(name, field, change, tmp_path):
    manifest, arrays = read_container(KEPT / f"{name}.safetensors")
    key = f"model.evidence.{field}"
    write_container(tmp_path / "model", manifest, arrays | {key: change(arrays[key])}, 2)
    with pytest.raises(ModelFileError, match="held-out row"):
        manyclass.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "place", "value", "exit_code"),
    [
        ("vectors", "classifier classes dtype", ",2", 1),
        ("vectors", "classifier objective", {"$type": "float", "value": "inf"}, 0),
        ("vectors", "model provenance held_out_rows", "many", 1),
        ("estimator_as_model", "model encoder names", ["a"], 1),
        ("tagged", "model certificates 0 terms", {}, 1),
    ],
)
def test_an_odd_field_is_shown_or_refused(name, place, value, exit_code, cli, tmp_path):
    manifest, arrays = read_container(KEPT / f"{name}.safetensors")
    *keys, last = (int(key) if key.isdigit() else key for key in place.split())
    reduce(getitem, keys, manifest)[last] = value
    write_container(tmp_path / "model", manifest, arrays, 2)
    assert cli("inspect", tmp_path / "model").exit_code == exit_code
