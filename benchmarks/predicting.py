"""Time predictions beside scikit-learn's, with the same weights, on one thread.

    python benchmarks/predicting.py FOLDER [NAME ...]

The weights are the classes' mean rows: their values have no bearing on the time.
"""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import problems
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import manyclass
from manyclass import LinearClassifier

_EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "letter.train.csv"


def models(folder: Path, name: str) -> tuple[LinearClassifier, LogisticRegression]:
    X, y = problems.load(folder, name)
    firsts = np.unique(y, return_index=True)[1]
    ours = LinearClassifier(C=1, max_iter=1).fit(X[firsts], y[firsts])
    members = sparse.csr_matrix((1 / np.bincount(y)[y], (y, np.arange(len(y)))), dtype=np.float32)
    means = members @ X
    ours.coef_ = means.toarray() if sparse.issparse(means) else means
    peer = LogisticRegression()
    # In the order that suits its product best.
    peer.coef_, peer.intercept_ = np.asfortranarray(ours.coef_), ours.intercept_
    peer.classes_, peer.n_features_in_ = ours.classes_, X.shape[1]
    return ours, peer


def peer_top_k(peer: LogisticRegression, X, k: int = 5) -> np.ndarray:
    """It is not charged for putting the k in order."""
    return peer.classes_[np.argpartition(peer.decision_function(X), -k, axis=1)[:, -k:]]


def seconds(call: Callable, number: int = 1) -> float:
    times = []
    for _ in range(5):
        began = time.process_time()
        for _ in range(number):
            call()
        times.append((time.process_time() - began) / number)
    return min(times)


def megabytes(call: Callable) -> float:
    """The peak, less the answer itself."""
    tracemalloc.start()
    answer = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - answer.nbytes) / 1e6


def report(folder: Path, name: str) -> None:
    (ours, peer), X = models(folder, name), problems.load(folder, name, "test").X
    print(f"\n{name}: {X.shape[0]:,} rows, {len(ours.classes_):,} classes")
    print(f"{'':38}{'manyclass':>12}{'scikit-learn':>14}")

    def line(task: str, measure: Callable, own: Callable, other: Callable, rows) -> None:
        mine, theirs = measure(partial(own, rows)), measure(partial(other, rows))
        print(f"{task:38}{mine:12.1f}{theirs:14.1f}{theirs / mine:8.1f}x")

    top_k = (ours.predict_top_k, partial(peer_top_k, peer))
    methods = {
        "predict_top_k": top_k,
        "predict": (ours.predict, peer.predict),
        "predict_proba": (ours.predict_proba, peer.predict_proba),
    }
    for method, pair in methods.items():
        line(f"{method}, ms", lambda call: 1e3 * seconds(call), *pair, X)
    line("predict_top_k, MB", megabytes, *top_k, X)
    line("  on a quarter of the rows", megabytes, *top_k, X[: X.shape[0] // 4])
    forms = {"CSR": sparse.csr_matrix(X[:1])} | ({} if sparse.issparse(X) else {"dense": X[:1]})
    for form, row in forms.items():
        for method, pair in methods.items():
            task = f"{method}, one {form} row, \N{MICRO SIGN}s"
            line(task, lambda call: 1e6 * seconds(call, 200), *pair, row)


def report_example() -> None:
    """A model from ``train`` also scales its columns."""
    model, row = manyclass.train(_EXAMPLE), np.ones((1, 16))
    print("\nLetter, from manyclass.train")
    for method in (model.predict_top_k, model.predict, model.predict_proba):
        task = f"{method.__name__}, one dense row, \N{MICRO SIGN}s"
        print(f"{task:38}{1e6 * seconds(partial(method, row), 200):12.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("names", nargs="*", default=["aloi", "clinc150"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in arguments.names:
            report(arguments.folder, name)
        report_example()


if __name__ == "__main__":
    main()
