"""What the command line relies on Typer for."""

import os
import sys
from types import SimpleNamespace

import pytest

from manyclass._cli import app


@pytest.mark.parametrize("words", ["train", "train rows.csv", "predict model", "inspect"])
def test_a_missing_argument_is_named(cli, words):
    result = cli(*words.split())
    assert (result.exit_code, "Missing" in result.output) == (2, True)


def test_a_pattern_is_left_whole_on_windows(tmp_path, monkeypatch, capsys):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).touch()
    windows = SimpleNamespace(**vars(os) | {"name": "nt"})
    monkeypatch.setattr("typer.core.os", windows)
    monkeypatch.setattr(app, "skip_imported_objects", lambda: None)
    monkeypatch.setattr(sys, "argv", ["manyclass", "inspect", str(tmp_path / "*.csv")])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it.
    with pytest.raises(SystemExit):
        app.main()
    assert "*.csv" in capsys.readouterr().err
