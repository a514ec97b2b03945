"""Fitting a linear head, through a column map if ``max_features`` calls for one."""

import logging
from dataclasses import replace
from functools import partial

from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._data.base import Data
from manyclass._norms.entrywise import COEFFICIENTS
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.head import Head
from manyclass._runtime.weights import Weights
from manyclass._selection.base import FitContext
from manyclass._training.column_map import column_map, mapped_rows, mapped_shard
from manyclass._training.options import FitOptions
from manyclass._training.solving import solve

_log = logging.getLogger("manyclass.fit")


def fit_linear(
    data: Data, classes: Array, options: FitOptions, context: FitContext, start: Head | None
) -> Fitted:
    if options.max_features is None or data.layout.n_features - 1 <= options.max_features:
        return solve(data, classes, options, context, start)
    if not isinstance(options.norm, str) or options.norm == COEFFICIENTS:
        norm = f"norm={COEFFICIENTS!r}" if isinstance(options.norm, str) else "A norm of your own"
        raise InputError(
            f"{norm} acts on a weight for every feature, and max_features leaves "
            "fewer. Leave out max_features, or use norm='block' or norm='schatten'."
        )
    columns = column_map(data, int(options.max_features))
    _log.info("%d features get %d rows of weights", *columns.shape)
    if start:
        first, *others = start.weights.factors
        start = replace(start, weights=Weights((columns.T @ first, *others)))
    if given := context.validation.given:
        given = given._replace(matrix=mapped_rows(given.matrix, columns))
        context = replace(context, validation=replace(context.validation, given=given))
    head, info = solve(
        data.viewed(partial(mapped_shard, columns)), classes, options, context, start
    )
    weights = Weights((columns, *head.weights.factors), has_column_map=True)
    return Fitted(replace(head, weights=weights), info)
