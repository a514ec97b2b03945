"""Every way to write several labels a row means the same rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from manyclass import InputError
from manyclass._prediction.calibration import Calibration
from manyclass._prediction.targets import Targets
from manyclass._runtime.head import Head
from manyclass._runtime.weights import Weights

TABLE = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 1], [1, 1, 1]])
LISTS = [[0, 2], [], [1, 2], [0, 1, 2]]


@pytest.mark.parametrize(
    ("Y", "form"),
    [
        (TABLE, "dense"),
        (TABLE > 0, "dense"),
        (TABLE.tolist(), "dense"),
        (TABLE.astype(object), "dense"),
        (pd.DataFrame(TABLE), "dense"),
        (sparse.csc_matrix(TABLE), "sparse"),
        (sparse.coo_array(TABLE * 1.0), "sparse_array"),
        (LISTS, "lists"),
        ([(2, 0, 2), (), {1, 2}, np.arange(3)], "lists"),
        (pd.Series(LISTS), "lists"),
        (pd.DataFrame({"tags": LISTS}), "lists"),
    ],
)
def test_forms(Y, form):
    targets = Targets.of(Y)
    assert (targets.lists(), targets.form) == (LISTS, form)
    assert Targets.of(targets.in_form(form), targets.classes).lists() == LISTS
    assert np.array_equal(targets.has(np.arange(4)[:, None], np.arange(3)), TABLE)
    assert targets.totals().tolist() == [2, 2, 3]


def test_unseen_labels_are_counted_once_each():
    classes = np.array(["a", "b"])
    targets = Targets.of([["b", "x", "x", "y"], [], ["a"]], classes)
    assert targets.lists() == [["b"], [], ["a"]]
    assert Targets.joined([targets[2:], targets[np.array([0, 1])]]).sizes.tolist() == [1, 3, 0]
    assert targets.among(classes[:1]).sizes.tolist() == [3, 0, 1]
    assert not targets.has(np.array([1]), np.array([-1])).any()


def test_a_frame_names_its_labels():
    frame = pd.DataFrame(TABLE, columns=["z", "a", "m"])
    assert Targets.of(frame).classes.tolist() == ["z", "a", "m"]
    assert Targets.of(frame, np.array(["a", "z"])).lists() == [["z"], [], ["a"], ["a", "z"]]


@pytest.mark.parametrize(
    ("Y", "message"),
    [
        (2 * TABLE - 1, "-1 in row 0, column 1"),
        (np.where(TABLE, 1, np.nan), "NaN in row 0, column 1"),
        (sparse.csr_matrix(2 * TABLE), "only 0 and 1"),
        (["a|b", "c"], "split it"),
        ([["a"], "bc"], "row 1.*list"),
        ([["a"], ["b", None]], "None in row 1"),
        ([["a"], [["b"]]], "no label"),
        ("abc", "labels of each row"),
    ],
)
def test_refusals(Y, message):
    with pytest.raises(InputError, match=message):
        Targets.of(Y)


@pytest.mark.parametrize("threshold", [0.0, 0.02, 0.5, 1.0])
@pytest.mark.parametrize("is_indexed", [False, True])
def test_a_head_gives_every_label_that_passes(threshold, is_indexed):
    rng = np.random.default_rng(0)
    X, W = rng.normal(size=(50, 6)), rng.normal(size=(6, 30))
    link = Calibration((1.0, 0.1, 0.1, 0.1, 0.2, 0.0, -2.0), 1.0, 4, 30, False)
    weights = Weights((sparse.csr_matrix(W) if is_indexed else W,), is_indexed=is_indexed)
    head = Head(weights, np.zeros(30), np.arange(30), 1.0, calibration=link, threshold=threshold)
    tags, chances = Targets.joined(head.tag_blocks(X)), head.probabilities(X @ W)
    assert np.array_equal(tags.in_form("dense"), chances >= threshold)
    assert np.allclose(tags.chances, chances[tags.rows, tags.codes])
    assert (np.diff(tags.chances)[np.diff(tags.rows) == 0] <= 0).all()
