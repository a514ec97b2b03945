"""Files that a release wrote. If one fails, mend the code: users have such files too."""

import json
import re
import shutil
from dataclasses import fields, replace

import pandas as pd
import pytest

import manyclass
from manyclass._store.container import read_container
from manyclass._store.records import _RECORDS
from manyclass._store.schema import ClassifierRecord
from tests.interface.kept_models import (
    FOLDER,
    RECIPES,
    answers,
    certified_on,
    cluster_for,
    monitored,
)


def assert_holds(found, recorded, place):
    """A later version may say more, and may round otherwise."""
    if isinstance(recorded, dict):
        for key in recorded:
            assert_holds(found[key], recorded[key], f"{place}.{key}")
    elif isinstance(recorded, list):
        for each, expected in zip(found, recorded, strict=True):
            assert_holds(each, expected, place)
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-5, abs=1e-5), place
    else:
        assert found == recorded, place


@pytest.mark.parametrize("name", RECIPES)
def test_it_loads_whole_and_answers_as_it_did(name):
    recorded = json.loads((FOLDER / f"{name}.json").read_text("utf8"))
    for key in recorded.keys() & {"certificate", "per_class"}:
        certificate = manyclass.Certificate.from_json(json.dumps(recorded[key]))
        assert certificate.upper == recorded[key]["upper"]
    if "per_class" in recorded:  # It is stated anew, and perhaps in other words.
        recorded["per_class"] = {"per_class": recorded["per_class"]["per_class"]}
    assert_holds(answers(name), recorded, name)


def loaded(name):
    return manyclass.load(FOLDER / f"{name}.safetensors")


@pytest.mark.parametrize(("name", "method"), [("pac_bayes",) * 2, ("vectors", "pick_to_learn")])
def test_certificates_without_held_out_rows_verify(name, method):
    """Those with held-out rows are verified among the answers."""
    certificate = (model := loaded(name)).certificate_
    again = manyclass.verify(certificate, model, *certified_on(name))
    assert (again.method, again.upper) == (method, pytest.approx(certificate.upper))


@pytest.mark.parametrize("name", ["streamed", "cluster_trained"])
def test_the_hold_out_of_a_stream_was_drawn_row_by_row(name):
    assert loaded(name).certificate_.settings["is_drawn_by_row"]


def test_a_streamed_certificate_verifies_in_any_blocks_and_on_no_other_rows(cli, tmp_path):
    path, (data, _) = FOLDER / "streamed.safetensors", certified_on("streamed")
    assert "Verified" in cli("certify", path, data, "--verify", "--memory", "1MB").stderr
    pd.read_csv(data, dtype=str)[::-1].to_csv(other := tmp_path / "other.csv", index=False)
    with pytest.raises(manyclass.InputError, match="other rows"):
        manyclass.verify(loaded("streamed").certificate_, path, other)


def test_a_dask_certificate_verifies_in_any_blocks_and_on_no_other_rows():
    model, (X, y) = loaded("dask_certified"), certified_on("dask_certified")
    with cluster_for("dask_certified"):
        again = manyclass.verify(model.certificate_, model, X.rechunk((40, 4)), y)
        assert again.data_hash == model.certificate_.data_hash
        with pytest.raises(manyclass.InputError, match="other rows"):
            manyclass.verify(model.certificate_, model, X + 1e-9, y)


def test_a_monitors_state_goes_on_from_its_counts(tmp_path):
    kept = monitored(shutil.copy(FOLDER / "table.state", tmp_path))
    fresh = monitored(tmp_path / "fresh")
    assert kept.is_repeat
    repeated = replace(fresh, new_rows=0, new_labelled_rows=0, is_repeat=True)
    assert_holds(kept.to_dict(), repeated.to_dict(), "table.state")


def test_the_files_hold_every_form_of_the_format():
    paths = sorted(FOLDER.glob("*.safetensors"))
    assert {path.stem for path in paths} == set(RECIPES)
    text = json.dumps([read_container(path)[0] for path in paths])
    plain = {"array", "bytes", "csr", "float", "mapping", "tensor", "tuple"}
    # Per-class bounds are not saved, but restated from the held-out rows.
    assert set(re.findall(r'"\$type": "(\w+)"', text)) == plain | set(_RECORDS) - {"class_bound"}
    for key in ("mask", "exponents", "counts", "rows"):
        assert re.search(rf'"classifier\.factors\.\d\.{key}"', text), key


def test_the_files_set_every_field_of_the_format():
    found = set()

    def note(value):
        if isinstance(value, dict):
            found.update((value.get("$type"), key) for key in value)
        if isinstance(value, dict | list):
            for each in value.values() if isinstance(value, dict) else value:
                note(each)

    for path in FOLDER.glob("*.safetensors"):
        note(manifest := read_container(path)[0])
        found.update(("classifier", key) for key in manifest["classifier"])
    wanted = {(name, field.name) for name, kind in _RECORDS.items() for field in fields(kind)}
    wanted |= {("classifier", key) for key in (*ClassifierRecord.__struct_fields__, "updates")}
    assert not {pair for pair in wanted - found if pair[0] != "class_bound"}
