"""A head's way from scores to probabilities as ONNX nodes, step for step as the model takes it."""

from itertools import pairwise
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._prediction import calibration, spline
from manyclass._runtime.head import Head

_ROWS, _LAST = np.array([1], np.int64), np.array([2], np.int64)  # Axes.


def probabilities(graph: Any, scores: str, head: Head, dtype: Any) -> str:
    """In float32, from scores of ``dtype``."""
    logits = graph.apply("Div", scores, np.array(head.temperature, dtype))
    logits = graph.apply("Sub", logits, graph.apply("ReduceMax", logits, axes=[1]))
    nodes, logits = _Nodes(graph), graph.cast(logits, np.float32)
    if head.calibration:
        return nodes.calibrated(graph.cast(scores, np.float32), logits, head.calibration)
    return nodes("Softmax", nodes.bent(logits, head.spline) if head.spline else logits, axis=1)


class _Nodes:
    def __init__(self, graph: Any) -> None:
        self._graph = graph

    def __call__(self, operator: str, *operands: Any, **options: Any) -> str:
        """Numbers become float32 constants. Arrays of whole numbers stay, as places and axes."""
        kept = [
            each
            if isinstance(each, str) or getattr(each, "dtype", None) == np.int64
            else np.array(each, np.float32)
            for each in operands
        ]
        return self._graph.apply(operator, *kept, **options)

    def bent(self, logits: str, curve: spline.Spline, sizes: Floats | float = 1.0) -> str:
        """:meth:`Spline.logits`, of logits whose best is zero."""
        totals = self("ReduceSum", self("Mul", self("Exp", logits), sizes), _ROWS)
        rest = self("Clip", self("Sub", totals, 1.0), *np.exp(-spline.ODDS_KNOTS[[-1, 0]]))
        distances = self("Abs", self("Add", self("Log", rest), spline.ODDS_KNOTS))
        shares = self("Relu", self("Sub", 1.0, self("Div", distances, spline.ODDS_STEP)))
        terms, by_range = [], np.reshape(curve.slopes, spline.SHAPE).T
        for (low, high), slopes in zip(pairwise(spline.DEFICIT_KNOTS), by_range, strict=True):
            inside = self("Add", self("Clip", logits, -min(high, 1e30), -low), low)
            terms.append(self("Mul", inside, self("MatMul", shares, slopes[:, None])))
        return self("Sum", *terms)

    def calibrated(self, scores: str, logits: str, link: calibration.Calibration) -> str:
        """The exponential of :meth:`Calibration.log_probabilities`."""
        n_top, n_others = link.n_top, link.n_classes - link.n_top
        top, best = self._graph.top_k(scores, n_top)
        found = self._top_logits(self("Div", top, link.unit), link)
        if link.is_exclusive:
            sizes = np.append(np.ones(n_top), n_others)
            found = self("Sub", found, self._at(found, 0))
            found = self.bent(found, link.spline, sizes) if link.spline else found
            terms = self("Exp", found)
            shares = self("Div", terms, self("ReduceSum", self("Mul", terms, sizes), _ROWS))
        else:  # The design's constant, which a softmax has no use for, and a sigmoid's logarithm.
            found = self("Neg", self("Softplus", self("Sub", -link.parameters[-1], found)))
            shares = self("Exp", found)
        listed = self._at(shares, *range(n_top))
        if not n_others:
            return self("ScatterElements", scores, best, listed, axis=1)
        hidden = self("Sub", self("Mul", listed, 0.0), 1e37)
        others = self("Softmax", self("ScatterElements", logits, best, hidden, axis=1), axis=1)
        others = self("Sub", self("Mul", others, n_others), 1.0)
        step = self("Sub", self._at(found, n_top - 1), self._at(found, n_top))
        room = self("Sub", self("Exp", self("Clip", step, 0.0, 50.0)), 1.0)
        most = self("Max", self("ReduceMax", others, axes=[1]), room, 1e-30)
        spread = self("Mul", self("Div", room, most), calibration.MOST_SPREAD)
        others = self("Mul", self("Add", self("Mul", others, spread), 1.0), self._at(shares, n_top))
        return self("ScatterElements", others, best, listed, axis=1)

    def _top_logits(self, top: str, link: calibration.Calibration) -> str:
        """:func:`design` times the parameters."""
        of_score, of_root, of_ratio, of_rank, penalty, root_penalty, _ = map(float, link.parameters)
        is_rest = np.arange(link.n_top + 1) == link.n_top
        scores = self._at(top, *range(link.n_top), link.n_top - 1)
        is_lower = self("Less", self("Unsqueeze", top, _ROWS), self("Unsqueeze", scores, _LAST))
        n_lower = self("ReduceSum", self._graph.cast(is_lower, np.float32), _LAST, keepdims=0)
        ranks = self("Sub", link.n_top, n_lower)
        first = self("Add", self("Relu", self._at(top, 0)), calibration.LEAST_BEST)
        return self(
            "Sum",
            self("Mul", scores, self("Add", self("Div", of_ratio, first), of_score)),
            self("Mul", self("Sqrt", self("Relu", scores)), of_root - root_penalty * is_rest),
            self("Mul", self("Log", ranks), -of_rank),
            self("Mul", self("Relu", self("Sub", 2.0, ranks)), float(link.lead) * ~is_rest),
            -penalty * is_rest,
        )

    def _at(self, values: str, *columns: int) -> str:
        return self("Gather", values, np.array(columns, np.int64), axis=1)
