"""What the page says, for each kind of model and data."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from referees import blobs
from scipy import stats
from sklearn.svm import LinearSVC

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier
from manyclass._estimators.search import NormSearch
from manyclass._report.markup import joined
from manyclass._report.statements import bounds
from manyclass.bounds import bound_table

SECTIONS = "certificate accuracy margins calibration abstention tuning worst confused"
SECTIONS += " mistakes classes bounds model"


def test_the_certificate_comes_first_with_its_assumptions(page_of, model, tables):
    page = page_of(model, tables[1])
    assert [found["id"] for tag, found in page.elements if tag == "section"] == SECTIONS.split()
    first = page.text["certificate"]
    assert first.startswith(f"CertificateThe {model.certificate_}.The {model.top5_certificate_}.")
    assert all(assumption in first for assumption in model.certificate_.assumptions)
    assert "does not contradict" in first
    assert f"chose C = {model.classifier_.C_:.3g}" in page.text["tuning"]
    tightest = bound_table(model, tables[1]).tightest
    shown = re.search(r"error ≤ ([\d,.]+)%vacuous", page.text["bounds"])[1].replace(",", "")
    assert 100 * tightest.value <= float(shown) <= 101 * tightest.value
    assert model.certificate_.model_hash in page.text["model"]


@pytest.mark.parametrize("n_useful", [0, 2])
def test_only_bounds_that_say_something_are_unfolded(n_useful, model, tables):
    table = bound_table(model, tables[1][:50])
    some = [replace(table.tightest, terms={"observed": 0.25})] * n_useful
    shown, *folded = joined(bounds(replace(table, bounds=(*some, *table.bounds)))).split(
        "<details>"
    )
    assert shown.count("≤") == n_useful
    assert "".join(folded).count("≤") == len(table.bounds)


def test_rows_that_contradict_the_certificate_give_their_own(page_of, model, tables):
    shifted = tables[1].assign(a=-tables[1].a, b=tables[1].b + 2)
    page = page_of(model, shifted)
    first = page.text["certificate"]
    assert "The error here is above its limit" in page.text["abstention"]
    assert "These rows contradict the certificate" in first
    assert f"what they certify:The {manyclass.certify(model, shifted)}" in first


@pytest.mark.parametrize(("excess", "words"), [(0, "chance can explain"), (1, "These rows contra")])
def test_a_contradiction_is_an_exact_binomial_test(page_of, model, tables, excess, words):
    rows, is_wrong = tables[1], model.predict(tables[1]) != tables[1].label
    errors = int(stats.binom.isf(0.005, 200, model.certificate_.upper)) + excess
    chosen = pd.concat([rows[is_wrong][:errors], rows[~is_wrong][: 200 - errors]])
    assert words in page_of(model, chosen).text["certificate"]


def test_a_lower_bound_from_these_rows_never_replaces_the_stored_one(page_of, model, tables):
    easy = tables[1][model.predict(tables[1]) == tables[1].label]
    first = page_of(model, easy).text["certificate"]
    assert str(model.certificate_) in first
    assert str(manyclass.certify(model, easy)) not in first


def test_a_model_without_a_certificate_gets_one_from_new_rows_only(page_of, tables, write):
    training = write(tables[0].to_csv(index=False))
    model = manyclass.train(training, all_rows=True, C=1)
    page = page_of(model, tables[1])
    assert f"The {manyclass.certify(model, tables[1])}." in page.text["certificate"]
    assert "C = 1 was given" in page.text["tuning"]
    page = page_of(model, training)
    assert "This model has no certificate" in page.text["certificate"]
    assert "flatter it" in page.text["nav"]


def test_training_rows_check_nothing(page_of, model, tables):
    page = page_of(model, tables[0][::-2])
    assert str(model.certificate_) in page.text["certificate"]
    assert "contradict" not in page.text["certificate"]
    assert "flatter it" in page.text["nav"]


def test_the_pages_reader_sees_the_terminals_warnings(page_of, model, tables):
    with pytest.warns(UserWarning, match="duplicates"):
        page = page_of(model, tables[1].iloc[np.arange(300) % 50])
    assert "250 of 300 rows are duplicates" in page.text["nav"]


def test_unseen_labels_are_named(page_of, model, tables):
    page = page_of(model, tables[1].replace({"label": {"t": "new"}}))
    assert "On 100 rows the label is one that the model does not know: 'new'" in page.text["nav"]
    assert "No row has this label" in page.text["classes"]
    with pytest.raises(InputError, match="None of the labels"):
        page_of(model, tables[1].assign(label="new"))


@pytest.mark.parametrize(
    ("fit", "section", "words"),
    [
        (KernelClassifier(gamma=0.2, C=1).fit, "classes", "has a kernel"),
        (LinearClassifier(loss="crammer_singer", radius=2).fit, "calibration", "no probabilities"),
        (LinearClassifier(aim="macro_f1").fit, "tuning", "Higher is better"),
        (NormSearch(p=[2, np.inf], radius=[1, 3]).fit, "tuning", "whose structural risk is"),
        (NormSearch(p=[2], radius=[1], select="validation").fit, "tuning", "validation log loss"),
        (manyclass.CertifiedClassifier(LinearClassifier(C=1)).fit, "certificate", "Stored with"),
        (LinearSVC().fit, "model", "settings are not known"),
        (LinearSVC().fit, "nav", "cannot tell whether these rows trained it"),
        (lambda X, y: LinearClassifier(C=1).fit(0 * X, y), "margins", "Margin"),
    ],
)
@pytest.mark.parametrize("c", [2, 3])
def test_every_kind_of_model(page_of, fit, section, words, c):
    X, y = blobs(180, 3, c, separation=0.6)
    page = page_of(fit(X[:120], y[:120]), X[120:], y=y[120:])
    assert words in page.text[section]
    assert "could not be evaluated" not in page.text["bounds"]
    numbers = [value for _, found in page.elements for value in found.values() if value]
    assert not [value for value in numbers if "nan" in value or "inf" in value]


def test_the_command_writes_what_python_writes(cli, page_of, model, tables, write, tmp_path):
    data, saved = write(tables[1].to_csv(index=False), "new.csv"), tmp_path / "m"
    manyclass.save(model, saved)
    result = cli("report", saved, data, "-o", tmp_path / "page.html")
    assert (result.exit_code, result.stderr) == (0, "")
    page = page_of(model, data, title="Report on m")
    assert (tmp_path / "page.html").read_bytes() == page.path.read_bytes()
    assert str(tmp_path) not in page.path.read_text(encoding="utf-8")
    for source in (saved, data):
        assert "also an input" in cli("report", saved, data, "-o", source).stderr
