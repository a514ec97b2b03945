"""The sparse hinge loss on real workers, against the same rows in one process."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from working_set.test_split import assert_same, hinge, tagged, texts

import manyclass
from manyclass import MultiLabelClassifier
from manyclass._core.errors import InputError
from manyclass._solvers.working_set import ascent, label_blocks, shares


def in_blocks(X, size=250):
    return da.from_array(X, (size, -1), asarray=False)


def test_blocks_sorted_by_label_give_the_weights_of_one_process(client):
    X, y = texts(n_classes=5)
    order, weights = np.argsort(y), 1 + y % 2
    rows = in_blocks(X[order]), da.from_array(y[order], 400)
    found = hinge(class_weight="balanced").fit(*rows, sample_weight=weights[order])
    assert_same(found, hinge(class_weight="balanced").fit(X, y, sample_weight=weights))
    assert found.n_features_in_ == X.shape[1]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["lists", "indicator", "frame", "series"])
def test_several_labels_in_any_form(client, form):
    X, y = texts(n_classes=3)
    Y = given = tagged(y)
    if form == "series":
        with dask.config.set({"dataframe.convert-string": False}):
            given = dd.from_pandas(pd.Series(Y), 2)
    elif form != "lists":
        Y = np.column_stack([y == 0, y > 0, y == 2]).astype(int)
        Y = pd.DataFrame(Y, columns=["a", "b", "c"]) if form == "frame" else Y
        given = dd.from_pandas(Y, 2) if form == "frame" else da.from_array(Y, (400, 2))
    fits = [MultiLabelClassifier(loss="sparse_hinge", C=1, tol=0.03) for _ in range(2)]
    assert_same(fits[0].fit(in_blocks(X), given), fits[1].fit(X, Y))
    assert fits[0].classes_.tolist() == fits[1].classes_.tolist()


def test_several_labels_refuse_what_needs_dense_weights(client):
    X, y = texts()
    with pytest.raises(InputError, match="loss='logistic' needs all rows in one process"):
        MultiLabelClassifier(loss="logistic").fit(in_blocks(X), tagged(y))


@pytest.mark.slow
def test_a_killed_worker_and_its_successor_lose_nothing(client, monkeypatch):
    X, y = texts(n_classes=8)
    expected, sizes = hinge(tol=0.003).fit(X, y), []

    def divided(*given):
        division = shares.divided(*given)
        sizes.append(len(division.cells[0]))
        if len(sizes) == 2:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        elif len(sizes) == 3:
            client.wait_for_workers(2, timeout=60)
        return division

    before = set(client.nthreads())
    monkeypatch.setattr(ascent, "divided", divided)
    assert_same(hinge(tol=0.003).fit(in_blocks(X), y), expected)
    assert len(sizes) > 3
    assert len(set(client.nthreads()) - before) == 1


@pytest.mark.slow
@pytest.mark.parametrize("is_multi_label", [False, True])
def test_train_gives_one_model_from_disk_and_on_workers(
    client, tmp_path, monkeypatch, is_multi_label
):
    monkeypatch.setattr(label_blocks, "_MOST_LABELS", 0)
    X, y = texts(n_classes=4)
    labels = ["|".join(map(str, row)) for row in tagged(y)] if is_multi_label else y
    lines = [" ".join(f"w{word}" for word in row.indices) + " end" * 200 for row in X]
    pd.DataFrame({"text": lines, "label": labels}).to_csv(
        path := tmp_path / "rows.csv", index=False
    )
    options = {"loss": "sparse_hinge", "C": 1, "tol": 0.03, "multi_label": is_multi_label}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "manyclass._workflows.train.training._rows_if_they_fit", lambda *_, **__: None
        )
        from_disk = manyclass.train(path, **options)
    on_workers = manyclass.train(path, scheduler=client.scheduler.address, **options)
    assert on_workers.certificate_ == from_disk.certificate_
    manyclass.verify(on_workers.certificate_, on_workers, path)
