"""Labels that are one number or one truth value are one label, and codes stay apart."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import manyclass
from manyclass import InputError
from manyclass._prediction.labels import LabelCodes
from manyclass._workflows.train.classes import classes_among

MERGED = "same number or truth value were made one class"


def rows(groups, n=120, seed=0):
    """Each group of spellings has its own stretch of x."""
    rng = np.random.default_rng(seed)
    kinds = np.arange(n) % len(groups)
    labels = [groups[kind][rng.integers(len(groups[kind]))] for kind in kinds]
    return pd.DataFrame({"x": 10 * kinds + rng.normal(size=n), "label": labels})


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        ("1.0 +1 1 1e0 1.00 1. 1.000000000000000000e+00 2.0", "1 2.0"),
        ("TRUE True true FALSE false 1 0", "True false 1 0"),
        ("007 7 7.0 07 0 -0 00", "007 7 07 0 00"),
        ("0.5 .5 0.50 1.5 1.50 1.25", ".5 1.5 1.25"),
        ("0.1 1.000000000000000056e-01", "0.1"),
        ("100000 1E5 1,0 1", "100000 1"),
        (
            "9007199254740992 9007199254740993 9007199254740993.0",
            "9007199254740992 9007199254740993",
        ),
        ("1.1 1.9 1.10", None),
        ("1.2 1.20 1.21", None),
        ("250.0 250.00 250.01", None),
        ("250 250.0 V10.1", None),
        ("1.1 1.10 1.1.2", None),
        ("1E5 10E4 1A5", None),
        ("1 1,0 1,2", None),
        ("1 1_0 10 1,000 1000 \u0661 inf Infinity nan NaN 1e99999999999999999999", None),
    ],
)
def test_which_spellings_are_one_label(spellings, classes):
    found = classes_among(np.array(spellings.split(), object))
    assert found.tolist() == (classes or spellings).split()


def test_merged_labels_train_certify_and_verify(train, write):
    groups = [["1", "1.0", "+1"], ["2", "2e0"], ["True", "TRUE"], ["007"], ["7"]]
    path = write(rows(groups).to_csv(index=False))
    with pytest.warns(UserWarning, match=rf"{MERGED} \('1', '\+1', '1.0'; '2', '2e0'; 'True'"):
        model = train(path, C=1e4)
    assert model.classes_.tolist() == ["007", "1", "2", "7", "True"]
    assert model.certificate_.errors == 0
    assert manyclass.verify(model.certificate_, model, path) == model.certificate_


def test_the_split_counts_classes_and_not_spellings(train, write):
    path = write(rows([[str(k), f"{k}.0"] for k in range(60)], 900).to_csv(index=False))
    with pytest.warns(UserWarning, match=MERGED):
        model = train(path, C=1)
    assert model.provenance_["held_out_rows"] > 0.15 * 900
    assert manyclass.verify(model.certificate_, model, path) == model.certificate_


def test_codes_stay_apart_with_a_warning(train, write):
    with pytest.warns(UserWarning, match=r"look like codes.*\('3.1', '3.10'\)"):
        model = train(write(rows([["3.1"], ["3.9"], ["3.10"]]).to_csv(index=False)))
    assert model.classes_.tolist() == ["3.1", "3.10", "3.9"]


def test_a_held_out_label_never_changes_the_model(train, write):
    """A row in turn gets a plainer spelling, or one that would show the others to be codes."""
    data, n_held_out = rows([["1.1", "1.10"], ["2.0"]], 40), 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = train(write(data.to_csv(index=False)))
        for row in range(20):
            models = []
            for label in ("other", "2", "1.9"):
                changed = data.assign(label=data["label"].mask(data.index == row, label))
                models.append(train(write(changed.to_csv(index=False))))
                if "other" in models[0].classes_:
                    break
            else:
                n_held_out += 1
                assert {m.certificate_.model_hash for m in models} == {
                    expected.certificate_.model_hash
                }
    assert n_held_out


def test_labels_match_across_formats(tmp_path):
    model = manyclass.train(rows([["True"], ["False"], ["1"], ["2.0"]]), C=1e4)
    for number, groups in enumerate([[[True], [False]], [["true"], ["FALSE"], ["1.0"], ["+2"]]]):
        new = rows(groups, seed=1)
        paths = [tmp_path / f"{number}.{suffix}" for suffix in ("csv", "xlsx", "jsonl", "parquet")]
        new.to_csv(paths[0], index=False)
        new.to_excel(paths[1], index=False)
        new.to_json(paths[2], orient="records", lines=True)
        new.to_parquet(paths[3])
        for data in (new, *paths):
            assert manyclass.evaluate(model, data).accuracy == 1
            assert manyclass.certify(model, data).errors == 0
        assert manyclass.calibrate(model, paths[2]).certificate_.errors == 0
        assert manyclass.evaluate(model, new[["x"]], new["label"]).accuracy == 1


def test_libsvm_signs_are_one_label(write, cli, tmp_path):
    lines = "".join(f"-1 1:{-k}\n{{0}} 1:{k}\n" for k in range(5, 25))
    cli("train", write(lines.format("+1")), "-C", 10, "-o", model := tmp_path / "m")
    found = cli("evaluate", model, write(lines.format("1"), "new"), "--json")
    assert json.loads(found.stdout)["accuracy"] == 1


def test_validation_rows_and_class_weights_match_by_number(train, write):
    data = write(rows([["1.0"], ["2.0"]]).to_csv(index=False))
    model = train(data, C=None, validation=rows([[1], [2]], 30, 1), class_weight={1: 3, "+2": 2})
    assert model.provenance_["validation"]["rows"] == 30
    assert model.classifier_.class_weight == {"1.0": 3, "2.0": 2}
    with pytest.raises(InputError, match=r"the class '1\.0' two weights"):
        train(data, class_weight={"1": 3, "1.0": 2})
    with pytest.raises(InputError, match="class_weight names '3'"):
        train(data, class_weight={"3": 3})


@pytest.mark.parametrize(
    ("classes", "labels", "codes"),
    [
        (["1", "1.0", "2"], ["1.0", "1", "+1", 2.0, "02"], [1, 0, 0, 2, -1]),
        (["1.1", "1.11", "1.9"], ["1.10", "1.1"], [-1, 0]),
        (["0.10", "0.11"], [0.1, float(np.float32(0.11)), 0.1000001], [0, 1, -1]),
        ([7, 2**53], ["007", "7.0", "9007199254740993.0", "9007199254740992.0"], [0, 0, -1, 1]),
        ([False, True], ["TRUE", "false", "1", "yes"], [1, 0, 1, -1]),
    ],
)
def test_the_exact_spelling_comes_first(classes, labels, codes):
    assert LabelCodes(np.array(classes, object)).of(np.array(labels, object)).tolist() == codes


def test_a_match_that_could_be_two_codes_is_warned_of():
    model, new = manyclass.train(rows([["1.1"], ["2.5"]]), C=1), rows([["1.10"], ["2.5"]], seed=1)
    for data in ((new,), (new[["x"]], new["label"])):
        with pytest.warns(UserWarning, match=r"'1\.10' to '1\.1'") as caught:
            assert manyclass.evaluate(model, *data).accuracy == 1
        assert len(caught) == 1


def test_an_estimator_keeps_the_labels_that_it_is_given():
    data = rows([["1"], ["1.0"]])
    classifier = manyclass.LinearClassifier(C=1).fit(data[["x"]], data["label"])
    assert classifier.classes_.tolist() == ["1", "1.0"]
    assert manyclass.evaluate(classifier, data).accuracy == 1
