"""One float64 pass over the rows: the summed loss, or the minorant of some duals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.base import Data, Shard, total
from manyclass._losses.base import Loss
from manyclass._numerics.simd import padded_zeros
from manyclass._numerics.threads import even_spans, map_parts


class Stored(NamedTuple):
    """Duals that stay with their shards. ``open`` gives something to index as rows x classes."""

    store: Any
    open: Callable[[Shard], Any]
    blocks: Sequence[Integers] | None = None  # Of a single shard's rows, if not in their order.


@dataclass
class Sums:
    total: float = 0.0
    shrink_gain: float = 0.0
    leverage: float = 0.0
    gradient: Floats | None = None

    def absorb(self, other: "Sums") -> "Sums":
        self.total += other.total
        self.shrink_gain += other.shrink_gain
        self.leverage += other.leverage
        if self.gradient is not None and other.gradient is not None:
            # What came from another process may be read-only.
            room = self.gradient if self.gradient.flags.writeable else None
            self.gradient = np.add(self.gradient, other.gradient, out=room)
        return self


def sum_over(
    data: Data,
    loss: Loss,
    weights: Floats | None,
    duals: Floats | Stored | None,
    with_gradient: bool,
    watch: Callable[[Any, Floats], None] | None = None,
    slack: float = 0.0,
) -> Sums:
    """Sum the losses at ``weights`` (filling ``duals``), or else the offsets of ``duals``.

    An array of duals will do only for data that is one shard. ``watch`` is shown each span of rows
    with its duals, once those are feasible. A hinge counts towards the leverage if it is within
    ``slack`` times the row's length of its kink, since rounding may have hidden its loss.
    """
    store, opener, blocks = (
        duals if isinstance(duals, Stored) else Stored(None, partial(_whole, duals))
    )
    task = partial(_sum_shard, loss, weights, opener, blocks, with_gradient, watch, slack)
    sums = total(data, task, store, Sums.absorb)
    if sums.gradient is not None:
        sums.gradient = np.require(sums.gradient, requirements="W")[:, : data.n_classes]
        if loss.sums_to_zero:
            sums.gradient -= sums.gradient.mean(axis=1, keepdims=True)
    return sums


def _whole(duals: Any, _shard: Shard) -> Any:
    return duals


def _sum_shard(
    loss: Loss,
    weights: Floats | None,
    opener: Callable[[Shard], Any],
    blocks: Sequence[Integers] | None,
    with_gradient: bool,
    watch: Callable[[Any, Floats], None] | None,
    slack: float,
    shard: Shard,
) -> Sums:
    data, duals = shard.data, opener(shard)
    n_features, n_classes = data.weights_shape
    lengths = np.sqrt(data.rows.squared_norms)
    leverages = data.row_weights * lengths
    weights = None if weights is None else data.rows.laid_out(weights)

    spans: Sequence[Any] = blocks or data.blocks(0, data.rows.n_rows)
    n_parts = min(data.n_parts if with_gradient else data.n_readers, len(spans))

    def gather(part: Sequence[Any]) -> Sums:
        sums = Sums(gradient=padded_zeros(n_features, n_classes, float) if with_gradient else None)
        buffer = padded_zeros(data.block_rows, n_classes, np.float64)
        for span in part:
            labels, row_weights = data.labels[span], data.row_weights[span]
            block = slopes = buffer[: len(labels)]
            if weights is not None:
                data.rows.scores(span, weights, block)
                if slack:  # Every kink is at a margin of 1, so smaller scores fall short of it.
                    slopes = block * np.maximum(1 - slack * lengths[span, None], 0)
                    loss.values(slopes, labels, n_classes)
                sums.total += float(row_weights @ loss.values(block, labels, n_classes))
                if duals is not None:
                    duals[span, :n_classes] = block[:, :n_classes]
            else:
                block[:, :n_classes] = duals[span, :n_classes]
                sums.total += float(row_weights @ loss.offsets(block, labels, n_classes))
            if watch:
                watch(span, block)
            sums.shrink_gain += float(row_weights @ loss.shrink_gains(block, labels))
            sums.leverage += float(leverages[span] @ loss.masses(slopes, labels))
            if sums.gradient is not None:
                rows, at = (
                    (data.rows.subset(span), slice(0, len(span))) if blocks else (data.rows, span)
                )
                rows.add_transpose(at, row_weights, block, sums.gradient, data.n_threads // n_parts)
        return sums

    return reduce(
        Sums.absorb, map_parts(gather, [spans[at] for at in even_spans(len(spans), n_parts)])
    )
