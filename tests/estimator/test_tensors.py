"""Tensors give what their arrays give. Where PyTorch is installed, its own are tried too."""

from importlib.util import find_spec

import numpy as np
import pytest
from referees import blobs
from scipy import sparse

import manyclass
from manyclass import CertifiedClassifier, LinearClassifier

X, Y = blobs(separation=2)
X, WEIGHTS = np.round(4 * X).astype(np.float32) / 4, 1.0 + Y  # Half precision holds these exactly.
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")


class Tracked:
    """Like a tensor that needs a gradient, it becomes an array only once it is detached."""

    requires_grad, layout = True, "strided"

    def __init__(self, array, is_detached=False):
        self.array, self.is_detached, self.shape = array, is_detached, array.shape

    def __len__(self):
        return len(self.array)

    def __getitem__(self, rows):
        return Tracked(self.array[rows])

    def detach(self):
        return Tracked(self.array, is_detached=True)

    def cpu(self):
        return self

    def is_floating_point(self):
        return self.array.dtype.kind == "f"

    def element_size(self):
        return self.array.itemsize

    def numpy(self):
        assert self.is_detached
        return self.array


def torch_tensor(dtype):
    def tensor(array):
        import torch

        if array.dtype.kind != "f":
            return torch.tensor(array)
        return torch.tensor(array, dtype=getattr(torch, dtype), requires_grad=True)

    return pytest.param(tensor, marks=needs_torch, id=dtype)


def results(form):
    rows, labels, weights = form(X), form(Y), form(WEIGHTS)
    model = LinearClassifier().fit(rows[:80], labels[:80], X_val=rows[80:90], y_val=labels[80:90])
    certified = CertifiedClassifier(LinearClassifier(C=1), random_state=0)
    certified.fit(rows, labels, weights, groups=form(np.arange(len(Y)) // 2))
    return [
        (model.coef_.dtype, model.classes_.tolist(), model.predict_proba(rows).tolist()),
        model.score(rows, labels, weights),
        manyclass.evaluate(model, rows, labels),
        manyclass.certify(model, rows[90:], labels[90:]),
        manyclass.certify(rows[:, :4], labels),
        manyclass.bounds.summarise(rows, 4).longest_row,
        certified.certificate_,
        list(certified.predict_set(rows, 0.5)),
    ]


@pytest.mark.parametrize("form", [Tracked, *map(torch_tensor, ["float32", "float16", "bfloat16"])])
def test_tensors_give_what_arrays_give(form):
    assert results(form) == results(np.asarray)


@needs_torch
def test_sparse_tensors():
    import torch

    fits = [
        LinearClassifier(C=1).fit(rows, Y).coef_
        for rows in (torch.tensor(X).to_sparse(), sparse.csr_matrix(X))
    ]
    np.testing.assert_array_equal(*fits)


def test_half_precision_arrays_become_float32():
    assert LinearClassifier(C=1).fit(X.astype(np.float16), Y).coef_.dtype == np.float32


def test_evaluate_takes_labels_beside_the_rows():
    model = LinearClassifier(C=1).fit(X, Y)
    assert manyclass.evaluate(model, X, Y).accuracy == model.score(X, Y)
    for labels in (Y[1:], [*Y, 0]):
        with pytest.raises(manyclass.InputError, match="120 rows and y"):
            manyclass.evaluate(model, X, labels)
