"""A model that was trained on a LIBSVM file reads one that counts from the other base."""

import numpy as np
import pytest
from referees import blobs
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import manyclass
from manyclass import InputError

X, Y = blobs(200, 8, 3, density=0.4)


@pytest.fixture
def file(tmp_path):
    def file(rows, base):
        path = tmp_path / f"{rows.start}.{base}.libsvm"
        dump_svmlight_file(X[rows], Y[rows], str(path), zero_based=not base)
        return path

    return file


OLD, NEW = slice(0, 100), slice(100, 200)


@pytest.mark.parametrize("base", [0, 1])
def test_every_command_reads_the_other_base(base, file, cli, tmp_path):
    model, same, other = tmp_path / "model", file(NEW, base), file(NEW, 1 - base)
    manyclass.train(file(OLD, base), model, C=1)
    flag = ("--index-base", 1 - base)
    for command, *more in (
        ["predict"],
        ["evaluate"],
        ["certify"],
        ["certify", "--method", "margin"],
    ):
        told = cli(command, model, other, *more, *flag)
        assert (told.exit_code, told.stderr) == (0, "")
        assert told.stdout == cli(command, model, same, *more).stdout
    assert cli("certify", model, file(OLD, 1 - base), "--verify", *flag).exit_code == 0
    cli("certify", model, other, "-o", tmp_path / "new", *flag)
    new = manyclass.load(tmp_path / "new")
    assert manyclass.verify(new.certificate_, new, same).rows == 100
    manyclass.report(model, other, tmp_path / "page", index_base=1 - base)
    assert new.certificate_.model_hash in (tmp_path / "page").read_text()


def test_the_warning_names_the_flag(file):
    model = manyclass.train(file(OLD, 1), C=1)
    with pytest.warns(UserWarning, match="index 0.*--index-base 0|ignored") as caught:
        model.predict(file(NEW, 0))
    assert "--index-base 0" in str(caught[0].message)


def test_a_model_of_a_sparse_array_reads_libsvm_once_told(file, tmp_path):
    rows = sparse.csr_matrix(X[OLD])
    parts = {f"X_{name}": getattr(rows, name) for name in ("data", "indices", "indptr", "shape")}
    np.savez(tmp_path / "rows.npz", y=Y[OLD], **parts)
    model = manyclass.train(tmp_path / "rows.npz", C=1)
    with pytest.raises(InputError, match="--index-base"):
        manyclass.evaluate(model, file(OLD, 1))
    expected = manyclass.evaluate(model, tmp_path / "rows.npz").accuracy
    assert manyclass.evaluate(model, file(OLD, 1), index_base=1).accuracy == expected


def test_a_model_of_a_table_has_no_base():
    table = {"x": X[:, 0], "label": Y}
    with pytest.raises(InputError, match="Leave out the index base"):
        manyclass.evaluate(manyclass.train(table, C=1, all_rows=True), table, index_base=0)
