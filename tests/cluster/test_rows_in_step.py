"""Each label and weight stays with its row, whatever chance does to the order of the rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from referees import blobs

import manyclass
from manyclass._cluster.joint_graph import computed_together

X, Y = blobs(300, 3, 4, separation=3)
WEIGHTS = np.random.default_rng(0).random(300)
TABLE = pd.DataFrame(X, columns=list("abc")).assign(y=Y, w=WEIGHTS, key=np.arange(300) % 7)
REORDERINGS = {
    "disk": lambda frame: frame.shuffle("key", shuffle_method="disk"),
    "unseeded": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1)),
}


def taken_from(reordering, arrays):
    frame = REORDERINGS[reordering](dd.from_pandas(TABLE, npartitions=4))
    parts = {"X": frame[list("abc")], "y": frame["y"], "w": frame["w"]}
    return [part.to_dask_array() if name in arrays else part for name, part in parts.items()]


@pytest.mark.parametrize("arrays", ["", "X", "y", "w", "Xyw"])
@pytest.mark.parametrize("reordering", REORDERINGS)
def test_rows_come_into_memory_together(reordering, arrays):
    found = np.column_stack(computed_together(*taken_from(reordering, arrays)))
    assert sorted(found.tolist()) == sorted(np.column_stack([X, Y, WEIGHTS]).tolist())


@pytest.mark.parametrize(("reordering", "arrays"), [("disk", "X"), ("unseeded", "Xw")])
def test_fit_score_and_certify_match_the_rows_in_memory(client, reordering, arrays):
    rows, labels, weights = taken_from(reordering, arrays)
    model = manyclass.LinearClassifier(C=0.05).fit(rows, labels, weights)
    whole = manyclass.LinearClassifier(C=0.05).fit(X, Y, WEIGHTS)
    assert model.objective_ == pytest.approx(whole.objective_, rel=2 * model.tol)
    assert model.score(rows, labels, weights) == pytest.approx(model.score(X, Y, WEIGHTS))
    other = manyclass.LinearClassifier(C=0.05).fit(X + 0.01, Y)
    assert manyclass.certify(other, rows, labels).errors == (other.predict(X) != Y).sum()


def test_labels_in_memory_beside_a_disk_shuffle_get_advice_that_works(client):
    model = manyclass.LinearClassifier(C=0.05).fit(X, Y)
    frame = REORDERINGS["disk"](dd.from_pandas(TABLE, npartitions=4))
    with pytest.warns(UserWarning, match=r"shuffle on disk.*persist\(\)"):
        model.score(frame[list("abc")].to_dask_array(), frame["y"].compute())
    frame = frame.persist()
    assert model.score(frame[list("abc")].to_dask_array(), frame["y"].compute()) == model.score(
        X, Y
    )


def test_evaluate_and_certified_predictions_match_the_rows_in_memory():
    model = manyclass.LinearClassifier(C=0.05).fit(X + 0.01, Y)
    rows, labels, _ = taken_from("disk", "X")
    assert manyclass.evaluate(model, rows, labels).accuracy == model.score(X, Y)
    assert manyclass.certify(model.predict(rows), labels).errors == (model.predict(X) != Y).sum()
