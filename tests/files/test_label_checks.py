"""A column that holds no classes is questioned, and a model that learned nothing is warned of."""

import re
import shlex
import warnings
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest

import manyclass
from manyclass import InputError
from manyclass._workflows.train.loading import load_labelled

RNG = np.random.default_rng(0)
TAGS = [RNG.choice(list("abcdefghij"), RNG.integers(1, 4), replace=False) for _ in range(600)]
NO_CLASSES = {
    "order": ([f"A-{k}" for k in range(120)], "120 values in 120 rows"),
    "number": (RNG.integers(0, 600, 300), "values in 300 rows"),
    "y": ([f"{k}.99" for k in RNG.geometric(0.02, 600)], "prices"),
    "paid": ([f"${k:,}" for k in range(1000, 1060)] * 4, "prices"),
    "Sale Price": (list(range(1000, 1060)) * 4, "prices"),
    "value": (RNG.geometric(0.02, 600) * 500, "prices"),
}
LISTS = {
    "topics": ["|".join(sorted(tags)) for tags in TAGS],
    "sorted": [" ".join(sorted(tags)) for tags in TAGS],
    "keywords": [" ".join(tags) for tags in TAGS],
    "label": [", ".join(tags) for tags in TAGS],
    "written": [str(tags.tolist()) for tags in TAGS],
}
CLASSES = {
    "numbered": list(range(10_000, 10_400)) * 2,
    "named": [f"kind.n{k:08}" for k in range(400)] * 2,
    "long tail": RNG.zipf(1.5, 2000),
    "diagnoses": [f"{250 + k // 9}.{1 + k % 9}" for k in range(400)] * 2,
    "paths": [f"top{k // 50}|middle{k // 10}|leaf{k}" for k in range(200)] * 2,
    "pairs": [f"colour{k // 10}|size{k % 10}" for k in range(100)] * 2,
    "synonyms": [f"word{k}, word{k + 1}, other{k}" for k in range(100)] * 2,
    "phrases": [" ".join(tags) for tags in TAGS] * 2,
    "people": [f"Family{k % 17}, Given{k % 23}" for k in range(200)] * 2,
    "places": [f"Town {k}, State {k % 9}" for k in range(100)] * 2,
    "trades": [f"Food {k % 7}, drink {k % 5} and goods {k}" for k in range(60)] * 2,
    "ranges": [f"[{k}, {k + 10}]" for k in range(0, 300, 10)] * 2,
    "stars": [k / 2 for k in range(11)] * 20,
}

WORDS = ["Home", "Garden", "Tools", "Books", "Music", "Toys", "Sports", "Health"]
STATES = ["Washington", "Texas", "Ohio", "Georgia", "Maine", "Oregon"]
TOWNS = ["Washington", "Paris", "Salem", "Dallas", "Columbus", "Georgia", "Austin", "Madison"]
TRIPLES = list(permutations(WORDS, 3))[::3]
COMPOUND_NAMES = {
    "departments": [f"{a}, {b} & {c}" for a, b, c in TRIPLES] + WORDS,
    "series": [f"{a}, {b}, and {c}" for a, b, c in TRIPLES] + WORDS,
    "paths": [" > ".join(row[: 1 + k % 3]) for k, row in enumerate(TRIPLES)],
    "ranks": [f"Life;{a};{b}" for a, b in product([*WORDS, "other"], [*TOWNS, "other"])],
    "addresses": [f"{a}, {b}, US" for a, b in product(TOWNS, STATES)] + STATES,
    "towns": [f"{a}, {b}" for a, b in product(TOWNS, STATES)] + STATES,
    "people": [f"{a}, {b}" for a, b in permutations(TOWNS, 2)],
    "routes": [f"{a} to {b}" for a, b in permutations(TOWNS, 2)],
    "squares": [f"({a}, {b})" for a, b in product(range(8), repeat=2)],
    "flats": [f"{a} bed, {b} bath" for a, b in product(range(7), repeat=2)] + ["studio"],
}


def table(name, labels):
    return pd.DataFrame({"x": np.sin(np.arange(len(labels))).round(5), name: labels})


class FitBeganError(Exception):
    pass


@pytest.fixture
def no_fit(monkeypatch):
    def fit(*_, **__):
        raise FitBeganError

    monkeypatch.setattr("manyclass._certify.own_model.fit", fit)


