"""Whatever the held-out rows hold, the model that they certify is the same."""

import numpy as np
import pandas as pd
import pytest
from referees import blobs

import manyclass
from manyclass._certificates.splits import split_rows
from manyclass._certify.own_model import Learner

X, Y = blobs(700, 3, 3, separation=1.5)
TABLE = pd.DataFrame(X, columns=list("abc")).assign(label=Y)
DATA, OTHERS = TABLE[:300], TABLE[300:]
GROUPS = np.arange(300) // 3
UNLABELLED = OTHERS.drop(columns="label")


def spoilt(data, held_out):
    data = data.copy()
    data.loc[held_out, ["a", "b"]] *= -3
    data.loc[held_out, "label"] = (data.label[held_out] + 1) % 3
    return data


@pytest.fixture
def first_fits(monkeypatch):
    """The hash of each model as it comes from a cold start, by its number of rows."""
    found, learn = [], Learner.__call__

    def watched(self, rows):
        model = learn(self, rows)
        found.append((len(rows), model.digest))
        return model

    monkeypatch.setattr(Learner, "__call__", watched)
    return found


@pytest.mark.filterwarnings("ignore:.*commonest class")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"groups": "group"},
        {"validation": OTHERS},
        {"certificate": "pick_to_learn"},
        {"certificate": "pac_bayes"},
        {"certificate": "transfer", "unlabelled": UNLABELLED},
    ],
    ids=["plain", "groups", "validation", "pick_to_learn", "pac_bayes", "transfer"],
)
def test_they_do_not_reach_the_fit(options, first_fits):
    groups = GROUPS if "groups" in options else None
    data = DATA if groups is None else DATA.assign(group=groups)
    seed = int(np.random.default_rng(1).integers(2**31))  # The split takes the first draw.
    kept, held_out = split_rows(Y[:300], seed, groups, 0.2)
    for rows in (data, spoilt(data, held_out)):
        manyclass.train(
            rows, label="label", holdout=0.2, random_state=np.random.default_rng(1), **options
        )
    first, second = (digest for n_rows, digest in first_fits if n_rows == len(kept))
    assert first == second


@pytest.mark.parametrize("method", ["pac_bayes", "pick_to_learn"])
def test_a_fit_from_a_generator_can_be_repeated(method):
    model = manyclass.train(DATA, certificate=method, random_state=np.random.default_rng(3))
    assert manyclass.verify(model.certificate_, model, DATA).upper == model.certificate_.upper
