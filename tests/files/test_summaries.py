import numpy as np
import pytest
from referees import blobs

import manyclass
from manyclass import KernelClassifier, LinearClassifier, NormSearch

X, Y = blobs(60, 3, 3)


@pytest.mark.parametrize(
    ("name", "words"),
    [("rows.npz", "an array of labels"), ("rows.npy", "column"), ("rows", "start of each line")],
)
def test_it_says_where_the_labels_were(name, words, tmp_path, cli):
    np.savez(tmp_path / "rows.npz", X=X, y=Y)
    np.save(tmp_path / "rows.npy", np.column_stack([X, Y]))
    (tmp_path / "rows").write_text("a 1:1\nb 2:1\n" * 4)
    assert words in cli("train", tmp_path / name, "-o", tmp_path / "model", "-C", 1).stdout


@pytest.mark.parametrize(
    ("kind", "rule", "words"),
    [
        (LinearClassifier, "structural_risk", "structural risk"),
        (LinearClassifier, "validation", "validation"),
        (LinearClassifier, "leave_one_out", "approximate leave-one-out"),
        (KernelClassifier, "structural_risk", "structural risk"),
    ],
)
def test_it_says_which_rule_chose_p_and_the_radius(kind, rule, words, tmp_path, cli):
    search = NormSearch(kind(), p=[2], radius=[0.5, 2], select=rule).fit(X, Y)
    manyclass.save(search.best_estimator_, tmp_path / "model")
    chosen = f"p = 2 and radius {search.best_params_['radius']:g} (the best of 2 by {words})"
    assert chosen in cli("inspect", tmp_path / "model").stdout
