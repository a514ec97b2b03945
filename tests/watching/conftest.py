import numpy as np
import pandas as pd
import pytest

import manyclass


def _rows(n_rows, seed, scale=1.0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(4, size=n_rows)
    table = pd.DataFrame(
        scale * (2.5 * np.eye(4)[codes] + rng.normal(size=(n_rows, 4))), columns=[*"abcd"]
    )
    return table.assign(label=[f"kind {code}" for code in codes])


@pytest.fixture(scope="session")
def rows():
    """A small ``scale`` makes rows that belong to no class."""
    return _rows


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The paths of a model that lacks a column, and of one that has all."""
    old, new = (tmp_path_factory.mktemp("watching") / name for name in ("old", "new"))
    manyclass.train(_rows(1500, 0), old, C=1, ignore=["c", "d"], holdout=0.6)
    manyclass.train(_rows(1500, 1), new, C=1, holdout=0.6)
    return old, new


@pytest.fixture
def saved(tmp_path):
    def saved(table, name="rows.csv"):
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return saved
