"""Texts that describe the classes."""

import numpy as np
import pandas as pd
import pytest
from tiny_encoder import WORDS, topic_rows

import manyclass
from manyclass._certificates.splits import split_rows
from manyclass._workflows.train.side_information import read_label_texts

ROWS, NEW = topic_rows(150, topics=range(5)), topic_rows(240, seed=1)
TEXTS = {f"topic {k}": " ".join(WORDS[k, :4]) for k in range(6)}
IS_UNSEEN = NEW.label == "topic 5"


def are_right(model):
    return model.predict(NEW[["text"]]) == NEW.label


@pytest.mark.parametrize("options", [{}, {"loss": "sparse_hinge"}], ids=["dense", "sparse"])
def test_a_class_without_rows_is_predicted(options, tiny):
    right = are_right(manyclass.train(ROWS, encoder=tiny, label_texts=TEXTS, **options))
    assert right[IS_UNSEEN].mean() > 0.8
    assert right[~IS_UNSEEN].mean() > 0.95


def test_without_an_encoder_its_words_join_the_vocabulary():
    model = manyclass.train(ROWS, label_texts={"topic 5": [" ".join(WORDS[5, :2]), WORDS[5, 2]]})
    assert (
        model.predict([f"please {WORDS[5, 1]} {WORDS[5, 0]}", WORDS[5, 2]]).tolist()
        == ["topic 5"] * 2
    )
    assert model.provenance_["training_rows"] == 120


def test_pick_to_learn_keeps_the_class_and_verifies_from_the_file(tiny, tmp_path):
    rows = ROWS.assign(label=np.where(ROWS.index % 14, ROWS.label, "topic 1"))
    given = {"encoder": tiny, "label_texts": TEXTS, "certificate": "pick_to_learn", "C": 30}
    manyclass.train(rows, tmp_path / "model", **given)
    model = manyclass.load(tmp_path / "model")
    assert model.certificate_.errors
    assert "topic 5" in model.classes_
    assert manyclass.verify(model.certificate_, model, rows).upper == model.certificate_.upper


def test_a_described_label_is_not_lost_with_its_only_row(tiny):
    rows = ROWS.copy()
    lone = split_rows(np.arange(150) % 5, 0, None, 0.2).held_out[0]
    rows.loc[lone] = NEW[IS_UNSEEN].iloc[0]
    model = manyclass.train(rows, encoder=tiny, label_texts=TEXTS, holdout=0.2, C=30)
    assert model.certificate_.errors == 0


def test_a_later_certificate_assumes_the_same_of_the_encoder_and_the_texts(tiny):
    model = manyclass.train(ROWS[::2], encoder=tiny, label_texts=TEXTS, C=30)
    new = ROWS[1::2]
    for found in (manyclass.certify(model, new), manyclass.compare(model, model, new)):
        for source in ("sentence encoder", "label texts"):
            assert sum(source in line for line in found.assumptions) == 1


def test_labels_take_the_type_of_the_datas(write):
    rows = ROWS.assign(label=ROWS.label.str[-1].astype(int))
    model = manyclass.train(rows, label_texts=write("label,text\n1,one\n15,more\n", "t.csv"), C=1)
    assert model.classes_.tolist() == [0, 1, 2, 3, 4, 15]
    with pytest.raises(manyclass.InputError, match="Write both alike"):
        manyclass.train(rows, label_texts={"five": "more"}, C=1)


def test_the_command_takes_a_file_and_questions_a_slip(write, cli, tmp_path):
    texts, data = write("label,text\nTopic_1,one\n", "t.csv"), tmp_path / "rows.csv"
    ROWS.to_csv(data, index=False)
    result = cli("train", data, "-o", tmp_path / "model", "--label-texts", texts, "-C", 1)
    assert "spell them alike" in result.stderr
    assert "1 label text" in result.stdout
    assert cli("train", data, "-o", texts, "--label-texts", texts).exit_code == 1


@pytest.mark.parametrize(
    "source",
    [
        "label,text\nlost_card,lost card\nfee,a charge\n",
        "\ufeffText;Label\r\n;lost_card\r\na charge;fee\r\n\r\n",
        "label,description\nlost_card,\nfee, a charge \nfee,a charge\n",
        {"lost_card": None, "fee": ["a charge"]},
        {"label": ["lost_card", "fee"], "text": ["lost card", "a charge"]},
        pd.DataFrame({"label": ["lost_card", "fee"], "text": [None, "a charge"], "owner": [1, 2]}),
    ],
)
def test_they_are_read_in_any_usual_form(source, write):
    found = read_label_texts(write(source, "t.csv") if isinstance(source, str) else source)
    assert (found.labels, found.texts) == (["lost_card", "fee"], ["lost card", "a charge"])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("fee,a charge\nlost,a lost card\n", "label,text at its top"),
        ("label,title,notes\nfee,a charge,none\nlost,a lost card,new\n", "named label and text"),
        ("label,text\n", "no rows|no label"),
        ({}, "describes no label"),
        ({"fee": 3}, "no text"),
        ({None: "a"}, "texts or numbers"),
        (["fee"], "must be a file"),
    ],
)
def test_faulty_ones_are_refused(source, cause, write):
    with pytest.raises(manyclass.InputError, match=cause):
        read_label_texts(write(source, "t.csv") if isinstance(source, str) else source)
