"""Damaged data and model files are read or refused, and never crash.

For a longer hunt: MANYCLASS_FUZZ=5000 pytest tests/files/test_fuzzing.py
"""

import contextlib
import copy
import io
import json
import os
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from referees import blobs
from scipy import sparse

import manyclass
from manyclass import InputError
from manyclass._cli import layout, summaries
from manyclass._estimators.adapters import parts_of
from manyclass._readers import decoding, delimited, libsvm
from manyclass._readers.data_file import DataFile
from manyclass._readers.sources import read_batches
from manyclass._store import container
from manyclass._workflows.compression import compress
from manyclass._workflows.description import describe
from manyclass._workflows.reporting import report_model
from manyclass._workflows.train.loading import Roles, fit_encoder, load_labelled

fuzzing = settings(
    max_examples=int(os.environ.get("MANYCLASS_FUZZ", 40)),
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
FRAME = pd.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "x": [1.5, None, -3, 4e3],
        "c": ["u", "v", "u", "v"],
        "t": ['a "b" c', "é, and\nmore", "東京 x y", ""],
        "v": [[0.5, 1], [2, 3], None, [4, 5]],
        "label": ["a", "b", "a", "b"],
    }
)
PIECES = [
    *(bytes([code]) for code in b"\0\t\n\r \"#%',-.:;?[\\]{|}019e\xe9\xff"),
    *(b"\xef\xbb\xbf", b"qid:", b"__label__", b"@data\n", b"nan", b"1e999", b"9" * 25, b"null"),
    *(b"1,234", b"1.234,5", b"$", b"1/2/2024", b"0000-00-00", "\u0663\u00b2\u2028".encode()),
]
edits = st.lists(
    st.tuples(
        st.integers(0, 10**6), st.sampled_from([0, 1, 1, 3, 20]), st.sampled_from([b"", *PIECES])
    ),
    min_size=1,
    max_size=4,
)


def saved(save, *arguments, **options):
    content = io.BytesIO()
    save(content, *arguments, **options)
    return content.getvalue()


def edited(content, changes, *, keeps_length=False):
    for at, n_cut, piece in changes:
        at = at * 7919 % (len(content) + 1)
        content = content[:at] + piece + content[at + (len(piece) if keeps_length else n_cut) :]
    return content


