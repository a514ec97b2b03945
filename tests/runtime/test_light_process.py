"""What a process imports in order to answer, and that it answers alike without SciPy and Arrow."""

import json
import pickle
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from interface.kept_models import FOLDER, RECIPES, rows
from scipy import sparse

import manyclass
from manyclass import KernelClassifier

HEAVY = ["numba", "sklearn", "scipy", "pyarrow", "pandas"]
START = """
import json, pickle, sys
missing, cases = pickle.load(sys.stdin.buffer)
sys.modules.update(dict.fromkeys(missing))
"""
END = f"""
imported = [name for name in {HEAVY} if sys.modules.get(name)]
pickle.dump((found, imported), sys.stdout.buffer)
"""
ANSWERS = """
import numpy as np
import manyclass
from manyclass._server.service import RequestOptions, Service

def answers(path, X):
    model = manyclass.load(path, as_model=True)
    found = [str(model.certificate_), np.array(model.predict(X), object).tolist()]
    found.append(model.predict_top_k(X, 2).tolist())
    found.append(model.decision_function(X).tolist())
    if hasattr(model, "predict_proba"):
        found.append(model.predict_proba(X).tolist())
    if model.hierarchy_ and not model._parts.head.is_multi_label:
        found.append(model.predict_or_back_off(X, 0.3).tolist())
    if model._parts.evidence and not model._parts.head.is_multi_label:
        found.append([list(model.predict_set(X, 0.5, delta=0.4, per_class=True))])
        found.append(model.predict_or_abstain(X, 0.6).tolist())
        options = RequestOptions(top=2, coverage=0.5, abstain=0.6)
        body = json.dumps({"instances": X.tolist() if hasattr(X, "shape") else X}, default=str)
        found.append(json.loads(Service(model._parts, options).predict(body.encode(), {})))
    return found

found = {name: answers(*case) for name, case in cases.items()}
"""
COMMANDS = """
from typer.testing import CliRunner
from manyclass._cli.app import app

results = [CliRunner().invoke(app, list(map(str, words))) for words in cases]
found = [(result.exit_code, result.output) for result in results]
"""


