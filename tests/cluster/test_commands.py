"""Training from a file, on a cluster that is given or started."""

import pandas as pd
import psutil
import pytest
from referees import blobs

import manyclass


@pytest.mark.parametrize("flag", ["--scheduler", "--workers"])
@pytest.mark.slow
def test_train_reaches_the_same_optimum_and_leaves_no_worker(client, cli, tmp_path, flag):
    X, y = blobs(600, 5, 4)
    pd.DataFrame(X, columns=list("abcde")).assign(label=y).to_csv(
        tmp_path / "rows.csv", index=False
    )
    train = ["train", tmp_path / "rows.csv", "--C", 0.05, "--all-rows", "-o"]
    before = set(psutil.Process().children())
    where = client.scheduler.address if flag == "--scheduler" else 1
    for words in ([tmp_path / "there.model", flag, where], [tmp_path / "here.model"]):
        assert (result := cli(*train, *words)).exit_code == 0, result.output
    there, here = (manyclass.load(tmp_path / f"{n}.model").classifier_ for n in ("there", "here"))
    assert there.gap_ <= there.tol
    assert there.objective_ == pytest.approx(here.objective_, rel=there.tol)
    assert set(psutil.Process().children()) <= before
