"""What ordinary clients send beside the rows that a model needs."""

import json

import numpy as np
import pytest

import manyclass
from manyclass import InputError
from manyclass._server.service import RequestOptions, Service
from manyclass._workflows.model_files import load_parts

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=300)
X = RNG.normal(size=(300, 3)) + 2 * np.eye(3)[Y]
GOOD = {"v": [2, 0, 0], "size": 1.5}


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model"
    manyclass.train({"v": X, "size": X[:, 0] + Y, "label": Y}, path, C=1)
    service = Service(load_parts(path), RequestOptions(top=2))

    def ask(instances, **query):
        body = json.dumps({"instances": instances}).encode()
        return json.loads(service.predict(body, query))["predictions"]

    return ask


@pytest.mark.parametrize("other", [[1, "a"], [{"a": 1}, 2], {"a": [1, "b"]}, 2**70, [[1], 2]])
def test_a_field_that_the_model_does_not_use_may_hold_anything(other, ask):
    assert ask([GOOD | {"more": other}]) == ask([GOOD])
    assert ask([GOOD | {"more": other}], carry="more")[0]["more"] == other


def test_instances_that_are_answered_alone_are_answered_together(ask):
    vectors = [[2, 0, 0], [[0, 2, 0]], ["0", "0", "2"], [0.5, 2, None]]
    instances = [GOOD | {"v": vector} for vector in vectors]
    for found, instance in zip(ask(instances), instances, strict=True):
        assert found == pytest.approx(ask([instance])[0], abs=1e-6)
    with pytest.raises(InputError, match=r"instances\[4\].*'v'"):
        ask([*instances, GOOD | {"v": [1, "a", 2]}])


@pytest.mark.parametrize("value", [float("nan"), -float("inf"), "NaN", "big"])
def test_a_gap_is_to_be_written_as_json_writes_it(value, ask):
    with pytest.raises(InputError, match="null"):
        ask([GOOD | {"size": value}])
    assert ask([GOOD | {"size": None}])


def test_a_share_may_begin_with_its_point(ask):
    assert ask([GOOD], coverage=".9") == ask([GOOD], coverage="0.9")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["abstain", "coverage", "delta"])
def test_a_tiny_share_is_answered_or_refused_in_words(name, ask):
    for other in ["abstain", "coverage"] if name == "delta" else [name]:
        assert ask([GOOD], **{other: 0.5} | {name: 1e-300})
        with pytest.raises(InputError, match=name):
            ask([GOOD], **{other: 0.5} | {name: 1e-320})
