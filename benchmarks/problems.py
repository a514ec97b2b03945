"""Data sets in the .npz layout that benchmarks/README.md describes."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse


class Split(NamedTuple):
    X: Any
    y: np.ndarray


def load(folder: Path, name: str, part: str = "train") -> Split:
    """In float32. ``aloi_quarter`` is the first 18 training rows of each class of ``aloi``."""
    with np.load(folder / f"{name.removesuffix('_quarter')}.npz") as file:
        key = f"X_{part}"
        if f"y_{part}" in file:
            y = file[f"y_{part}"].astype(np.int32)
        else:  # Several labels a row.
            codes, starts, shape = (file[f"Y_{part}_{k}"] for k in ("indices", "indptr", "shape"))
            y = sparse.csr_matrix((np.ones(len(codes), bool), codes, starts), tuple(shape))
        if key in file:
            X = file[key]
            X = np.ascontiguousarray(X, np.float32) / np.float32(255 if X.dtype == np.uint8 else 1)
        else:
            indices = (file[f"{key}_{piece}"].astype(np.int32) for piece in ("indices", "indptr"))
            X = sparse.csr_matrix(
                (file[f"{key}_data"].astype(np.float32), *indices), tuple(file[f"{key}_shape"])
            )
    if name.endswith("_quarter") and part == "train":
        rows = np.sort(np.concatenate([np.flatnonzero(y == k)[:18] for k in np.unique(y)]))
        X, y = X[rows], y[rows]
    return Split(X, y)
