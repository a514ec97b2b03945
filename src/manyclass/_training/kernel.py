"""Fitting a head in a kernel's feature space: exactly, or on as many landmarks as memory holds."""

import logging
import math
from dataclasses import replace

import numpy as np

from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.memory import available_bytes, fits_in_memory, format_bytes, parse_bytes
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._features.kernel_features import (
    KernelFeatures,
    exact_features,
    nystroem_features,
    value_features,
)
from manyclass._features.kernels import Kernel
from manyclass._norms.entrywise import COEFFICIENTS
from manyclass._numerics.threads import blas_threads
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.head import Head, KernelMap
from manyclass._runtime.weights import Weights
from manyclass._selection.bandwidth import choose_gamma, plain_gamma
from manyclass._selection.base import FitContext
from manyclass._training.options import FitOptions
from manyclass._training.solving import pose, solve

_log = logging.getLogger("manyclass.fit")


def fit_kernel(
    data: Data, classes: Array, options: FitOptions, context: FitContext, start: Head | None
) -> Fitted:
    data = in_memory(data)
    matrix = data.rows.matrix
    if options.kernel == "precomputed" and matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"A precomputed kernel must be a square matrix, not {matrix.shape}.")
    pose(data, options)  # A mistake in the options should not wait for the factorisation.
    n_landmarks = affordable_landmarks(data, options)
    with blas_threads(data.n_threads):
        kernel = _chosen_kernel(data, options, n_landmarks, context)
        mapped = _features(data, kernel, n_landmarks, options, context.rng)
    is_alike = start and start.kernel_map and start.kernel_map.kernel.function == kernel.function
    return fit_mapped(data, classes, kernel, mapped, options, context, start if is_alike else None)


def in_memory(data: Data) -> Dataset:
    if not isinstance(data, Dataset):
        raise InputError("A kernel needs all rows in memory. Fit a sample, or no kernel.")
    return data


def fit_mapped(
    data: Dataset,
    classes: Array,
    kernel: Kernel,
    mapped: KernelFeatures,
    options: FitOptions,
    context: FitContext,
    start: Head | None,
) -> Fitted:
    """``start`` has the same kernel, or is linear in these very features."""
    matrix = data.rows.matrix
    with blas_threads(data.n_threads):
        validation = context.validation.for_rows(mapped.order)
        if given := validation.given:
            given = given._replace(matrix=mapped.features_of(kernel, matrix, given.matrix))
    context = replace(context, validation=replace(validation, given=given), has_units=False)
    warm = start
    if start and start.kernel_map and mapped.triangle is None:
        warm = None  # Coefficients that only reproduce its scores would be far from sparse.
    elif start and start.kernel_map:
        scores = np.vstack(list(start.score_blocks(matrix[mapped.landmark_rows])))
        weights = Weights((mapped.weights_for(scores - start.intercept),))
        warm = Head(weights, start.intercept, classes)
    features = replace(
        data,
        rows=Rows(mapped.features, intercept=options.fit_intercept),
        labels=data.labels[mapped.order],
        row_weights=data.row_weights[mapped.order],
    )
    head, info = solve(features, classes, options, context, warm)
    first, *others = head.weights.factors
    first, rows = mapped.coefficients(first), mapped.landmark_rows
    if mapped.triangle is None and (is_used := first.any(axis=1)).any():
        first, rows = first[is_used], rows[is_used]
    weights = Weights((np.ascontiguousarray(first), *others))
    approximation = "exact" if mapped.is_exact else "nystroem"
    landmarks = kernel.landmarks(matrix, rows)
    kernel_map = KernelMap(kernel, landmarks, matrix.shape[1], approximation)
    return Fitted(replace(head, weights=weights, kernel_map=kernel_map), info)


def _chosen_kernel(
    data: Dataset, options: FitOptions, n_landmarks: int, context: FitContext
) -> Kernel:
    assert options.kernel is not None
    kernel = Kernel(options.kernel, None, int(options.degree), float(options.coef0))
    if options.kernel not in ("rbf", "poly"):
        return kernel
    if options.gamma is not None:
        gamma = float(options.gamma)
    elif options.kernel == "poly":
        gamma = 1 / (float(data.squared_column_norms[:-1].sum()) / data.total_weight or 1.0)
    elif options.is_tuning:
        gamma = choose_gamma(data, kernel, n_landmarks, context)
    else:
        gamma = plain_gamma(data)
    return replace(kernel, gamma=gamma)


def affordable_landmarks(data: Dataset, options: FitOptions, share: float = 1.0) -> int:
    assert options.memory is not None
    n, memory = data.rows.n_rows, share * parse_bytes(options.memory)
    # m landmarks take m columns of features, and 8 m^2 bytes of their own Gram matrix.
    column = _column_bytes(data, options)
    affordable = int((math.sqrt(column * column + 32 * memory) - column) / 16)
    size = options.n_components or (data.n_used if 8 * data.n_used**2 <= memory else affordable)
    if size < 1:
        raise InputError(
            f"memory={memory / share:g} is in bytes, and holds no feature of {n:,} rows."
        )
    return size


def _column_bytes(data: Dataset, options: FitOptions) -> int:
    return data.rows.n_rows * (8 if options.norm == COEFFICIENTS else 4)


def _features(
    data: Dataset, kernel: Kernel, size: int, options: FitOptions, rng: np.random.Generator
) -> KernelFeatures:
    n, used = data.rows.n_rows, np.flatnonzero(data.row_weights > 0)
    if size < len(used):
        _log.info("computing Nystroem features on %d of %d rows", size, n)
        return nystroem(data, kernel, np.sort(rng.permutation(used)[:size]), options)
    _require_memory(8 * len(used) ** 2)
    _log.info("factorising the exact Gram matrix of %d rows", len(used))
    if options.norm == COEFFICIENTS:
        return value_features(kernel, data.rows.matrix, used, is_exact=True)
    return exact_features(kernel, data.rows.matrix, used)


def nystroem(
    data: Dataset, kernel: Kernel, candidates: Integers, options: FitOptions
) -> KernelFeatures:
    _require_memory(_column_bytes(data, options) * len(candidates) + 8 * len(candidates) ** 2)
    if options.norm == COEFFICIENTS:
        return value_features(kernel, data.rows.matrix, candidates, is_exact=False)
    return nystroem_features(kernel, data.rows.matrix, candidates)


def _require_memory(needed: int) -> None:
    if not fits_in_memory(needed):
        raise MemoryError(
            f"The kernel's features need {format_bytes(needed)}, and "
            f"{format_bytes(available_bytes())} is available. Lower memory or n_components."
        )
