import json
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manyclass
from manyclass import InputError
from manyclass._server import service
from manyclass._server.service import RequestOptions, Service
from manyclass._workflows.model_files import load_parts
from tests.server.serving import serving

RNG = np.random.default_rng(0)
CODES = RNG.integers(3, size=400)
WORDS = np.array([["card", "lost", "stolen"], ["refund", "money", "back"], ["open", "new", "plan"]])
TEXTS = [
    " ".join([*RNG.choice(WORDS[k], 2), RNG.choice(WORDS.ravel()), f"n{RNG.integers(40)}"])
    for k in CODES
]
TABLE = pd.DataFrame(
    {
        "id": [f"r{k}" for k in range(400)],
        "size": (CODES + RNG.normal(size=400) / 2).round(3),
        "colour": np.array(["red", "green", "blue"])[(CODES + (RNG.random(400) < 0.2)) % 3],
        "label": CODES * 10,
    }
)
ROWS = TABLE.drop(columns="label")[:30].to_dict("records")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    manyclass.train({"text": TEXTS, "label": WORDS[CODES, 0]}, folder / "text", C=10)
    manyclass.train(TABLE, folder / "table", C=10, identifier="id")
    manyclass.save(manyclass.LinearClassifier(C=10).fit(np.eye(3), [7, 8, 9]), folder / "bare")
    (folder / "refund.csv").write_text("text\n" + "card lost\n" * 3)
    return folder


@pytest.fixture(scope="module")
def text(folder):
    with serving(folder / "text") as client:
        yield client


@pytest.fixture(scope="module")
def table(folder):
    with serving(folder / "table", "--name", "sizes", "--top", "2") as client:
        yield client


def test_it_says_that_it_is_ready_with_the_certificate(table, folder):
    status, answer = table.send("GET", "/v1/models/sizes")
    assert (status, answer["name"], answer["ready"]) == (200, "sizes", True)
    assert answer["certificate"] == manyclass.load(folder / "table").certificate_.to_dict()
    assert table.send("GET", "/v1/models") == (200, {"models": ["sizes"]})
    assert table.send("GET", "/")[0] == 200
    assert table.send("GET", "/v1/models/model")[0] == 404
    assert table.send("POST", "/v1/models/model:predict", "{}")[0] == 404
    assert table.send("GET", "/v1/models/sizes:predict")[0] == 405


@pytest.mark.parametrize(
    "options",
    [
        {"top": 2},
        {"top": 9, "carry_ids": True},
        {"top": 1, "coverage": 0.9, "score": "aps", "carry": "colour"},
        {"top": 2, "abstain": 0.2, "delta": 0.1},
        {"top": 2, "reject": 0.5, "delta": 0.1, "coverage": 0.8},
    ],
)
def test_it_answers_as_predict_writes(options, table, folder, cli, tmp_path):
    pd.DataFrame(ROWS).to_csv(data := tmp_path / "rows.csv", index=False)
    flags = [f"--{k.replace('_', '-')}" + f"={v}" * (v is not True) for k, v in options.items()]
    written = cli("predict", folder / "table", data, "--output-format", "jsonl", *flags).stdout
    expected = list(map(json.loads, written.splitlines()))
    query = "?" + "&".join(f"{name}={value}".lower() for name, value in options.items())
    for found in (
        table.predictions(ROWS, **options),
        table.post({"instances": ROWS}, query)[1]["predictions"],
        table.post({"instances": ROWS, **options})[1]["predictions"],
    ):
        assert [list(row) for row in found] == [list(row) for row in expected]
        for row, wanted in zip(found, expected, strict=True):
            assert row.pop("set", None) == wanted.get("set")
            assert row == pytest.approx({key: wanted[key] for key in row}, abs=1e-6)


def test_flags_are_the_defaults_and_promises_come_with_the_answer(table):
    assert "prediction_2" in table.predictions(ROWS[:1])[0]
    answer = table.post({"instances": ROWS[:1], "parameters": {"coverage": 0.999}})[1]
    assert "trivial" in answer["guarantees"][0]
    assert "trivial" in answer["warnings"][0]


def test_texts_objects_and_arrays_may_be_mixed(text, table):
    mixed = ["card lost", {"text": "money back"}, ["open plan"], "refund", {"text": "lost", "n": 1}]
    labels = [row["prediction"] for row in text.predictions(mixed)]
    assert labels == ["card", "refund", "open", "refund", "card"]
    assert text.predictions([]) == []
    rows = [[2.0, "blue"], {"size": "2.0", "colour": "blue"}, {"colour": "blue", "size": 2}]
    first, *others = table.predictions(rows)
    assert (first["prediction"], others) == (20, [first, first])


@pytest.mark.parametrize("name", ["refund.csv", "*.csv", ".", "-"])
def test_a_text_is_never_taken_for_a_path(name, text, folder):
    expected = manyclass.load(folder / "text").predict([name]).tolist()
    assert [row["prediction"] for row in text.predictions([name])] == expected
    assert text.post({"instances": name})[0] == 400


