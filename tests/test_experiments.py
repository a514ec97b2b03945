"""The experiments run end to end on a small set, from LIBSVM's files, and resume."""

import bz2
import csv

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from referees import blobs
from sklearn.datasets import dump_svmlight_file

from experiments import aerc, datasets, early_stopping, linear_growth, table4


@pytest.fixture
def folder(tmp_path):
    matplotlib.use("agg")
    X, y = blobs(240, 3, 20, separation=2)
    with bz2.open(tmp_path / "aloi.scale.bz2", "wb") as file:
        dump_svmlight_file(X / 3, y + 1, file, zero_based=False)
    yield tmp_path
    pyplot.close("all")


def test_aloi_is_split_as_in_the_paper(folder):
    train, test = datasets.load(folder, "aloi")
    np.testing.assert_allclose(train.X, blobs(240, 3, 20, separation=2)[0][:160] / 3, rtol=1e-6)
    assert (np.bincount(train.y).tolist(), len(test.y)) == ([8] * 20, 80)
    with pytest.raises(SystemExit, match=r"sector\.scale and sector\.t\.scale"):
        datasets.load(folder, "sector")


def test_table_4_reports_its_grid_and_resumes(folder, capsys):
    words = [str(folder), "--output", str(folder / "out"), "--max-iter", "5"]
    table4.main(words)
    assert "search:" in capsys.readouterr().out
    with (folder / "out" / "table4-aloi.csv").open() as file:
        best = max(float(row["accuracy"]) for row in csv.DictReader(file))
    table4.main(words)
    again = capsys.readouterr().out
    assert "search:" not in again
    assert f"{100 * best:.2f} (p" in again
    assert "| published | 84.12 | 87.70 (p = ∞)" in again


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "words", "name"),
    [
        (early_stopping, "aloi --caps 1 2", "early-stopping-aloi"),
        (aerc, "aloi --draws 2 --rows 100", "figure3"),
    ],
)
def test_each_writes_a_table_and_a_figure(folder, experiment, words, name):
    experiment.main([str(folder), *words.split(), "--output", str(folder)])
    assert (folder / f"{name}.md").read_text("utf8").count("\n") >= 5
    assert (folder / f"{name}.png").stat().st_size > 10_000


def test_the_margins_complexity_is_the_classes_times_one(folder):
    linear_growth.main(["--rows", "256", "--output", str(folder)])
    last = (folder / "linear-growth.md").read_text("utf8").splitlines()[-1].split("|")
    assert float(last[4]) == pytest.approx(int(last[1]), rel=0.02)
