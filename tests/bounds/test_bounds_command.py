"""``manyclass bounds``, and the plots."""

import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import manyclass
from manyclass import bounds
from manyclass.bounds import bound_table


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bounds")
    u, v, noise = np.random.default_rng(0).normal(size=(3, 150))
    kinds = np.where(u + noise > 0.5, "a", np.where(v > 0, "b", "c"))
    pd.DataFrame({"u": u, "kind": kinds, "v": v}).to_csv(folder / "rows.csv", index=False)
    manyclass.train(folder / "rows.csv", folder / "model", label="kind", C=1)
    return folder / "model", folder / "rows.csv"


def test_the_command_prints_what_python_gives(cli, files):
    table = bound_table(manyclass.load(files[0]), files[1], target=0.3)
    assert "preprocessing was fitted" in table.caveats[0]
    result = cli("bounds", *files, "--target", 0.3)
    assert (result.exit_code, result.stdout, result.stderr) == (0, f"{table}\n", "")
    facts = json.loads(cli("bounds", *files, "--json", "--p", "inf").stdout)
    assert facts["ball"]["p"] == "inf"
    assert facts["tightest"] == next(bound for bound in facts["bounds"] if bound["is_proven"])
    assert pd.DataFrame(facts["bounds"])["value"].min() > 0
    frame = pd.read_csv(files[1])
    apart = bound_table(manyclass.load(files[0]), frame[["v", "u"]], frame["kind"], target=0.3)
    assert apart.tightest.value == pytest.approx(table.tightest.value)


def test_the_command_draws_or_says_why_not(cli, files, tmp_path, monkeypatch):
    assert cli("bounds", *files, "--plot", tmp_path / "all.svg").exit_code == 0
    assert (tmp_path / "all.svg").read_text().count('id="axes_') == 4
    assert ".png" in cli("bounds", *files, "--plot", tmp_path / "all.doc").stderr
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    result = cli("bounds", *files, "--plot", tmp_path / "other.png")
    assert (result.exit_code, result.stdout) == (1, "")
    assert 'extra "plot"' in result.stderr


def test_the_plots_draw_the_formulas(files):
    table = bound_table(manyclass.load(files[0]), files[1], draws=0)
    for against, setting in {
        "classes": lambda x: (replace(table.sample, n_classes=x), table.ball),
        "rows": lambda x: (table.sample._with_rows(x), table.ball),
        "p": lambda x: (table.sample, replace(table.ball, p=1 / (1 - x))),
    }.items():
        ax = bounds.plot_gaps(table, against, ax=Figure().subplots())
        (line,) = (line for line in ax.lines if line.get_label() == "norm covering")
        place, height = line.get_xydata()[30]
        sample, ball = setting(place)
        assert height == pytest.approx(bounds.norm_covering_gap(sample, table.loss, ball).value)
    places, shares = bounds.plot_margins(table, ax=Figure().subplots()).lines[0].get_data()
    assert shares == pytest.approx((table.margins <= places[:, None]).mean(axis=1))
