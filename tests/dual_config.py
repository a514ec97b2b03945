"""Other settings of the dual solver, so that small problems take the paths of large ones."""

from dataclasses import replace

from manyclass._solvers import SOLVERS
from manyclass._solvers.auto import Auto
from manyclass._solvers.dual.method import DualAscent

ONLY_ACTIVE_SETS = {"sparse_from": 0, "most_dense_bytes": 0, "snapshots_from": 10**6}


def configure(monkeypatch, **changes):
    """The changes add to those made before, and hold until the test ends."""
    solver = DualAscent(replace(SOLVERS["dual"].config, **changes))
    monkeypatch.setitem(SOLVERS, "dual", solver)
    monkeypatch.setitem(SOLVERS, "auto", Auto(solver))
    return solver.config