@pytest.mark.usefixtures("no_fit")
@pytest.mark.parametrize("name", NO_CLASSES)
def test_a_guessed_column_is_refused_and_a_named_one_warned_of_before_the_fit(train, write, name):
    labels, reason = NO_CLASSES[name]
    path = write(table(name, labels).to_csv(index=False))
    with pytest.raises(InputError, match=reason) as refusal:
        train(path)
    [label] = shlex.split(re.search(r"give --label ('.*?'|\w+)", str(refusal.value))[1])
    for data, options in ((path, {"label": label}), (table("label", labels), {})):
        if name != "Sale Price" or options:
            with (
                pytest.warns(UserWarning, match=f"{reason}.*--label"),
                pytest.raises(FitBeganError),
            ):
                train(data, all_rows=True, **options)


@pytest.mark.usefixtures("no_fit")
@pytest.mark.parametrize("name", LISTS)
def test_cells_that_look_like_lists_are_asked_about_before_the_fit(train, write, name):
    path = write(table(name, LISTS[name]).to_csv(index=False))
    for label in (None, name):
        with pytest.raises(InputError, match=r"lists of tags.*--multi-label.*--no-multi-label"):
            train(path, label=label)
    with pytest.raises(FitBeganError):
        train(path, all_rows=True, multi_label=False)


@pytest.mark.parametrize("name", CLASSES)
def test_many_true_classes_pass(write, name):
    rows = load_labelled(write(table("y", CLASSES[name]).to_csv(index=False)), None)
    assert len(rows.classes) == len(set(CLASSES[name]))


@pytest.mark.parametrize("name", COMPOUND_NAMES)
@pytest.mark.parametrize("column", ["label", "categories"])
def test_names_made_of_recurring_parts_are_no_lists(name, column):
    names = COMPOUND_NAMES[name]
    rows = load_labelled(table(column, names + names[::2] * 3), column)
    assert len(rows.classes) == len(set(names))


@pytest.mark.parametrize(("keep", "place"), [("first", 0), ("last", -1)])
def test_the_advice_on_tags_works(cli, write, tmp_path, keep, place):
    path = write(table("topics", LISTS["topics"]).to_csv(index=False))
    assert "--keep-label first" in cli("train", path, "-o", tmp_path / "m").stderr
    assert cli("train", path, "-o", tmp_path / "m", "-C", 1, "--keep-label", keep).exit_code == 0
    assert set(manyclass.load(tmp_path / "m").classes_) == {sorted(t)[place] for t in TAGS}


def verdicts(train, data, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        train(data, **options)
    return [str(each.message) for each in caught if "commonest class" in str(each.message)]


def noise(seed, signal=0.0, shares=(0.6, 0.3, 0.1)):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(len(shares), 600, p=shares)
    return {"x": rng.normal(size=600) + signal * kinds, "label": np.array(list("abc"))[kinds]}


@pytest.mark.parametrize(
    "options", [{}, {"C": None}, {"all_rows": True}, {"all_rows": True, "C": None}], ids=str
)
def test_a_model_that_learned_nothing_is_warned_of_once(train, options):
    [message] = verdicts(train, noise(0), **options)
    assert ("held-out rows" in message) == ("all_rows" not in options) or "C" in options
    assert not verdicts(train, noise(0, signal=3), **options)


def test_luck_does_not_pass_for_learning():
    found = [verdicts(manyclass.train, noise(s, shares=[1 / 3] * 3), C=1) for s in range(20)]
    assert sum(map(len, found)) >= 18


def test_a_method_that_fits_many_times_warns_once():
    assert len(verdicts(manyclass.train, noise(0), certificate="pac_bayes")) == 1


def test_errors_are_weighted_as_the_classes_are():
    data = noise(0, signal=1.5, shares=(0.9, 0.1))
    assert not verdicts(manyclass.train, data, C=1, class_weight="balanced")


def test_the_advice_fits_the_cause(train):
    [message] = verdicts(train, table("label", [f"A-{k}" for k in range(100)]))
    assert re.search(r"100\.0%.*ids and prices.*--label", message)
    [message] = verdicts(train, noise(0), C=1)
    assert "Leave out C" in message
    [message] = verdicts(train, noise(0), C=None)
    assert "features bear on it" in message
