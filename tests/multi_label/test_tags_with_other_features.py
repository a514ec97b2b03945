"""Several labels a row, together with the other commands and ways to read a file."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import manyclass
from manyclass import DataFile, InputError
from manyclass._workflows.train.loading import load_labelled

RNG = np.random.default_rng(0)
NAMES = [f"tag {k}" for k in range(9)]
X = RNG.normal(size=(500, 9)).round(3)
Y = (X + RNG.normal(0, 0.3, X.shape) > 0).astype(int)
SETS = [[name for name, flag in zip(NAMES, row, strict=True) if flag] for row in Y]
NUMBERS = pd.DataFrame(X).add_prefix("x")
QUICK = {"C": 1, "loss": "sparse_hinge", "tol": 0.03}


@pytest.mark.parametrize("layout", ["last", "first", "wide"])
def test_label_columns_are_found_in_a_file_without_a_header(write, tmp_path, layout):
    numbers = pd.DataFrame(np.tile(X, 6)).add_prefix("x") if layout == "wide" else NUMBERS
    parts = [numbers, pd.DataFrame(Y[:, :3], columns=NAMES[:3])]
    table = pd.concat(parts[:: -1 if layout == "first" else 1], axis=1)
    old = write(table[:400].to_csv(index=False), "old.csv")
    model, new = manyclass.train(old, label=NAMES[:3], **QUICK), table[400:]
    bare = write(new.to_csv(index=False, header=False), "bare.csv")
    assert manyclass.evaluate(model, bare).micro_f1 == manyclass.evaluate(model, new).micro_f1
    assert list(model.predict(bare)) == list(model.predict(new))
    assert manyclass.monitor(model, bare, state=tmp_path / "state").labelled_rows == 100
    assert manyclass.compare(model, model, bare).p_value is not None


def test_the_size_of_the_hold_out_goes_by_labels_and_not_by_their_sets():
    table = NUMBERS.assign(tags=SETS)
    model = manyclass.train(table, **QUICK)
    assert len(set(map(tuple, SETS))) > 200
    assert model.certificate_.rows == 100
    assert manyclass.verify(model.certificate_, model, table).rows == 100


def test_audit_takes_the_flags_that_its_message_asks_for(cli, write):
    path = write(NUMBERS.assign(tags=list(map("|".join, SETS)))[:80].to_csv(index=False))
    assert "--multi-label" in cli("audit", path).stderr
    for flags in (["--multi-label"], ["--label-separator", "|"]):
        worst = json.loads(cli("audit", path, *flags, "--json").stdout)["worst"][0]
        assert worst["label"] == SETS[worst["row"]]


@pytest.mark.parametrize("joined", ["|".join, "; ".join, ", ".join, json.dumps])
def test_one_label_is_kept_however_the_cells_are_written(write, joined):
    sets = [row for row in SETS[:60] if row]
    path = write(NUMBERS[: len(sets)].assign(tags=list(map(joined, sets))).to_csv(index=False))
    rows = load_labelled(DataFile(path, keep_label="last"), None)
    assert rows.labels.tolist() == [row[-1] for row in sets]


def test_libsvm_labels_may_have_spaces_after_their_commas(write):
    rows = load_labelled(write("1, 5 1:0.5\n2 2:1\n1,2, 5 1:2 2:3\n"), None)
    assert rows.labels.tolist() == [("1", "5"), ("2",), ("1", "2", "5")]
    assert rows.batch.cells[2].sum() == 5


@pytest.mark.parametrize("space", ["\xa0", "\u3000"])
def test_fasttext_labels_are_not_joined_silently(write, space):
    with pytest.raises(InputError, match=rf"line 2: .* U\+{ord(space):04X}"):
        load_labelled(write(f"__label__a one\n__label__a{space}__label__b two\n"), None)


def test_the_logistic_solver_knows_that_labels_do_not_compete():
    """Unlike a softmax, their loss changes when all scores rise alike."""
    rows = sparse.hstack([X[:150], sparse.random(150, 600, 0.02, random_state=0)]).tocsr()
    for features, most in ((X[:150], 10), (rows, 40)):
        model = manyclass.MultiLabelClassifier(loss="logistic", C=30).fit(features, Y[:150])
        assert model.n_iter_ <= most


def test_no_rows_are_said_to_be_left_out_of_lists(cli, write, tmp_path):
    cells = ["|".join(row[:2]) if k % 5 else "" for k, row in enumerate(SETS)]
    path = write(NUMBERS.assign(tags=cells).to_csv(index=False))
    said = cli("train", path, "-o", tmp_path / "model").stderr
    assert "--multi-label" in said
    assert "Left out" not in said


def test_label_columns_match_a_models_labels_in_any_case():
    table = pd.concat([NUMBERS, pd.DataFrame(Y, columns=NAMES)], axis=1)
    model = manyclass.train(table[:400], label=NAMES, **QUICK)
    plain, loud = (
        manyclass.evaluate(model, t[400:]) for t in (table, table.rename(columns=str.upper))
    )
    assert loud.micro_f1 == plain.micro_f1 > 0.5


def test_columns_named_as_labels_are_not_silently_taken_for_features():
    table = pd.concat([NUMBERS, pd.DataFrame(Y, columns=NAMES)], axis=1)[:100]
    with pytest.warns(UserWarning, match="only 'tag 8' is taken.*--multi-label"):
        manyclass.train(table, C=1)
