import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import manyclass
from manyclass import InputError
from manyclass._features import indexed
from manyclass._readers import decoding, libsvm
from manyclass._readers.batch import Origin, join
from manyclass._readers.data_file import DataFile
from manyclass._readers.labels import split_labels
from manyclass._readers.sources import read_batches
from manyclass._workflows.train.loading import Roles, fit_encoder


def read(path):
    return join(read_batches(path))


@pytest.fixture(params=["careful", "compiled"])
def either_parser(request, monkeypatch):
    monkeypatch.setattr(libsvm, "_UNCOMPILED_BLOCKS", 0 if request.param == "compiled" else 10**9)


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize("zero_based", [True, False])
def test_it_reads_what_scikit_learn_reads_to_the_last_bit(tmp_path, monkeypatch, zero_based):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 200)
    X, y = sparse.random(50, 9, 0.3, "csr", rng=0), np.arange(50) % 3
    X.data *= 10.0 ** np.random.default_rng(0).integers(-300, 300, X.nnz)
    path = str(tmp_path / "data")
    dump_svmlight_file(X, y, path, zero_based=zero_based, comment="made: today", query_id=y)
    batch, expected = read(path), load_svmlight_file(path, zero_based=True)[0]
    np.testing.assert_array_equal(batch.cells.toarray(), expected.toarray())
    assert batch.labels.to_pylist() == list(map(str, y))


@pytest.mark.usefixtures("either_parser")
def test_libsvm_as_people_write_it(write):
    batch = read(write("\ufeff7\r\n\r\n+1\t2:+1.5  1:-2e1 # note\r\nC# 1:.5\n1:3"))
    assert batch.cells.toarray().tolist() == [[0, 0, 0], [0, -20, 1.5], [0, 0.5, 0], [0, 3, 0]]
    assert batch.labels.to_pylist() == ["7", "+1", "C#", ""]
    assert batch.where(1).endswith("line 3")


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 1:1\n\n1 1:1 1:2\n", "line 3: the index '1' occurs twice"),
        ("1 1:1\n2 2:1 3", "line 2: '3' is not an index:value pair"),
        ("1 one\n2 2:1\n3 1:1\n", "line 1: 'one' is not an index:value pair"),
        ("1 1:1\n2 2:", "line 2: the value of '2:' is not a number"),
        ("1 1:0,5\n2 2:1,5\n", "line 1: the value of '1:0,5' is not a number"),
        ("1 1:1\n2 -2:1", "line 2: the index"),
        ("1 1:1\n2 3000000000:1", "line 2: the index"),
        ("1 1:1\n2 18446744073709551617:1", "line 2: the index"),
        ("1 1:nan\n2 1:1\n3 2:1", "line 1: feature 1 is NaN"),
        ("1 1:1\n2 4:1e999", "line 2: feature 4 is NaN or infinite"),
        ("# sizes\n3 5 2\n0 1:1\n1 2:1\n", "line 2: it announces 3 rows, but 2 follow"),
    ],
)
def test_a_malformed_file_gets_its_name_line_and_reason(content, message, write):
    with pytest.raises(InputError, match=f"data.txt, {message}"):
        read(write(content))


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from([*" \t\n\v#:,.-e017é", " 2:1", " 3:.5", "qid:", "\n1 "]), max_size=14)
)
def test_the_compiled_parser_agrees_with_the_careful_one_or_declines(pieces):
    block, origin = decoding.Block(5, "".join(pieces) + "\n"), Origin("data")
    if (quick := libsvm._parse_quickly(block, origin)) is not None:
        careful = libsvm._parse_carefully(block, origin)
        assert quick.labels == careful.labels
        assert quick.positions.tolist() == careful.positions.tolist()
        for part in ("data", "indices", "indptr"):
            assert getattr(quick.cells, part).tolist() == getattr(careful.cells, part).tolist()


def test_usual_lines_do_not_fall_back_on_the_careful_parser():
    block = decoding.Block(1, "# top\n+1 qid:3\t2:1e-3 1:4 # why\n\n 3:1\n")
    assert libsvm._parse_quickly(block, Origin("data")).positions.tolist() == [2, 4]


def test_an_extreme_classification_file_can_have_one_label_chosen(write):
    path = write("3 4 5\n0,3 1:1\n1 2:1\n4,2 3:1\n")
    with pytest.raises(InputError, match=r"line 2: the row has several labels .*--keep-label"):
        manyclass.train(path, multi_label=False)
    for keep, labels in {"first": ["0", "1", "4"], "last": ["3", "1", "2"]}.items():
        assert split_labels(read(DataFile(path, keep_label=keep)), None)[1].tolist() == labels
    model = manyclass.train(DataFile(path, keep_label="first"), C=10)
    assert model.predict(path).tolist() == ["0", "1", "4"]
    assert "counted from 0" in repr(model)


def test_indices_mean_the_same_in_every_later_file(write):
    model = manyclass.train(write("0 0:1\n1 1:1\n2 2:1\n"))
    assert model.predict(write("1 1:1\n2 2:1\n")).tolist() == ["1", "2"]
    assert model.predict(write("1:1\n")).tolist() == ["1"]
    with pytest.warns(UserWarning, match="ignored 1 value of features"):
        assert model.predict(write("1 1:1 9:5\n")).tolist() == ["1"]


def test_a_file_that_counts_from_zero_is_noticed_and_can_be_renumbered(write):
    training = read(write("a 1:1\nb 2:1\nc 3:2\n"))
    encoder, shifted = (
        fit_encoder(training, training, Roles(), 3),
        read(write("a 0:1\nb 1:1\nc 2:2\n")),
    )
    with pytest.warns(UserWarning, match="uses the index 0"):
        encoder.encode(shifted)
    assert (encoder.renumbered(0).encode(shifted)[0] != encoder.encode(training)[0]).nnz == 0


@pytest.mark.parametrize(("base", "density"), [(0, 1.0), (1, 0.9), (1, 0.2)])
def test_features_are_scaled_in_blocks_as_they_would_be_whole(base, density, tmp_path, monkeypatch):
    monkeypatch.setattr(indexed, "BLOCK_ENTRIES", 17)
    X = (99 * sparse.random(60, 6, density, "csr", rng=0)).toarray()
    dump_svmlight_file(X, np.arange(60) % 2, str(tmp_path / "data"), zero_based=not base)
    batch = read(tmp_path / "data")
    encoder = fit_encoder(batch, batch, Roles(), 2)
    expected = (X - X.mean(axis=0)) / X.std(axis=0) if density > 0.5 else X / X.max(axis=0)
    for each in (batch, read(X), read(sparse.csr_array(X))):
        matrix = sparse.csr_matrix(encoder.encode(each)[0]).toarray()
        np.testing.assert_allclose(matrix, expected, atol=1e-6)
    _, multipliers, offsets, _ = encoder.affine()
    np.testing.assert_allclose(X * multipliers + offsets, expected, atol=1e-9)
    with pytest.raises(InputError, match="has 5 columns"):
        encoder.encode(read(X[:, :5]))


def test_a_huge_index_costs_nothing(write):
    model = manyclass.train(write("a 1:1\nb 2000000000:1\nc 5:1\n"))
    assert model.classifier_.coef_.shape == (3, 3)