GOOD = {"size": 1.5, "colour": "red"}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("", ["JSON"]),
        ('{"instances": [NaN]}', ["JSON"]),
        (b'{"instances": ["\xff"]}', ["JSON"]),
        ("[" * 100_000, ["JSON"]),
        ({"instances": [GOOD, GOOD | {"size": np.nan}]}, ["instances[1]", "'size'", "null"]),
        ([GOOD], ["'instances'"]),
        ({"instances": [GOOD, None]}, ["instances[1]"]),
        ({"instances": [GOOD, GOOD, {"colour": "red"}]}, ["instances[2]", "'size'"]),
        ({"instances": [GOOD, GOOD | {"size": "big"}]}, ["instances[1]", "'size'", "'big'"]),
        ({"instances": [GOOD, GOOD | {"size": [1, 2]}]}, ["instances[1]", "'size'"]),
        ({"instances": [GOOD, GOOD | {"size": {"a": 1}}]}, ["instances[1]", "'size'"]),
        ({"instances": [GOOD, GOOD | {"colour": {"a": 1}}]}, ["instances[1]", "'colour'"]),
        ({"instances": [GOOD, GOOD | {"size": 10**400}]}, ["instances[1]", "'size'"]),
        ({"instances": [GOOD, {}]}, ["instances[1]", "'size'"]),
        ({"instances": [GOOD, [1.0]]}, ["instances[1]", "'colour'"]),
        ({"instances": [GOOD, "red"]}, ["instances[1]", "'colour'"]),
        ({"instances": [GOOD], "parameters": {"tpo": 3}}, ["'tpo'", "'top'"]),
        ({"instances": [GOOD], "parameters": {"top": 0}}, ["top"]),
        ({"instances": [GOOD], "parameters": {"coverage": 2}}, ["coverage"]),
        ({"instances": [GOOD], "parameters": {"carry": "id"}}, ["instances[0]", "'id'"]),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_bad_body_is_named_and_the_server_goes_on(body, words, table):
    status, answer = table.post(body)
    assert status == 400
    assert all(word in answer["error"] for word in words), answer
    assert table.predictions([GOOD])


def test_a_request_past_a_limit_gets_413(text):
    assert text.post({"instances": ["a"] * (service.MOST_INSTANCES + 1)})[0] == 413
    assert text.post({"instances": ["a" * service.MOST_BYTES]})[0] == 413
    assert text.post(b" " * 10**6 for _ in range(11))[0] == 413  # In chunks, with no length.
    assert len(text.predictions(["card"] * service.MOST_INSTANCES)) == service.MOST_INSTANCES


def test_an_answer_has_a_limit_too(folder, monkeypatch):
    monkeypatch.setattr(service, "MOST_VALUES", 11)
    served = Service(load_parts(folder / "text"), RequestOptions(top=3))
    assert served.predict(b'{"instances": ["a"]}', {})
    with pytest.raises(service.TooLargeError, match="11 labels"):
        served.predict(b'{"instances": ["a", "b"]}', {})


def test_clients_at_once_get_their_own_answers(text, folder):
    requests = [TEXTS[: 1 + 25 * k][::-1] for k in range(16)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(text.predictions, requests))
    model = manyclass.load(folder / "text")
    for texts, answer in zip(requests, answers, strict=True):
        assert [row["prediction"] for row in answer] == model.predict(texts).tolist()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGTERM.")
def test_sigterm_lets_a_request_finish(folder):
    body = b'{"instances": [[0, 0, 1], [1, 0, 0]]}'
    with serving(folder / "bare") as client, client.connect() as connection:
        connection.putrequest("POST", f"{client.path}:predict")
        connection.putheader("Content-Length", str(len(body)))
        connection.endheaders(body[:10])
        assert client.send("GET", client.path)[1]["certificate"] is None
        client.process.send_signal(signal.SIGTERM)
        for _ in range(600):  # Until it takes no new connection.
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", client.port)):
                    break
            time.sleep(0.05)
        connection.send(body[10:])
        answer = json.loads(connection.getresponse().read())
        assert answer == {"predictions": [{"prediction": 9}, {"prediction": 7}]}
        assert client.process.wait(30) == 0


def test_a_wrong_start_is_refused_in_words(folder, cli, text, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    for flags, words in (
        (["--port", text.port], "--port"),
        (["--name", "a/b"], "--name"),
        (["--coverage", "0.9"], "remembers none"),
    ):
        result = cli("serve", folder / "bare", *flags)
        assert (result.exit_code, words in result.stderr) == (1, True)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "manyclass[serve]" in cli("serve", folder / "bare").stderr


CELLS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["size", "colour", "text", ""]), inner, max_size=3)
    ),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def services(folder):
    return [Service(load_parts(folder / n), RequestOptions()) for n in ("text", "table", "bare")]


@given(instances=st.lists(CELLS, min_size=1, max_size=3))
def test_any_instances_are_answered_or_named(instances, services):
    for served in services:
        try:
            found = json.loads(served.predict(json.dumps({"instances": instances}).encode(), {}))
        except InputError as error:
            found = str(error)
        if isinstance(found, str):
            assert found.startswith("instances[")
        else:
            assert len(found["predictions"]) == len(instances)


def test_a_word_among_a_vectors_numbers_is_placed(tmp_path):
    vectors = np.eye(3)[CODES] + RNG.normal(size=(400, 3)) / 3
    manyclass.train({"v": vectors.tolist(), "label": CODES}, tmp_path / "model", C=1)
    served = Service(load_parts(tmp_path / "model"), RequestOptions())
    with pytest.raises(InputError, match=r"instances\[1\].*v\[2\] is 'x'.*null"):
        served.predict(b'{"instances": [[1, 2, 3], [1, 2, "x"]]}', {})
