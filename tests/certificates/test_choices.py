"""No choice of a model depends on the rows that certify it."""

import numpy as np
import pytest
from tiny_encoder import WORDS, topic_rows, write_encoder

import manyclass
from manyclass._certificates.splits import split_rows
from manyclass._estimators.adapters import parts_of
from manyclass.bounds import bound_table

_RNG = np.random.default_rng(0)
ROWS = topic_rows(200, topics=range(5)).assign(noise=_RNG.normal(size=200), x=_RNG.normal(size=200))
ROWS["title"] = topic_rows(200, seed=1, topics=range(5)).text
ROWS.loc[::9, "label"] = "topic 0"
HELD_OUT = split_rows(np.unique(ROWS.label, return_inverse=True)[1], 0, None, 0.2).held_out
TEXTS = {f"topic {k}": " ".join(WORDS[k, :4]) for k in range(6)}
# What each one chooses, beside C and the link to probabilities.
CHOICES = {
    "columns' and encoder's weights, and label rows": {"encoder": True, "label_texts": TEXTS},
    "landmarks": {"encoder": True, "label_texts": TEXTS, "loss": "sparse_hinge"},
    "kernel": {"kernel": "auto", "ignore": ["text", "title"], "text": ()},
}


def spoilt(rows):
    """There the noise tells the label, and the texts mislead and have new words."""
    data = ROWS.copy()
    data.loc[rows, "label"] = labels = np.roll(ROWS.label[rows], 1)
    data.loc[rows, "noise"] = [int(label[-1]) - 2.0 for label in labels]
    data.loc[rows, ["text", "title"]] += f" {WORDS[5, 9]} unheard of"
    return data


@pytest.mark.parametrize("options", CHOICES.values(), ids=CHOICES)
def test_the_certified_rows_change_the_certificate_and_nothing_else(options, tmp_path):
    options = {"text": ["text", "title"], "label": "label", "holdout": 0.2, **options}
    options["encoder"] = write_encoder(tmp_path) if "encoder" in options else None
    first, second = (parts_of(manyclass.train(x, **options)) for x in (ROWS, spoilt(HELD_OUT)))
    assert first.digest == second.digest  # Of the preprocessing, the weights and the link.
    assert (first.info.C, first.info.path) == (second.info.C, second.info.path)
    assert first.certificates[1].data_hash != second.certificates[1].data_hash


def test_the_same_change_to_training_rows_is_noticed():
    trained = np.setdiff1d(ROWS.index, HELD_OUT)[:40]
    options = {"label": "label", "holdout": 0.2, "C": 1}
    first, second = (parts_of(manyclass.train(x, **options)) for x in (ROWS, spoilt(trained)))
    assert first.digest != second.digest


def test_a_kernel_that_the_rows_chose_is_not_taken_for_a_fixed_one():
    X = np.random.default_rng(0).normal(size=(260, 2))
    (X, X_val), (y, y_val) = (np.split(each, [160]) for each in (X, np.hypot(*X.T) > 1.2))
    model = manyclass.KernelClassifier(kernel="auto", gamma=0.5, C=10)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    with pytest.raises(manyclass.InputError, match="trained the model"):
        manyclass.certify(model, X_val, y_val)
    with pytest.raises(manyclass.InputError, match="a kernel that was fixed"):
        manyclass.certify(model, X, y, method="margin")
    assert "The kernel or its width was fitted" in bound_table(model, X, y, draws=0).caveats[0]


def test_a_loss_that_the_rows_may_have_chosen_is_paid_for():
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = manyclass.MultiLabelClassifier(loss="logistic", C=1).fit(X, X > 0)
    own, named, both = (
        [bound.value for bound in bound_table(model, X, X > 0, draws=0, **options).bounds]
        for options in ({}, {"loss": "logistic"}, {"loss": "logistic", "candidates": 2})
    )
    assert own == both != named