def edited_inside(content, changes):
    """A member is damaged under a right checksum, so that the damage reaches its parser."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w") as new:
        names = [name for name in old.namelist() if "sheet1" in name or name.endswith(".npy")]
        for name in old.namelist():
            is_chosen = name == names[changes[0][0] % len(names)]
            part, is_binary = old.read(name), name.endswith(".npy")
            new.writestr(name, edited(part, changes, keeps_length=is_binary) if is_chosen else part)
    return out.getvalue()


MATRIX = sparse.csr_matrix(np.eye(4))
TEXTS = {
    "csv": FRAME.to_csv(index=False),
    "semicolons": "Title\n\na;b;c\n1,5;5%;2024-01-02\n2;6%;13/01/2024\n1.234,5;;2024-01-02\n",
    "tabs": "1\t2.5\t\ta\n3\t4\tb\n5\t6\ta\n",
    "spaces": "1  2.5 a\n3 4 b\n",
    "libsvm": "3 4 2\n0,1 qid:1 1:0.5 3:1e2 # c\n1 2:1\n0 3:2 1:1\n",
    "jsonl": FRAME.to_json(orient="records", lines=True),
    "arff": "@relation r\n@attribute a real\n@attribute 'b' {x,'y z'}\n@data\n1,x\n{1 'y z'}\n",
    "fasttext": "__label__a one two\n__label__b __label__c three\n",
}
BINARIES = {
    "parquet": saved(FRAME.to_parquet, compression=None, store_schema=False),
    "npy": saved(np.save, np.eye(3)),
    "records": saved(np.save, np.rec.fromarrays([[1.5, 2], ["a", "b"], [b"c", b"d"]])),
    "npz": saved(np.savez, X=np.eye(4), y=np.array(list("abab"))),
    "sparse": saved(
        np.savez,
        y=np.arange(4),
        **{f"X_{name}": getattr(MATRIX, name) for name in ("data", "indices", "indptr", "shape")},
    ),
    "xlsx": saved(FRAME.to_excel, index=False),
    "gzip": saved(FRAME.to_csv, compression={"method": "gzip", "mtime": 0}),
    "xz": saved(FRAME.to_csv, compression="xz"),
}


def assert_read_or_refused(path):
    file = DataFile(path, keep_label="first")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            rows = load_labelled(file, None)
            encoder = fit_encoder(rows.batch, rows.batch, Roles(), 2)
            for batch in (rows.batch, *read_batches(file)):
                matrix = sparse.csr_matrix(encoder.encode(batch)[0])
                assert matrix.shape == (len(batch), len(encoder.feature_names()))
                assert np.isfinite(matrix.data).all()
        except InputError as error:
            assert "data.txt" in str(error)  # noqa: PT017
            assert "\n" not in str(error)  # noqa: PT017


@pytest.mark.parametrize("name", TEXTS)
@fuzzing
@given(changes=edits, size=st.sampled_from([16, 2**20]))
def test_damaged_text(name, write, monkeypatch, changes, size):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", size)
    monkeypatch.setattr(delimited, "_LARGEST_BLOCK", size)
    monkeypatch.setattr(libsvm, "_UNCOMPILED_BLOCKS", 1)
    assert_read_or_refused(write(edited(TEXTS[name].encode(), changes)))


@pytest.mark.parametrize("name", BINARIES)
@fuzzing
@given(changes=edits, is_inside=st.booleans())
def test_damaged_binary_files(name, write, changes, is_inside):
    content = BINARIES[name]
    if is_inside and content.startswith(b"PK"):
        assert_read_or_refused(write(edited_inside(content, changes)))
    else:
        assert_read_or_refused(write(edited(content, changes, keeps_length=True)))


@fuzzing
@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_text(write, pieces):
    assert_read_or_refused(write(b"".join(pieces)))


@pytest.mark.parametrize("name", ["id", "text", "x"])
@pytest.mark.parametrize("gaps", [[None, ""], [None, " "], ["NA", None], [[], None]])
def test_a_column_of_nothing_but_gaps(name, gaps, write):
    """A find: one named like an identifier took the mean of no cells."""
    rows = [{name: gap, "n": k, "label": k} for k, gap in enumerate(gaps)]
    assert_read_or_refused(write("\n".join(map(json.dumps, rows))))


def test_every_wrong_byte_in_a_parquet_footer(write):
    """Some used to abort the process, inside pyarrow."""
    content = saved(FRAME[["x", "label"]].to_parquet, compression=None, store_schema=False)
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    for at in range(start, len(content)):
        path = write(content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :])
        with contextlib.suppress(InputError):
            assert len(next(read_batches(path))) <= len(FRAME)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The content of each kind of model file, with data that suits it."""
    folder = tmp_path_factory.mktemp("models")
    (folder / "libsvm").write_text("a 1:1 4:2\nb 2:1\nc 3:1\n" * 8)
    found = []
    for data, identifier in ((pd.concat([FRAME] * 6), ["id"]), (folder / "libsvm", [])):
        manyclass.train(data, folder / "model", C=1, identifier=identifier)
        found.append((*container.read_container(folder / "model"), data))
    return found


def slots(node):
    """Each place in a manifest where a value stands; of a long list, the first few."""
    keys = (
        node
        if isinstance(node, dict)
        else range(min(len(node), 4))
        if isinstance(node, list)
        else ()
    )
    for key in keys:
        yield node, key
        yield from slots(node[key])


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    10**30,
    0.5,
    1e308,
    "",
    "x",
    [],
    [[]],
    ["x"],
    {},
    {"$type": "float", "value": "nan"},
]
ODD_ARRAYS = [
    lambda array: array[:0],
    lambda array: array[1:],
    lambda array: array[None],
    lambda array: np.zeros_like(array),
    lambda array: np.full(array.shape, -(2**40)),
    lambda array: np.full(array.shape, np.nan),
    lambda array: array != 0,
]


