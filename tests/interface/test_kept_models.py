"""Files that a release wrote. If one fails, mend the code: users have such files too."""

import json
import re

import pytest

import manyclass
from manyclass._store.container import read_container
from manyclass._store.records import _RECORDS
from tests.interface.kept_models import FOLDER, RECIPES, answers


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


def test_the_files_hold_every_form_of_the_format():
    paths = sorted(FOLDER.glob("*.safetensors"))
    assert {path.stem for path in paths} == set(RECIPES)
    text = json.dumps([read_container(path)[0] for path in paths])
    plain = {"array", "bytes", "csr", "float", "mapping", "tensor", "tuple"}
    # Per-class bounds are not saved, but restated from the held-out rows.
    assert set(re.findall(r'"\$type": "(\w+)"', text)) == plain | set(_RECORDS) - {"class_bound"}
    for key in ("mask", "exponents", "counts", "rows"):
        assert re.search(rf'"classifier\.factors\.\d\.{key}"', text), key
