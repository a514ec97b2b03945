"""Rows without a label are left out, and counted."""

import json

import numpy as np
import pandas as pd
import pytest

import manyclass
from manyclass import InputError

LEFT_OUT = "Left out 3 rows without a label, of 60"
ASSUMED = "3 rows had none"


def rows(seed=0, gaps=(4, 30, 59)):
    kinds = np.arange(60) % 2
    x = 10 * kinds + np.random.default_rng(seed).normal(size=60)
    frame = pd.DataFrame({"x": x.round(6), "label": kinds + 1})
    return frame.assign(label=frame["label"].mask(frame.index.isin(gaps)))


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "xlsx", "frame"])
def test_training_is_as_if_the_rows_were_removed(train, form, tmp_path):
    def saved(frame):
        path = tmp_path / f"{len(frame)}.{form}"
        if form == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        elif form != "frame":
            getattr(frame, "to_excel" if form == "xlsx" else f"to_{form}")(path, index=False)
        return frame if form == "frame" else path

    with pytest.warns(UserWarning, match=f"'label' is empty. {LEFT_OUT}") as caught:
        model = train(data := saved(rows()))
    assert len(caught) == 1
    assert (model.provenance_["rows"], model.provenance_["rows_without_label"]) == (57, 3)
    clean = train(saved(rows().dropna().reset_index(drop=True)))
    assert model.certificate_.model_hash == clean.certificate_.model_hash
    assert ASSUMED not in str(clean.certificate_.assumptions)
    for certificate in (model.certificate_, model.top5_certificate_, model.restate(0.1)):
        assert ASSUMED in str(certificate.assumptions)
    with pytest.warns(UserWarning, match=LEFT_OUT):
        assert manyclass.verify(model.certificate_, model, data).rows == model.certificate_.rows
    assert len(model.predict(data)) == 60


def test_new_rows_without_a_label_are_left_out_too(write, tmp_path):
    model, new = manyclass.train(rows(gaps=()), C=1), write(rows(1).to_csv(index=False))
    with pytest.warns(UserWarning, match=f"line 6: 'label' is empty. {LEFT_OUT}"):
        found = manyclass.evaluate(model, new)
    assert (found.rows, found.accuracy) == (57, 1)
    with pytest.warns(UserWarning, match=LEFT_OUT):
        certificates = manyclass.certify(model, new), manyclass.calibrate(model, new).certificate_
    assert all(c.rows == 57 and ASSUMED in str(c.assumptions) for c in certificates)
    with pytest.warns(UserWarning, match=LEFT_OUT):
        manyclass.report(model, new, tmp_path / "page.html")
    assert LEFT_OUT in (tmp_path / "page.html").read_text()
    with pytest.warns(UserWarning, match=LEFT_OUT):
        tuned = manyclass.train(rows(gaps=()), validation=new)
    assert tuned.provenance_["validation"]["rows"] == 57


def test_the_count_is_saved(cli, write, tmp_path):
    cli("train", write(rows().to_csv(index=False)), "-C", 1, "-o", model := tmp_path / "m")
    facts = json.loads(cli("inspect", model, "--json").stdout)
    assert facts["provenance"]["rows_without_label"] == 3
    assert "3 more rows without a label" in cli("inspect", model).stdout


def test_data_without_any_label_is_refused(train, write):
    model, bare = train(rows(gaps=())), write(rows(gaps=range(60)).to_csv(index=False))
    for use in (train, lambda data: manyclass.evaluate(model, data)):
        with pytest.raises(InputError, match="line 2: 'label' is empty, and no row has a label"):
            use(bare)


def test_a_mostly_empty_last_column_is_not_taken_for_the_labels(train):
    data = rows(gaps=range(35)).rename(columns={"label": "note"})
    with pytest.raises(InputError, match=r"empty in most rows.*give --label note\.$"):
        train(data)
    with pytest.warns(UserWarning, match="Left out 35 rows"):
        assert train(data, label="note").provenance_["rows"] == 25


def test_a_word_for_no_value_among_numbers_is_warned_of(write):
    with pytest.warns(UserWarning, match="'NA' is taken for a class"):
        manyclass.train(write(rows().to_csv(index=False, na_rep="NA")), C=1, all_rows=True)
