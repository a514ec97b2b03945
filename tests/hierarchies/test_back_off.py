import csv
import io
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import manyclass
from manyclass import InputError
from manyclass._certificates.draws import RowDraws
from manyclass._estimators.adapters import parts_of
from manyclass._prediction.calibration import Calibration
from manyclass._prediction.hierarchy import Hierarchy
from manyclass._prediction.ranking import best_of
from manyclass._runtime.back_off import held_out_masses, path_masses
from manyclass._runtime.head import Head, row_of_X
from manyclass._runtime.weights import Weights
from manyclass._server.service import RequestOptions, Service
from manyclass._store.container import read_container, write_container
from tests.hierarchies.tree_rows import PATHS, UNSEEN, answers, climbs, error, is_under, rows, steps


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hierarchy")
    manyclass.train(rows(1600, 0), folder / "model", hierarchy=" > ", C=0.1, holdout=800)
    rows(400, 1).to_csv(folder / "new.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return manyclass.load(folder / "model")


def test_the_answers_are_the_referees_and_keep_the_limit(model):
    new, promise = rows(1500, 2), model.back_off_guarantee(0.05)
    found = model.predict_or_back_off(new).tolist()
    assert found == answers(model.classes_, model.predict_proba(new), promise.threshold)
    assert 0.02 < error(new.label, found) < 0.055 < 0.2 < error(new.label, model.predict(new))
    assert {len(steps(node)) for node in found} == {0, 1, 2, 3}
    assert promise.root_share == pytest.approx(np.equal(found, None).mean(), abs=0.05)


@pytest.mark.parametrize("as_file", [False, True])
def test_the_threshold_is_the_order_statistic_even_with_unseen_labels(model, tmp_path, as_file):
    held_out = rows(500, 3, PATHS + UNSEEN)
    held_out.to_csv(path := tmp_path / "held.csv", index=False)
    model = manyclass.calibrate(model, path if as_file else held_out)
    found = model.predict_or_back_off(held_out, 0.1, delta=0.2)
    promise = model.back_off_guarantee(0.1, delta=0.2)
    rank = (stats.binom.cdf(np.arange(500), 500, 0.1) <= 0.2).sum()
    assert round(500 * error(held_out.label, found)) == rank - 1
    assert promise.root_share == np.equal(found, None).mean()
    assert promise.class_share == (found == model.predict(held_out)).mean()


def test_a_stream_scores_its_held_out_rows_as_memory_does(tmp_path):
    data = rows(5000, 4)
    data.loc[::100, "label"] = [f"Bank > Card > Rare {n}" for n in range(50)]
    data.to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.warns(UserWarning, match="fell among the held-out rows"):
        model = manyclass.train(path, hierarchy=" > ", C=0.1, tol=0.01, memory="1500KB")
    assert model.certificate_.settings["is_drawn_by_row"]
    held_out = data[RowDraws(0).take(len(data)) < model.certificate_.settings["holdout"]]
    expected = [
        max([mass for node, mass in path if not is_under(label, node)], default=0)
        for label, path in zip(
            held_out.label, climbs(model.classes_, model.predict_proba(held_out)), strict=True
        )
    ]
    assert parts_of(model).evidence.masses[:, 0] == pytest.approx(expected, abs=1e-4)


def test_the_command_and_the_server_answer_alike(folder, model, cli):
    new = pd.read_csv(folder / "new.csv")
    found = model.predict_or_back_off(new, 0.1, delta=0.01).tolist()
    ran = cli("predict", folder / "model", folder / "new.csv", "--back-off", 0.1, "--delta", 0.01)
    expected = [{"prediction": node, "level": len(steps(node))} for node in found]
    assert list(csv.reader(io.StringIO(ran.stdout)))[1:] == [
        [row["prediction"] or "", str(row["level"])] for row in expected
    ]
    assert f"Root: {found.count(None)} of these 400 answers" in ran.stderr
    promise = f"Back-off: {model.back_off_guarantee(0.1, delta=0.01)}"
    assert promise in ran.stderr
    body = json.dumps({"instances": new.drop(columns="label").to_dict("records")}).encode()
    service = Service(parts_of(model), RequestOptions())
    answer = json.loads(service.predict(body, {"back-off": ".1", "delta": "0.01"}))
    assert answer == {"predictions": expected, "guarantees": [promise]}


def test_it_joins_probabilities_and_sets_in_every_format(folder, model, cli, tmp_path):
    flags = "--back-off", 0.1, "--top", 2, "--coverage", 0.9, "-o", tmp_path / "out.parquet"
    cli("predict", folder / "model", folder / "new.csv", *flags)
    written, new = pd.read_parquet(tmp_path / "out.parquet"), pd.read_csv(folder / "new.csv")
    found = model.predict_or_back_off(new, 0.1)
    assert written.prediction.fillna("").tolist() == [node or "" for node in found]
    is_inside = [[is_under(label, node) for label in model.classes_] for node in found]
    masses = (model.predict_proba(new) * is_inside).sum(axis=1)
    assert written.probability.to_numpy() == pytest.approx(masses, abs=1e-5)
    assert list(map(list, written["set"])) == list(model.predict_set(new, 0.9))


def test_what_cannot_be_promised_is_refused(folder, model, cli):
    new = rows(30, 5)
    with pytest.warns(UserWarning, match="only with the root.* needs 2,995"):
        assert set(model.predict_or_back_off(new, 0.001)) == {None}
    with pytest.raises(InputError, match="back_off must lie between"):
        model.predict_or_back_off(new, 5)
    with pytest.raises(InputError, match="needs a hierarchy"):
        manyclass.train(rows(200, 0), C=1).predict_or_back_off(new)
    for flag in ("--abstain", "--reject"):
        ran = cli("predict", folder / "model", folder / "new.csv", "--back-off", 0.1, flag, 0.1)
        assert "Give one of them" in ran.stderr


def test_evaluate_inspect_and_the_report_give_each_level(folder, model, cli, tmp_path):
    new = rows(300, 6, PATHS + UNSEEN)
    new.to_csv(path := tmp_path / "new.csv", index=False)
    levels = json.loads(cli("evaluate", folder / "model", path, "--json").stdout)["levels"]
    pairs = list(zip(map(steps, new.label), map(steps, model.predict(new)), strict=True))
    for n, (level, n_nodes) in enumerate(zip(levels, (3, 4, 3), strict=True), 1):
        is_right = [true[:n] == given[:n] for true, given in pairs if len(true) >= n]
        assert (level["level"], level["n_nodes"], level["rows"]) == (n, n_nodes, len(is_right))
        assert level["accuracy"] == level["recall"] == pytest.approx(np.mean(is_right))
        n_given = sum(len(given) >= n for _, given in pairs)
        assert level["precision"] == pytest.approx(sum(is_right) / n_given)
    assert f"accuracy {levels[2]['accuracy']:.2%}" in cli("evaluate", folder / "model", path).stdout

    facts = json.loads(cli("inspect", folder / "model", "--json").stdout)["hierarchy"]
    assert [level["n_classes"] for level in facts["levels"]] == [2, 3, 3]
    assert manyclass.BackOff(**facts["back_off"][2]) == model.back_off_guarantee(0.05)
    assert "3 levels of 3 / 4 / 3 nodes" in cli("inspect", folder / "model").stdout

    manyclass.report(model, path, page := tmp_path / "report.html")
    section = page.read_text().split('id="levels"')[1].split("</section>")[0]
    assert f">{levels[1]['accuracy']:.1%}<" in section
    wrong = error(new.label, model.predict_or_back_off(new))
    assert f'>5%</td><td class="number">{wrong:.1%}<' in section


@pytest.mark.filterwarnings("ignore:.*too few rows to be predicted")
def test_derived_models_keep_the_tree_and_need_a_new_guarantee(model, tmp_path):
    late, held_out = rows(200, 7, PATHS + UNSEEN), rows(300, 8, PATHS + UNSEEN)
    updated, compressed = manyclass.update(model, late), manyclass.compress(model, keep=0.5)
    assert compressed.hierarchy_ == model.hierarchy_
    added = {"Bank > Card > Stolen": "Bank > Card", "Sport > Golf": "Sport", "Sport": None}
    assert updated.hierarchy_ == model.hierarchy_ | added
    for derived in (updated, compressed):
        with pytest.raises(InputError, match="remembers none"):
            derived.predict_or_back_off(late)
        manyclass.save(manyclass.calibrate(derived, held_out), tmp_path / "model")
        found = manyclass.load(tmp_path / "model").predict_or_back_off(held_out, 0.1)
        assert 0.05 < error(held_out.label, found) < 0.1
    other = manyclass.update(
        model, rows(50, 9), hierarchy=dict.fromkeys(PATHS, "A") | {"Shop": "B"}
    )
    assert set(other.hierarchy_.values()) == {"A", "B", None}


@pytest.mark.parametrize("options", [{"kernel": "rbf"}, {"certificate": "pick_to_learn"}])
def test_every_way_of_fitting_keeps_the_tree(model, options):
    found = manyclass.train(rows(150, 0), hierarchy=" > ", C=1, tol=0.1, **options)
    assert found.hierarchy_ == model.hierarchy_


def test_a_file_whose_tree_was_changed_loses_its_guarantee(folder, tmp_path):
    manifest, arrays = read_container(folder / "model")
    manifest["classifier"]["hierarchy"]["separator"] = "a"
    write_container(tmp_path / "model", manifest, arrays, 2)
    with pytest.warns(UserWarning, match="lost its certificate"):
        manyclass.load(tmp_path / "model")
    manifest["classifier"]["hierarchy"] |= {"separator": None, "names": ["a", "b"]}
    arrays["classifier.hierarchy.parents"] = np.array([1, 0])
    write_container(tmp_path / "model", manifest, arrays, 2)
    with pytest.raises(manyclass.ModelFileError, match="hierarchy is unsound"):
        manyclass.load(tmp_path / "model")


def sparse_head(n_classes):
    rng = np.random.default_rng(0)
    classes = np.array([" > ".join(f"{code:04}") for code in range(n_classes)], object)
    weights = sparse.random(50, n_classes, 0.2, "csr", np.float32, rng)
    link = Calibration((3, 0, 0, 0, 2, 0, 0), 1, 20, n_classes, True)
    head = Head(Weights((weights,), is_indexed=True), np.zeros(n_classes), classes, 1.0)
    return replace(head, calibration=link, hierarchy=Hierarchy.of_paths(" > "))


def test_the_best_classes_give_the_masses_of_a_calibrated_model():
    head, scores = sparse_head(150), np.random.default_rng(1).random((10, 150))
    best = best_of(scores, 20)
    listed, each_other = head.calibration.probabilities(best.scores)
    probabilities = each_other[:, None].repeat(150, axis=1)
    np.put_along_axis(probabilities, best.classes, listed, axis=1)
    expected = [[mass for _, mass in path] for path in climbs(head.classes, probabilities)]
    for block in (scores, best):
        assert path_masses(head, block)[1] == pytest.approx(np.array(expected))


@pytest.mark.slow
@pytest.mark.parametrize("is_calibrated", [True, False])
def test_memory_does_not_grow_as_rows_times_classes(is_calibrated):
    head = sparse_head(10_000)
    head = head if is_calibrated else replace(head, calibration=None)
    X = sparse.random(2000, 50, 0.05, "csr", np.float32, np.random.default_rng(2))
    nodes = head.tree.class_nodes[:2000]
    held_out_masses(head, X[:1], nodes, row_of_X)
    tracemalloc.start()
    masses = held_out_masses(head, X, nodes, row_of_X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert masses.shape == (2000, 3)
    assert peak < 2000 * 10_000 * 8 / 3


def test_several_labels_get_levels_and_no_back_off(cli, tmp_path):
    first, second = rows(300, 10), rows(300, 11)
    data = first.drop(columns="label") + second.drop(columns="label")
    data.assign(label=first.label + "|" + second.label).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    options = {"hierarchy": " > ", "multi_label": True, "C": 1, "tol": 0.01}
    model = manyclass.train(path, tmp_path / "model", **options)
    pairs = zip(zip(first.label, second.label, strict=True), model.predict(path), strict=True)
    sets = [[{steps(x)[:2] for x in each if steps(x)[1:]} for each in pair] for pair in pairs]
    n_right, level = sum(len(a & b) for a, b in sets), manyclass.evaluate(model, path).levels[1]
    assert level.recall == pytest.approx(n_right / sum(len(a) for a, _ in sets))
    assert level.precision == pytest.approx(n_right / sum(len(b) for _, b in sets))
    assert f"micro-F1 {level.micro_f1:.4f}" in cli("evaluate", tmp_path / "model", path).stdout
    manyclass.report(model, path, page := tmp_path / "report.html")
    assert f">{level.recall:.1%}<" in page.read_text().split('id="levels"')[1]
    ran = cli("predict", tmp_path / "model", path, "--back-off", 0.1)
    assert "--back-off is for models that give one label a row" in ran.stderr
    with pytest.raises(InputError, match="follows one path"):
        model.predict_or_back_off(path)
    with pytest.raises(InputError, match="both a row's labels and their levels"):
        manyclass.train(path, **options | {"hierarchy": "|"})
