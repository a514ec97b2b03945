"""The files of fastText, Omikuji, napkinXC and PECOS are read as docs/migrating.md says."""

import numpy as np
import pytest
from scipy import sparse

import manyclass
from manyclass import DataFile

# Label k goes with feature k, and with the k-th word.
SETS = [[0], [1], [2], [0, 1], [0, 2], [1, 2]] * 30
WORDS = ["bread", "oven", "tea"]
INDICATOR = sparse.csr_matrix([[k in own for k in range(3)] for own in SETS], dtype=np.float32)


def lines(form, sets=SETS):
    return "".join(f"{form(own)}\n" for own in sets)


def numbers(own):
    return ",".join(map(str, own))


def words(own):
    return " ".join(WORDS[k] for k in own)


def libsvm(own):
    return f"{numbers(own)} {' '.join(f'{k}:1' for k in own)}"


def assert_learns_the_sets(data, **options):
    model = manyclass.train(data, all_rows=True, **options)
    assert [sorted(map(int, own)) for own in model.predict(data)] == SETS


@pytest.mark.parametrize("header", ["", f"{len(SETS)} 3 3\n"])
def test_the_extreme_classification_format(header, write):
    assert_learns_the_sets(write(header + lines(libsvm)))


def test_fasttext_lines(write):
    def marked(own):
        return " ".join(f"__label__{k}" for k in own) + f" {words(own)}"

    assert_learns_the_sets(write(lines(marked)))


def test_the_text_format_of_pecos(write):
    path = write(lines(lambda own: f"{numbers(own)}\t{words(own)}"))
    assert_learns_the_sets(DataFile(path, format="label_first"), label_separator=",")


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("features", ["X.npz", "X.npy"])
def test_the_matrices_of_pecos(features, layout, tmp_path):
    sparse.save_npz(tmp_path / "X.npz", INDICATOR, compressed=False)
    np.save(tmp_path / "X.npy", INDICATOR.toarray())
    sparse.save_npz(tmp_path / "Y.npz", INDICATOR.asformat(layout), compressed=False)
    assert_learns_the_sets(DataFile(tmp_path / features, label_file=tmp_path / "Y.npz"))


@pytest.mark.parametrize(
    ("labels", "message"), [(INDICATOR[1:], "179 labels"), (INDICATOR / 2, "other values")]
)
def test_a_wrong_matrix_of_labels_is_refused(labels, message, tmp_path):
    sparse.save_npz(tmp_path / "X.npz", INDICATOR)
    sparse.save_npz(tmp_path / "Y.npz", labels)
    with pytest.raises(manyclass.InputError, match=message):
        manyclass.train(DataFile(tmp_path / "X.npz", label_file=tmp_path / "Y.npz"))
