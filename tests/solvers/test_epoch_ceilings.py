"""How many epochs each form of the duals may take, with a third to spare for other processors."""

import pytest
from dual_config import ONLY_ACTIVE_SETS, configure
from referees import blobs, name_of
from scipy import sparse

from manyclass import LinearClassifier
from manyclass._solvers.dual.active_set import ActiveSetDuals
from manyclass._solvers.dual.dense import DenseDuals
from manyclass._solvers.dual.run import Run
from manyclass._solvers.dual.snapshots import SnapshotDuals

FORMS = {
    DenseDuals: {},
    ActiveSetDuals: ONLY_ACTIVE_SETS | {"dense_share": 1.0},
    SnapshotDuals: {"snapshots_from": 2},
}
HINGE = {"loss": "crammer_singer", "C": 0.1, "tol": 1e-3}
SUMMED = {"loss": "weston_watkins", "base": "squared_hinge", "C": 0.01}


@pytest.mark.parametrize(
    ("form", "is_wide", "options", "ceiling"),
    [
        (DenseDuals, False, {"C": 1}, 15),
        (DenseDuals, False, {"C": 100}, 51),
        (DenseDuals, True, {"C": 1}, 15),
        (DenseDuals, False, {"radius": 10, "p": 4}, 15),
        (DenseDuals, False, {"radius": 60, "p": 1}, 20),
        (DenseDuals, False, {"radius": 30, "norm": "schatten", "p": 1}, 34),
        (DenseDuals, False, HINGE, 26),
        (DenseDuals, False, {"loss": "lee_lin_wahba", "C": 0.01}, 6),
        (ActiveSetDuals, False, HINGE, 32),
        (ActiveSetDuals, True, HINGE, 56),
        (ActiveSetDuals, False, SUMMED, 27),
        (ActiveSetDuals, False, {"C": 1}, 15),
        (ActiveSetDuals, True, {"C": 1}, 15),
        (SnapshotDuals, False, {"C": 1}, 26),
        (SnapshotDuals, False, {"C": 100}, 47),
        (SnapshotDuals, False, {"radius": 10, "p": 4}, 27),
    ],
    ids=lambda value: name_of(value) if isinstance(value, dict) else None,
)
def test_it_converges_within_its_ceiling(form, is_wide, options, ceiling, monkeypatch):
    X, y = blobs(1500, 8, 100, separation=2)
    if is_wide:  # Too sparse to be rotated.
        X = sparse.hstack([sparse.csr_matrix(X), sparse.vstack([sparse.eye(300)] * 5)], "csr")
    configure(monkeypatch, **FORMS[form])
    forms, advance = [], Run.advance
    monkeypatch.setattr(Run, "advance", lambda r, *a: forms.append(type(r.duals)) or advance(r, *a))
    model = LinearClassifier(solver="dual", random_state=0, **options).fit(X, y)
    assert set(forms) == {form}
    assert model.gap_ <= model.tol
    assert model.n_iter_ <= ceiling