def run(program, cases, missing=()):
    """What the program found, and which heavy packages it imported."""
    command = [sys.executable, "-c", START + program + END]
    result = subprocess.run(command, input=pickle.dumps((missing, cases)), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return pickle.loads(result.stdout)


def kept(name):
    return FOLDER / f"{name}.safetensors"


def in_memory(form):
    if form in ("table", "large table"):
        table = pd.read_csv(FOLDER / "new.csv", dtype=str, keep_default_na=False)
        return table.to_dict("records")
    X = rows("array" if form == "libsvm" else form, "new")[0]
    if isinstance(X, dict) or form == "sentinels":  # These have a column of vectors.
        return pd.DataFrame(X).to_dict("records")
    X = X.drop(columns="label", errors="ignore") if isinstance(X, pd.DataFrame) else X
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Each kept model, one of sparse landmarks, and one of Python's own types; with new rows."""
    folder, rng = tmp_path_factory.mktemp("models"), np.random.default_rng(0)
    found = {name: (kept(name), in_memory(form)) for name, (form, _) in RECIPES.items()}
    for name in ("libsvm", "cluster_trained"):
        found[name] = (
            kept(name),
            rng.normal(size=(24, manyclass.load(kept(name))._parts.encoder.width)),
        )
    manyclass.save(KernelClassifier(C=1).fit(*rows("wide", "train")), folder / "landmarks")
    found["landmarks"] = folder / "landmarks", in_memory("wide")
    typed = [
        {
            "day": date(2024, 1 + k % 12, 1 + k % 28),
            "moment": datetime(2024, 1, 1 + k % 3, k % 24),
            "price": Decimal(k % 7) / 4,
            "size": np.float32(k % 5) if k % 4 else None,
            "user": {"age": 20 + k % 9, "plan": "ab"[k % 2]},
        }
        for k in range(60)
    ]
    labelled = [row | {"label": k % 3} for k, row in enumerate(typed)]
    manyclass.train(labelled, folder / "typed", C=1, all_rows=True)
    return found | {"typed": (folder / "typed", typed[:24])}


def assert_alike(found, expected):
    """Dense products are BLAS's, whose last digits depend on its threads."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, float):
        assert abs(found - expected) <= 1e-4 * max(1, abs(expected))
    else:
        assert found == expected


def answers_here(cases):
    exec(ANSWERS, names := {"cases": cases, "json": json})
    return names["found"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_few_rows_import_nothing_heavy(models):
    cases = {name: (path, X[:3]) for name, (path, X) in models.items() if name != "typed"}
    found, imported = run(ANSWERS, cases)
    assert imported == []
    assert_alike(found, answers_here(cases))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_many_rows_get_the_same_answers_without_scipy_and_arrow(models):
    cases = {
        name: (path, X * 3 if isinstance(X, list) else np.vstack([X] * 3))
        for name, (path, X) in models.items()
    }
    assert_alike(run(ANSWERS, cases, HEAVY)[0], answers_here(cases))


def test_commands_on_files_import_neither_numba_nor_scikit_learn():
    commands = [["predict", kept(name), FOLDER / "new.csv"] for name in ("table", "text")]
    commands += [["predict", kept("libsvm"), FOLDER / "new.svm", "--top", 2]]
    commands += [["inspect", kept(name)] for name in ("kernel", "table", "mapped_low_rank")]
    found, imported = run(COMMANDS, commands)
    assert [code for code, _ in found] == [0] * len(commands)
    assert not {"numba", "sklearn"} & set(imported)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predicting_a_table_does_not_let_arrow_import_pandas(suffix, tmp_path):
    table = pd.read_csv(FOLDER / "new.csv", dtype=str, keep_default_na=False)
    table["seen"] = pd.Timestamp("2024-01-31 10:00:00.000000001")
    getattr(table, f"to_{suffix}")(path := tmp_path / f"new.{suffix}", index=False)
    program = """
from manyclass._cli.app import main
sys.argv[1:] = map(str, cases)
try:
    main()
except SystemExit as stop:
    found = stop.code
"""
    words = ["predict", kept("table"), path, "-o", output := tmp_path / "out.csv"]
    assert run(program, words) == (0, ["pyarrow"])
    labels = pd.read_csv(output, dtype=str)["prediction"].tolist()
    assert labels == manyclass.load(kept("table")).predict(table).tolist()
    assert run(program, [*words, "--carry", "seen"])[0] == 0
    assert "10:00:00.000000001" in output.read_text()


def test_without_arrow_a_text_is_answered_and_a_file_says_what_to_install():
    commands = [["predict", kept("text"), each] for each in ("tiny Straße", FOLDER / "new.csv")]
    commands += [["inspect", kept(name)] for name in ("nystroem", "mapped_low_rank")]
    (text, file, *inspected), _ = run(COMMANDS, commands, HEAVY)
    assert text[0] == 0
    assert "prediction\nant\n" in text[1]
    assert file[0] == 1
    assert "pip install pyarrow scipy" in file[1]
    assert [code for code, _ in inspected] == [0, 0]


@pytest.mark.slow
def test_a_large_libsvm_file_is_read_alike_without_numba():
    patch = """
from manyclass._readers import decoding, libsvm
decoding.BLOCK_BYTES, libsvm._UNCOMPILED_BLOCKS = 200, 0
"""
    commands = [["predict", kept("libsvm"), FOLDER / "new.svm", "--top", 3]]
    (compiled, imported), (plain, _) = (
        run(patch + COMMANDS, commands, missing) for missing in ([], ["numba"])
    )
    assert "numba" in imported
    assert plain[0][0] == 0
    assert plain[0][1] in compiled[0][1]  # It may also say that it compiles.
