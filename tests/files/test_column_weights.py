"""Weights of columns, Korean and Thai, the hints, and that no certified row shapes them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier

import manyclass
from manyclass._certificates.splits import split_rows
from manyclass._cli import layout, summaries
from manyclass._estimators.adapters import parts_of
from manyclass._features.kinds import Roles
from manyclass._features.table import TableEncoder
from manyclass._readers.batch import join
from manyclass._readers.sources import read_batches
from manyclass._selection.neighbours import neighbour_votes
from manyclass._workflows.description import describe


def tickets(n, seed=0):
    """A class has its own words, which turn up in either text. The other columns are noise."""
    rng = np.random.default_rng(seed)
    y = rng.integers(6, size=n)

    def texts():
        topics = np.where(rng.random((n, 3)) < 0.7, y[:, None], rng.integers(6, size=(n, 3)))
        words = 0x4E00 + 40 * topics + rng.integers(40, size=(n, 3))
        return [" ".join(map(chr, row)) for row in words]

    noise = {f"noise{place}": rng.normal(size=n) for place in range(3)}
    return pd.DataFrame({"title": texts(), "description": texts(), **noise, "label": y})


def crossed(n, seed=0):
    """No linear model can use a and b."""
    X = np.random.default_rng(seed).normal(size=(n, 3))
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    return frame.assign(label=(X[:, 0] * X[:, 1] > 0) + 2 * (X[:, 2] > 0))


def accuracy(model, frame):
    return np.mean(model.predict(frame) == frame.label)


def hints(model):
    return {hint["option"]: hint["gain"] for hint in model.provenance_.get("hints", [])}


@pytest.fixture(scope="module")
def weighed():
    return manyclass.train(tickets(300), all_rows=True)


def test_two_texts_among_noise_do_as_well_as_one_alone(weighed):
    def joined(frame):
        return pd.DataFrame({"text": frame.title + " " + frame.description, "label": frame.label})

    new = tickets(3000, seed=1)
    best = accuracy(manyclass.train(joined(tickets(300)), all_rows=True), joined(new))
    unweighed = accuracy(manyclass.train(tickets(300), all_rows=True, C=10), new)
    assert accuracy(weighed, new) > best - 0.015 > unweighed + 0.02


def test_the_summary_says_which_columns_mattered(weighed):
    facts = describe(parts_of(weighed))
    assert max(facts["columns"], key=lambda c: c["importance"])["name"] == "title + description"
    text = layout.laid_out(summaries.inspection(facts))
    assert "mattered most: 'title + description'" in text
    assert "noise" in text.partition("of no use")[2].partition("\n")[0]


def test_weights_survive_the_file_and_reach_a_single_row(weighed, tmp_path):
    manyclass.save(weighed, tmp_path / "m")
    loaded, new = manyclass.load(tmp_path / "m"), tickets(200, seed=2)
    scores = weighed.decision_function(new)
    np.testing.assert_array_equal(loaded.decision_function(new), scores)
    one = loaded.decision_function(new.iloc[0].to_dict())
    np.testing.assert_allclose(one[0], scores[0], atol=1e-5)


def test_the_affine_form_and_an_array_take_the_weights():
    rng = np.random.default_rng(0)
    X = rng.normal(3, 2, size=(200, 12))
    frame = pd.DataFrame(X).add_prefix("x").assign(label=X[:, :3].argmax(axis=1))
    encoder = parts_of(manyclass.train(frame, all_rows=True)).encoder
    assert min(encoder.weights[:3]) > 10 * np.median(encoder.weights[3:])
    _, multipliers, offsets, _ = encoder.affine()
    for rows in (X, frame):
        features = encoder.encode(join(read_batches(rows)))[0]
        np.testing.assert_allclose(features, X * multipliers + offsets, atol=1e-5)


@pytest.mark.parametrize(
    "texts",
    [
        ["카드를 잃어버렸어요", "카드 분실 신고", "", "배송이  늦어요 ok", "가"],
        ["บัตรหาย", "ขอเปลี่ยน\u200bที่อยู่", "", "บัตร ใหม่", "ก"],
    ],
)
def test_korean_and_thai_get_plain_character_ngrams(texts):
    batch = join(read_batches({"text": texts}))
    encoder = TableEncoder.fit(batch, Roles(text=["text"]), 2)
    own = encoder.encode(batch)[0][:, encoder.spans[1]].toarray()
    peer = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True)
    expected = peer.fit_transform([text.replace("\u200b", "") for text in texts]).toarray()
    names = [name.removeprefix("text: ")[1:-1] for name in encoder.columns[1].feature_names()]
    assert sorted(names) == sorted(peer.vocabulary_)
    np.testing.assert_allclose(own, expected[:, [peer.vocabulary_[n] for n in names]], atol=1e-6)
    assert not encoder.encode(join(read_batches({"text": ["", "ж"]})))[0].nnz


def test_votes_are_those_of_scikit_learn_on_other_groups():
    frame = crossed(200)
    X, y, groups = frame[["a", "b"]].to_numpy(), frame.label.to_numpy() % 2, np.arange(200) < 80
    peers = (KNeighborsClassifier(k).fit(X[80:], y[80:]).score(X[:80], y[:80]) for k in (1, 5, 15))
    assert neighbour_votes(X, y, groups, np.arange(80)).accuracy == pytest.approx(max(peers))


def test_the_kernel_hint_is_near_the_gain_and_the_kernel_keeps_its_columns():
    frame, new = crossed(400), crossed(1000, seed=1)
    linear, curved = (manyclass.train(frame, **more) for more in ({}, {"kernel": "auto"}))
    gain = accuracy(curved, new) - accuracy(linear, new)
    assert gain > 0.35
    assert hints(linear) == {"kernel": pytest.approx(gain, abs=0.12)}
    assert not hints(curved)
    assert not hints(manyclass.train(frame.assign(label=frame.c > 0)))


def test_few_rows_of_text_get_the_other_two_hints():
    frame = tickets(150)[["title", "label"]]
    assert hints(manyclass.train(frame, text="title")).keys() == {"encoder", "certificate"}
    assert hints(manyclass.train(frame, text="title", all_rows=True)).keys() == {"encoder"}


@pytest.mark.parametrize(
    ("make", "n", "options"),
    [
        (tickets, 300, {}),
        (crossed, 300, {}),
        (crossed, 1400, {"kernel": "auto", "n_components": 100}),
    ],
)
def test_no_choice_depends_on_the_certified_rows(make, n, options):
    frame, other = make(n), make(n, seed=5)
    held_out = split_rows(frame.label.to_numpy(), 0, None, 0.2).held_out
    changed, features = frame.copy(), frame.columns[:-1]
    changed.loc[held_out, features] = other.loc[held_out, features]
    changed.loc[held_out, "label"] = frame.label[held_out].to_numpy()[::-1]
    first, second = (manyclass.train(each, holdout=0.2, **options) for each in (frame, changed))
    assert parts_of(first).digest == parts_of(second).digest
    assert first.provenance_ == second.provenance_
    assert second.certificate_.errors > first.certificate_.errors