@settings(fuzzing, max_examples=4 * fuzzing.max_examples)
@given(data=st.data())
def test_a_model_with_tampered_preprocessing_is_refused_or_works(models, tmp_path, data):
    manifest, arrays, rows = data.draw(st.sampled_from(models))
    manifest, arrays = copy.deepcopy(manifest), dict(arrays)
    if data.draw(st.integers(0, 3)):
        places = list(slots(manifest["model"]["encoder"]))
        node, key = places[data.draw(st.integers(0, 10**6)) * 7919 % len(places)]
        node[key] = data.draw(st.sampled_from(ODD_VALUES))
    else:
        name = data.draw(st.sampled_from(sorted(name for name in arrays if "encoder" in name)))
        arrays[name] = data.draw(st.sampled_from(ODD_ARRAYS))(arrays[name])
    container.write_container(tmp_path / "model", manifest, arrays)
    with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
        model = manyclass.load(tmp_path / "model")
        assert describe(parts_of(model))["features"]
        assert len(model.predict(rows)) == 24


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    """The content of files with each kind of classifier and statement, and rows for them all."""
    folder = tmp_path_factory.mktemp("kinds")
    X, y = blobs(60, 12, 3, separation=2)
    frame = pd.DataFrame(X).add_prefix("x").assign(label=np.array(list("abc"))[y])
    frame[:40].to_csv(folder / "rows.csv", index=False)
    frame[40:].to_csv(fresh := folder / "fresh.csv", index=False)
    tuned = manyclass.train(folder / "rows.csv", max_features=6)
    bare = manyclass.LinearClassifier(C=1).fit(frame.iloc[:40, :-1], frame.label[:40])
    found = []
    for model in (
        tuned,
        compress(tuned, keep=0.1, bits=8, certify=fresh),
        compress(bare, keep=0.5, certify=fresh),
        manyclass.train(folder / "rows.csv", kernel="rbf", C=1),
        manyclass.train(folder / "rows.csv", select="validation", grid_p=[2], grid_radius=[1, 2]),
    ):
        manyclass.save(model, folder / "model")
        found.append(container.read_container(folder / "model"))
    return found, fresh


def faults(manifest, arrays):
    """Each field with each odd value, and each array in each odd form; but for the encoder's."""
    model = manifest.get("model", {})
    skipped = {id(node) for node, _ in slots(model.get("encoder"))}
    for node, key in list(slots(manifest)):
        if id(node) not in skipped:
            yield from ((node, key, value) for value in (*ODD_VALUES, 10**400))
    for name in arrays:
        if "encoder" not in name:
            yield from ((arrays, name, odd(arrays[name])) for odd in ODD_ARRAYS)


@pytest.mark.parametrize("kind", range(5))
def test_a_model_with_any_tampered_field_is_refused_or_works(kind, every_kind, tmp_path):
    (manifest, arrays), rows, path = every_kind[0][kind], every_kind[1], tmp_path / "model"
    found = list(faults(manifest, arrays))
    for at in np.random.default_rng(0).permutation(len(found))[: 3 * fuzzing.max_examples]:
        node, key, value = found[at]
        before, node[key] = node[key], value
        container.write_container(path, manifest, arrays)
        node[key] = before
        with warnings.catch_warnings(action="ignore"):
            try:
                model = manyclass.load(path)
            except manyclass.ModelFileError:
                continue
            parts = parts_of(model)
            facts = describe(parts)
            assert json.dumps(facts, allow_nan=False)
            assert layout.laid_out(summaries.inspection(facts))
            assert report_model.facts(parts, "", "")
            assert report_model.tuning(parts.info)
            with contextlib.suppress(InputError):
                assert manyclass.evaluate(model, rows).rows == 20
                assert str(model.restate(per_class=True)) if parts.evidence else True


@fuzzing
@given(changes=edits)
def test_a_damaged_manifest_under_a_right_checksum(models, tmp_path, changes, monkeypatch):
    (manifest, arrays, _), dumps = models[0], json.dumps
    text = edited(json.dumps(manifest).encode(), changes).decode(errors="replace")
    with monkeypatch.context() as patch:
        patch.setattr(json, "dumps", lambda value, **_: text if value is manifest else dumps(value))
        container.write_container(tmp_path / "model", manifest, arrays)
    with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
        assert manyclass.load(tmp_path / "model").classes_.ndim == 1
