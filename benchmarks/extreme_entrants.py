"""One program on one problem, in a process of its own, for extreme.py.

    python benchmarks/extreme_entrants.py PROGRAM FOLDER [--n-jobs N] [--C C] [--fit-only]

FOLDER holds the four matrices that extreme.py wrote, and gets result.json. Labels are a
vector, or with several a row an indicator matrix. The peers' environment
need not have manyclass, so each entrant imports its own library.
"""

import argparse
import json
import re
import time
from pathlib import Path

import numpy as np
from scipy import sparse

TOP, TOL, SINGLE_ROWS = 5, 0.03, 300
PARTS = ("X_train", "y_train", "X_test", "y_test")


class Manyclass:
    def __init__(self, X, y, folder, n_jobs, C):
        import manyclass

        if y.ndim == 2:
            self.model, few = manyclass.MultiLabelClassifier(n_jobs=n_jobs), np.arange(200)
        else:
            self.model = manyclass.LinearClassifier(loss="sparse_hinge", tol=TOL, n_jobs=n_jobs)
            few = np.flatnonzero(y < np.unique(y)[:50].max())[:500]
        self.model.fit(X[few], y[few]).predict_top_k(X[:1], TOP)  # Loads the kernels.
        self.model.set_params(**({"C": C} if C else {}))
        self.data = X, y

    def fit(self):
        self.model.fit(*self.data)
        return {"C": self.model.C_, "gap": self.model.gap_, "weights": self.model.sparse_coef_.nnz}

    def top(self, X):
        return self.model.predict_top_k(X, TOP)


class Omikuji:
    """Parabel. It trains from a file: writing that is not timed, and reading it is."""

    def __init__(self, X, y, folder, n_jobs, C):
        import omikuji

        self.library, self.path, self.n_jobs = omikuji, folder / "omikuji.txt", n_jobs
        with self.path.open("w") as file:
            print(*X.shape, _indicator(y).shape[1], file=file)
            for labels, row in zip(_lists(y), _entries(X), strict=True):
                cells = (f"{column}:{value:.6f}" for column, value in row)
                print(",".join(map(str, labels)), *cells, file=file)

    def fit(self):
        self.model = self.library.Model.train_on_data(str(self.path), n_threads=self.n_jobs)
        self.model.init_prediction_thread_pool(self.n_jobs)

    def top(self, X):
        return [[label for label, _ in self.model.predict(row, top_k=TOP)] for row in _entries(X)]


class NapkinXC:
    """Its probabilistic label tree."""

    def __init__(self, X, y, folder, n_jobs, C):
        from napkinxc.models import PLT

        self.model = PLT(str(folder / "napkinxc"), threads=n_jobs, seed=0)
        self.data = X, _lists(y)

    def fit(self):
        self.model.fit(*self.data)

    def top(self, X):
        return self.model.predict(X, top_k=TOP)


class XRLinear:
    """PECOS. The fit includes the clustering of the labels. It predicts by its fastest route."""

    def __init__(self, X, y, folder, n_jobs, C):
        from pecos import xmc
        from pecos.xmc.xlinear.model import XLinearModel

        self.xmc, self.kind, self.n_jobs = xmc, XLinearModel, n_jobs
        self.X, self.path = X, str(folder / "pecos")
        self.Y = _indicator(y).astype(np.float32).tocsc()

    def fit(self):
        threads = {"threads": self.n_jobs}
        labels = self.xmc.LabelEmbeddingFactory.create(self.Y, self.X, method="pifa", **threads)
        clusters = self.xmc.Indexer.gen(labels, indexer_type="hierarchicalkmeans", **threads)
        self.trained = self.kind.train(self.X, self.Y, C=clusters, **threads)
        self.model = None

    def top(self, X):
        if self.model is None:
            self.trained.save(self.path)
            self.model = self.kind.load(self.path, is_predict_only=True)
        found = self.model.predict(X, only_topk=TOP, threads=self.n_jobs)
        return np.split(found.indices, found.indptr[1:-1])  # Each row's come best first.


ENTRANTS = {"manyclass": Manyclass, "Omikuji": Omikuji, "napkinXC": NapkinXC, "PECOS": XRLinear}


def _indicator(y):
    return y if y.ndim == 2 else sparse.csr_matrix((np.ones(len(y)), (np.arange(len(y)), y)))


def _lists(y):
    return y.tolil().rows.tolist() if y.ndim == 2 else y[:, None].tolist()


def _entries(X):
    for start, stop in zip(X.indptr[:-1], X.indptr[1:], strict=True):
        yield list(zip(X.indices[start:stop].tolist(), X.data[start:stop].tolist(), strict=True))


def save(folder: Path, parts) -> None:
    for name, part in zip(PARTS, parts, strict=True):
        if sparse.issparse(part):
            sparse.save_npz(folder / f"{name}.npz", part.sorted_indices(), compressed=False)
        else:
            np.save(folder / f"{name}.npy", part)


def _load(folder: Path, name: str):
    path = folder / f"{name}.npz"
    return sparse.load_npz(path) if path.exists() else np.load(path.with_suffix(".npy"))


def _timed(job, *arguments):
    """What the job returns, its seconds on the clock, and its CPU seconds."""
    clock, cpu = time.perf_counter(), time.process_time()
    return job(*arguments), time.perf_counter() - clock, time.process_time() - cpu


def _peak_megabytes() -> float:
    """Linux's figure for this program alone: that of getrusage would start from the parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", choices=ENTRANTS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--C", type=float)
    parser.add_argument("--fit-only", action="store_true")
    given = parser.parse_args()
    X, y, X_test, y_test = (_load(given.folder, name) for name in PARTS)
    entrant = ENTRANTS[given.program](X, y, given.folder, given.n_jobs, given.C)
    facts, clock, cpu = _timed(entrant.fit)
    result = {"clock": clock, "cpu": cpu, "peak": _peak_megabytes(), **(facts or {})}
    if not given.fit_only:
        rows = [X_test[i : i + 1] for i in range(min(SINGLE_ROWS, y_test.shape[0]))]
        entrant.top(rows[0])  # Some programs load or index the model on the first call.
        tops, _, cpu = _timed(entrant.top, X_test)
        pairs = list(zip(map(set, _lists(y_test)), map(list, tops), strict=True))
        places = TOP if y.ndim == 2 else 1  # P@5, or the top-5 accuracy.
        result |= {
            "top_1": 100 * np.mean([len(own.intersection(top[:1])) for own, top in pairs]),
            "top_5": 100 * np.mean([len(own.intersection(top)) for own, top in pairs]) / places,
            "batch": 1e6 * cpu / len(pairs),
            "single": 1e6 * _timed(list, map(entrant.top, rows))[2] / len(rows),
        }
    (given.folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
