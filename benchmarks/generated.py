"""Generated data with many classes: noisy copies of class centres, in families, of Zipf sizes."""

import numpy as np
from problems import Split
from scipy import sparse
from sklearn.preprocessing import normalize

_CLASSES_PER_FAMILY = 20
_SHIFT = 10  # Flattens the head of the Zipf law a little.


def long_tailed(n_rows: int, n_classes: int, n_features: int, *, part: int = 0) -> Split:
    """Rows of unit length, like embeddings. Each ``part`` is a fresh sample of the same classes.

    Part 0 holds every class at least once. Classes of one family overlap, so some error remains.
    """
    rng = np.random.default_rng(0)
    families = rng.standard_normal((n_classes // _CLASSES_PER_FAMILY + 1, n_features), np.float32)
    centres = families[rng.integers(len(families), size=n_classes)]
    centres += 0.45 * rng.standard_normal(centres.shape, np.float32)

    rng = np.random.default_rng([1, part])
    shares = 1 / (np.arange(n_classes) + _SHIFT)
    y = rng.choice(n_classes, n_rows, p=shares / shares.sum()).astype(np.int32)
    if not part:
        y[rng.permutation(n_rows)[:n_classes]] = np.arange(min(n_classes, n_rows))
    X = rng.standard_normal((n_rows, n_features), np.float32)
    for start in range(0, n_rows, 10_000):
        block = X[start : start + 10_000]
        block += centres[y[start : start + 10_000]]
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return Split(X, y)


def short_texts(n_rows: int, n_classes: int, n_features: int, *, part: int = 0) -> Split:
    """Each class owns 8 words of a Zipf vocabulary. A row has 3 of them and 14 others, as tf-idf.

    Each ``part`` is a fresh sample of the same classes, and part 0 holds every class.
    """

    def zipf(rng: np.random.Generator, first: int, shape: tuple[int, int]) -> np.ndarray:
        return (first * (n_features / first) ** rng.random(shape)).astype(np.int32) - 1

    own, rng = zipf(np.random.default_rng(0), 200, (n_classes, 8)), np.random.default_rng([1, part])
    y = (n_classes * rng.random(n_rows) ** 1.5).astype(np.int32)
    if not part:
        y[rng.permutation(n_rows)[:n_classes]] = np.arange(min(n_classes, n_rows))
    words = np.hstack(
        [own[y[:, None], rng.integers(8, size=(n_rows, 3))], zipf(rng, 1, (n_rows, 14))]
    )
    parts = np.ones(words.size, np.float32), words.ravel(), 17 * np.arange(n_rows + 1)
    X = sparse.csr_matrix(parts, shape=(n_rows, n_features))
    X.sum_duplicates()
    X.data = np.log(X.indices + 2, dtype=np.float32)  # The idf that Zipf's law implies.
    return Split(normalize(X, copy=False), y)


def tall_dense(n_rows: int = 100_000, n_classes: int = 10, n_features: int = 200) -> Split:
    """Rows of about unit length without a zero. The features are correlated and not centred."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows).astype(np.int32)
    centres = rng.standard_normal((n_classes, n_features), np.float32) * 2.5 / n_features**0.5
    spreads = np.arange(1, n_features + 1) ** -0.75  # A spectrum that decays as real ones do.
    rotation = np.linalg.qr(rng.standard_normal((n_features, n_features)))[0]
    mixing = (spreads[:, None] * rotation / np.linalg.norm(spreads)).astype(np.float32)
    X = (rng.standard_normal((n_rows, n_features), np.float32) + centres[y]) @ mixing
    X += 0.5 / n_features**0.5
    return Split(X, y)
