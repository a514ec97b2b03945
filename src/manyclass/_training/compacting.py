"""A linear head with fewer weights, or coarser ones.

Quantised weights are whole numbers times a power of two for each row. Floats hold those exactly, so
the model computes in floats, and a file can keep the whole numbers without changing any score.
"""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Matrix
from manyclass._core.errors import InputError
from manyclass._runtime.fit_info import COMPRESSED, Compression, FitInfo, Fitted
from manyclass._runtime.weights import Weights
from manyclass._store.matrices import row_exponents
from manyclass._training.options import unstated_parameters

BITS = (8, 16)
_SPARSE_SHARE = 1 / 8  # With more weights than this, dense products are the faster ones.


def checked_compression(keep: Any, bits: Any) -> Compression:
    """With neither, the weights are all kept, in 8 bits."""
    is_share = isinstance(keep, Real) and not isinstance(keep, bool) and 0 < float(keep) <= 1
    if not (keep is None or is_share):
        raise InputError(
            f"keep is the share of the weights to keep, above 0 and at most 1, not {keep!r}. "
            "For a tenth, give 0.1."
        )
    if not (bits is None or (isinstance(bits, Integral) and int(bits) in BITS)):
        raise InputError(f"bits must be 8 or 16, or left out, not {bits!r}.")
    if bits is None and keep == 1:
        raise InputError("Keeping every weight as it is changes nothing. Lower keep, or give bits.")
    if keep is None:
        return Compression(1.0, int(bits or BITS[0]))
    return Compression(float(keep), None if bits is None else int(bits))


def compressed(original: Fitted, compression: Compression) -> Fitted:
    """The new weights solve no known problem, so they have no parameters, objective or gap."""
    head, info = original
    parameters = unstated_parameters()
    if head.weights.is_indexed:
        weights = Weights(
            (_compressed_sparse(head.weights.sparse(), compression),), is_indexed=True
        )
    else:
        factors = list(head.weights.without_column_map.factors)
        if len(factors) == 1 and compression.keep < 1 and not head.is_multi_label:
            factors = [_centred(factors[0])]
        held = _compressed_factors(factors, compression)
        if (columns := head.weights.column_map) is not None:
            held.insert(0, columns.copy())
            # A reference model needs the same limit.
            parameters["max_features"] = info.parameters["max_features"]
        weights = Weights(tuple(held), head.weights.has_column_map)
    return Fitted(
        replace(
            head, weights=weights, intercept=head.intercept.copy(), classes=head.classes.copy()
        ),
        FitInfo(
            parameters=parameters,
            solver=f"{info.solver}, then compressed" if info.objective is None else COMPRESSED,
            fingerprints=info.fingerprints,
            compression=compression,
            targets=info.targets,
            updates=info.updates and info.updates._replace(scales=None),
        ),
    )


def _compressed_factors(factors: list[Floats], compression: Compression) -> list[Matrix]:
    if compression.keep < 1:
        factors = _pruned(factors, compression.keep)
    if bits := compression.bits:
        factors = [_quantised(each, np.abs(each).max(axis=1)[:, None], bits) for each in factors]
    return [
        sparse.csr_matrix(each) if np.count_nonzero(each) <= _SPARSE_SHARE * each.size else each
        for each in factors
    ]


def _compressed_sparse(weights: Matrix, compression: Compression) -> Matrix:
    """``keep`` is a share of the weights that are not zero."""
    weights = weights.copy()
    if compression.keep < 1 and weights.nnz:
        weights.data = _largest(weights.data, np.abs(weights.data), compression.keep)
    if compression.bits:
        tops = abs(weights).max(axis=1).toarray().repeat(np.diff(weights.indptr))
        weights.data = _quantised(weights.data, tops, compression.bits)
    weights.eliminate_zeros()
    return weights


def _quantised(weights: Floats, row_tops: Floats, bits: int) -> Floats:
    """Each row has its own scale, so the units of the features do not matter."""
    exponents = row_exponents(row_tops, bits)
    codes, largest = np.rint(np.ldexp(weights, -exponents)), 2 ** (bits - 1) - 1
    codes.clip(-largest, largest, out=codes)
    codes += 0.0  # Whole numbers have no minus zero.
    return np.ldexp(codes, exponents, out=codes)


def _pruned(factors: list[Floats], keep: float) -> list[Floats]:
    """Of two factors, the larger is pruned: an entry counts by its effect on their product."""
    if len(factors) == 1:
        return [_largest(factors[0], np.abs(factors[0]), keep)]
    left, right = factors  # Adding zero copies one, and clears it of minus zeros, as a file would.
    if left.size >= right.size:
        return [_largest(left, np.abs(left) * np.linalg.norm(right, axis=1), keep), right + 0.0]
    sizes = np.abs(right) * np.linalg.norm(left, axis=0)[:, None]
    return [left + 0.0, _largest(right, sizes, keep)]


def _centred(weights: Floats) -> Floats:
    """Less each row's median. That changes no ranking or probability, and leaves less to cut."""
    middle = (weights.shape[1] - 1) // 2
    return weights - np.partition(weights, middle, axis=1)[:, [middle]]


def _largest(weights: Floats, sizes: Floats, keep: float) -> Floats:
    """Zeros but for the share ``keep``, and at least one. Of equal sizes, the earlier stay."""
    count, flat = max(1, math.floor(keep * sizes.size + 1e-6)), sizes.reshape(-1)
    least = np.partition(flat, -count)[-count]
    is_kept = flat > least
    if least:
        is_kept[np.flatnonzero(flat == least)[: count - np.count_nonzero(is_kept)]] = True
    return np.where(is_kept.reshape(weights.shape), weights, 0)
