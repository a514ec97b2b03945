"""One row of the race: who runs, in what order, and for how long."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from racing.heats import Heat, by_iterates, by_log, by_settings, is_flat
from racing.lane import Entrant, Lane
from racing.optimum import find_optimum
from racing.rows import MANY_CLASSES, Row

OURS = Entrant("manyclass")
_TOLERANCES = [10 ** (-k / 4) for k in range(25)]
_EPSILONS = [10 ** (-k / 8) for k in range(41)]
_ITERATIONS = sorted({round(1.1**k) for k in range(100)})
_MOST_NEWTON_WEIGHTS = 2500  # Beyond this, one exact Hessian takes longer than another whole fit.
_ROW_LIMITS = 1.6  # The peers of one row share this many times the limit.
_FRANK_WOLFE_TIMES = 60  # It gets this many times manyclass's time.


@dataclass(frozen=True)
class Rules:
    folder: Path
    most_bytes: int
    limit: float  # Seconds for a fit with many classes. Others get a third.
    only: list[str] | None


class Meet:
    """It fills in ``record``, which may hold the optimum and the entries of an earlier run."""

    def __init__(self, row: Row, record: dict, rules: Rules) -> None:
        self._row, self._record, self._rules = row, record, rules
        self._data = X, y = row.load(rules.folder)
        shape = [*X.shape, int(y.max()) + 1]
        values = X.data if sparse.issparse(X) else X
        checksum = f"{shape} {values.sum(dtype=float):.6e} {y @ np.arange(len(y))}"
        if record.get("checksum") != checksum:
            record.clear()
        self._is_big = shape[2] >= MANY_CLASSES
        self._target = 1e-3 if self._is_big else 1e-4
        self._limit = rules.limit if self._is_big else rules.limit / 3
        posed = row._asdict() | {"p": f"{row.p:g}", "kind": row.kind}
        record |= posed | {"shape": shape, "checksum": checksum, "target": self._target}
        self._entries = record.setdefault("entries", {})

    def run(self) -> Iterator[str]:
        """Gives each entrant's name when its entry is in the record."""
        if "optimum" not in self._record:
            with self._lane(OURS) as lane:
                self._record["optimum"] = find_optimum(lane, self._row, self._data, self._target)
        for name in [name for name in self._entries if self._is_wanted(name)]:
            del self._entries[name]
        for entrant in self._entrants():
            if self._is_wanted(entrant.name):
                with self._lane(entrant) as lane:
                    entry = self._race(entrant, lane)
                self._entries[entrant.name] = {"library": entrant.library} | entry
                yield entrant.name

    def _is_wanted(self, name: str) -> bool:
        only = self._rules.only
        return not only or any(word.lower() in name.lower() for word in only)

    def _lane(self, entrant: Entrant) -> Lane:
        return Lane(self._rules.folder, self._row, entrant, self._rules.most_bytes)

    def _entrants(self) -> Iterator[Entrant]:
        """The likely winner among the peers goes first, since its time limits the others'."""
        yield OURS
        if self._row.kind == "block":
            yield from [Entrant("Frank-Wolfe", "frank_wolfe")] * (self._row.p != 2)
            return
        if self._row.kind == "crammer_singer":
            yield Entrant("LIBLINEAR", "-s 4")
            return
        _, n_features, n_classes = self._record["shape"]
        solvers = ["lbfgs", "newton-cg"]
        solvers += ["newton-cholesky"] * (n_features * n_classes <= _MOST_NEWTON_WEIGHTS)
        solvers += ["saga"] * (not self._is_big)  # There, a few epochs take all of its time.
        peers = [Entrant("Cyanure"), *(Entrant("scikit-learn", solver) for solver in solvers)]
        yield from peers
        # Float64 is slower by the iteration, so it can win only where float32 has stalled.
        for peer in peers:
            entry = self._entries.get(peer.name)
            if entry and not entry["arrived"] and _has_stalled(entry):
                yield peer._replace(dtype="float64")

    def _race(self, entrant: Entrant, lane: Lane) -> dict:
        peers = [entry for name, entry in self._entries.items() if name != OURS.name]
        limit = self._limit
        for peer in peers:
            if peer["arrived"]:  # A library's own best is worth knowing, even if another beats it.
                is_main = entrant.solver != "saga" and entrant.dtype == "float32"
                factor = 4 if is_main and peer["library"] != entrant.library else 1.25
                limit = min(limit, factor * peer["seconds"] + 0.5)
        if entrant.library == "Frank-Wolfe" and OURS.name in self._entries:
            limit = min(limit, _FRANK_WOLFE_TIMES * self._entries[OURS.name]["seconds"])
        rivals = [peer["curve"] for peer in peers if not peer["arrived"]]
        grace = self._rules.limit / 6 if entrant != OURS else math.inf
        if not self._rules.only:
            left = _ROW_LIMITS * self._rules.limit - sum(peer["seconds"] for peer in peers)
            limit = min(limit, max(left, grace))
        heat = Heat(lane, self._excess, self._target, limit, grace, rivals)
        if entrant == OURS:
            return self._race_ours(heat)
        return heat.run(*self._method(entrant, heat))

    def _method(self, entrant: Entrant, heat: Heat) -> tuple[Callable, ...]:
        if entrant.library == "Cyanure":
            scale = self._row.C * len(self._data.y) / self._record["optimum"]["value"]
            every = 1 if not self._is_big else 2 if sparse.issparse(self._data.X) else 4
            return by_log, lambda mean: mean * scale - 1, every
        if entrant.library == "LIBLINEAR":
            return by_settings, "epsilon", _EPSILONS, 6
        if entrant.library == "Frank-Wolfe":
            heat.lane.fit(tol=0.5, time_budget=0.1)
            budgets = [heat.limit * 1.1**k for k in range(-48, 1)]
            return by_settings, "time_budget", budgets, 24
        if entrant.solver in ("lbfgs", "newton-cg"):
            return (by_iterates,)
        return by_settings, "max_iter", _ITERATIONS, 6

    def _race_ours(self, heat: Heat) -> dict:
        """Also the time with ``tol`` at the target, where manyclass proves that it has arrived."""
        proof = {"certified": None}

        def method(heat: Heat) -> None:
            heat.lane.fit(tol=self._target, time_budget=heat.limit)  # It loads the kernels.
            runs = [heat.fit(tol=self._target)]
            runs += [heat.fit(tol=self._target) for _ in range(min(4, int(1 / runs[0].seconds)))]
            if runs[0].excess <= heat.target:
                proof["certified"] = min(runs).seconds
            by_settings(heat, "tol", _TOLERANCES, 4)
            heat.arrive(min(runs), {"tol": self._target})
            _trace_the_start(heat)

        return heat.run(method) | proof

    def _excess(self, weights: np.ndarray) -> float:
        excess = self._row.objective(self._data, weights) / self._record["optimum"]["value"] - 1
        if excess < -1e-9:
            raise SystemExit(f"{self._row.name}: weights lie {-excess:.1e} below the lower bound.")
        return excess if math.isfinite(excess) else math.inf


def _trace_the_start(heat: Heat) -> None:
    """For the plot: even the loosest tolerance may end close to the optimum."""
    loosest = min(heat.curve, default=None)
    for max_iter in (1, 2, 4, 8, 16) if loosest else ():
        run = heat.fit(tol=_TOLERANCES[0], max_iter=max_iter)
        if run.excess <= 3 * loosest.excess:
            return
        heat.curve.append(run)


def _has_stalled(entry: dict) -> bool:
    return entry["gave_up"] or is_flat(entry["curve"], entry["seconds"])
