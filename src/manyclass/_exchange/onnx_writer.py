"""A model as an ONNX graph of standard operators, from one float32 matrix to the labels.

The graph computes in the model's own precision. It subtracts the means before it multiplies: in
float32, a mean folded into the intercept would cancel the digits that tell the rows apart.
"""

import json
from typing import Any, BinaryIO

import numpy as np

from manyclass._core.arrays import Array, Floats, Matrix, dense
from manyclass._core.errors import InputError
from manyclass._core.extras import require
from manyclass._core.memory import format_bytes
from manyclass._core.version import __version__
from manyclass._core.wording import listed
from manyclass._exchange.folding import Inputs
from manyclass._exchange.onnx_probabilities import probabilities
from manyclass._runtime.head import KernelMap
from manyclass._runtime.parts import Parts

_OPSET, _IR_VERSION = 13, 7  # Of 2020, so that old runtimes load the file too.
_LARGEST_FILE = 2**31 - 2**20  # Protocol buffers end at 2 GiB.
_FLOAT32 = np.finfo(np.float32)


class _Graph:
    def __init__(self) -> None:
        self.onnx = require("onnx", "onnx", "Export to ONNX")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._n_bytes = 0

    def apply(self, operator: str, *operands: str | Array, name: str = "", **options: Any) -> str:
        """Add a node, and return the name of its result. An array becomes a constant."""
        name = name or f"{operator.lower()}_{len(self.nodes)}"
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [name], name, **options))
        return name

    def top_k(self, operand: str, k: int) -> tuple[str, str]:
        """Each row's largest values, and their places."""
        values = self.apply("TopK", operand, np.array([k], np.int64))
        self.nodes[-1].output.append(places := f"{values}_places")
        return values, places

    def cast(self, operand: str, dtype: Any, name: str = "") -> str:
        return self.apply("Cast", operand, name=name, to=self._type(dtype))

    def port(self, name: str, dtype: Any, *shape: int) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._type(dtype), ["rows", *shape])

    def require_room(self, n_bytes: int) -> None:
        if self._n_bytes + n_bytes > _LARGEST_FILE:
            raise InputError(
                f"The model takes at least {format_bytes(self._n_bytes + n_bytes)}, and an ONNX "
                "file holds 2 GiB. Train with fewer features, or with a smaller n_components."
            )

    def _constant(self, values: Array) -> str:
        self.require_room(values.nbytes)
        self._n_bytes += values.nbytes
        name = f"constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(values, name))
        return name

    def _type(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def write_onnx(parts: Parts, inputs: Inputs, stream: BinaryIO) -> None:
    head, graph = parts.head, _Graph()
    _require_float32_range(inputs)
    factors = linear.factors if (linear := head.linear_weights) else None
    dtype = (
        np.result_type(*(factor.dtype for factor in factors)) if factors else np.dtype(np.float64)
    )
    values = _features(graph, inputs, dtype)
    if factors is None:
        assert head.kernel_map
        values, factors = _kernel_values(graph, values, head.kernel_map), head.weights.factors
    if head.weights.has_column_map:
        values, factors = _mapped(graph, values, factors[0], dtype), factors[1:]
    for factor in factors:
        graph.require_room(factor.shape[0] * factor.shape[1] * dtype.itemsize)
        values = graph.apply("MatMul", values, dense(factor).astype(dtype, copy=False))
    scores = graph.apply("Add", values, head.intercept.astype(dtype))

    labels, n_classes = _labels(head.classes), len(head.classes)
    graph.apply("Gather", labels, graph.apply("ArgMax", scores, axis=1, keepdims=0), name="label")
    outputs = [graph.port("label", labels.dtype)]
    if head.temperature:
        graph.apply("Identity", probabilities(graph, scores, head, dtype), name="probabilities")
        outputs.append(graph.port("probabilities", np.float32, n_classes))
    graph.cast(scores, np.float32, "scores")
    outputs.append(graph.port("scores", np.float32, n_classes))
    if head.is_multi_label:
        threshold = np.array(head.threshold, np.float32)
        graph.apply("GreaterOrEqual", "probabilities", threshold, name="indicator")
        outputs.append(graph.port("indicator", np.bool_, n_classes))

    helper, ports = graph.onnx.helper, [graph.port("X", np.float32, inputs.width)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "manyclass", ports, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="manyclass",
        producer_version=__version__,
    )
    described = {"classes": labels.tolist(), "columns": inputs.names}
    helper.set_model_props(model, {k: json.dumps(v) for k, v in described.items() if v is not None})
    stream.write(model.SerializeToString())


def _features(graph: _Graph, inputs: Inputs, dtype: Any) -> str:
    values = "X"
    if len(inputs.columns) < inputs.width:
        values = graph.apply("Gather", values, inputs.columns, axis=1)
    raw = values
    if dtype != np.float32:
        values = graph.cast(values, dtype)
    if inputs.means.any():
        # In two parts: float32 cannot hold a mean that is large beside the column's spread.
        means = inputs.means.astype(dtype)
        values = graph.apply("Sub", values, means)
        if (rest := (inputs.means - means).astype(dtype)).any():
            values = graph.apply("Sub", values, rest)
    if (inputs.scales != 1).any():
        values = graph.apply("Div", values, inputs.scales.astype(dtype))
    if inputs.fills is None:
        return values
    filled = ((inputs.fills - inputs.means) / inputs.scales).astype(dtype)
    is_gap = graph.apply("IsNaN", raw)
    for sentinels in () if inputs.sentinels is None else inputs.sentinels:
        is_equal = graph.apply("Equal", raw, sentinels.astype(np.float32))
        is_gap = graph.apply("Or", is_gap, is_equal)
    return graph.apply("Where", is_gap, filled, values)


def _mapped(graph: _Graph, features: str, columns: Matrix, dtype: Any) -> str:
    """``features @ columns``: each row of weights gathers its few features, and adds them up."""
    by_row = columns.T.tocsr()
    sizes = np.diff(by_row.indptr)
    is_filled = np.arange(sizes.max()) < sizes[:, None]
    places, signs = np.zeros(is_filled.shape, np.int32), np.zeros(is_filled.shape, dtype)
    places[is_filled], signs[is_filled] = by_row.indices, by_row.data
    terms = graph.apply("Mul", graph.apply("Gather", features, places, axis=1), signs)
    return graph.apply("ReduceSum", terms, np.array([2], np.int64), keepdims=0)


def _kernel_values(graph: _Graph, features: str, mapping: KernelMap) -> str:
    kernel, landmarks = mapping.kernel, mapping.landmarks
    if callable(kernel.function):
        raise InputError(
            "The model's kernel is a Python function, which an ONNX graph cannot hold. "
            "Fit with kernel='rbf' or 'poly', or with 'precomputed' on the function's values."
        )
    graph.require_room(8 * landmarks.shape[0] * landmarks.shape[1])
    points = dense(landmarks).astype(np.float64)
    gamma: Floats = np.array(kernel.gamma, np.float64)
    # Gamma is not multiplied in by a node of its own: runtimes fuse those, in float32.
    if kernel.function == "poly":
        products = graph.apply("MatMul", features, gamma * points.T)
        bases = graph.apply("Add", products, np.array(kernel.coef0, np.float64))
        return graph.apply("Pow", bases, np.array(kernel.degree, np.float64))
    squares = graph.apply("Mul", features, features)
    own = graph.apply("MatMul", squares, np.full((points.shape[1], 1), gamma))
    products = graph.apply("MatMul", features, 2 * gamma * points.T)
    others = gamma * np.einsum("ij,ij->i", points, points)
    return graph.apply("Exp", graph.apply("Sub", graph.apply("Sub", products, own), others))


def _labels(classes: Array) -> Array:
    """Numbers and truth values keep their kind. Anything else becomes its text."""
    values = classes.tolist()
    kinds = {type(value.item() if isinstance(value, np.generic) else value) for value in values}
    if classes.dtype.kind != "M":
        if kinds == {int} and all(-(2**63) <= value < 2**63 for value in values):
            return np.array(values, np.int64)
        if kinds in ({float}, {bool}):
            return np.array(values, kinds.pop())
    texts = [
        value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
        for value in classes
    ]
    if unfit := [text for text in texts if text.encode(errors="replace").decode() != text]:
        raise InputError(f"ONNX holds labels in UTF-8, which {listed(unfit)} is not. Rename it.")
    if len(set(texts)) < len(texts):
        raise InputError(
            "ONNX holds labels of one type, and as text two of this model's are the same. "
            "Give all labels one type, and fit again."
        )
    return np.array(texts, object)


def _require_float32_range(inputs: Inputs) -> None:
    is_unfit = (np.abs(inputs.means) + inputs.scales > float(_FLOAT32.max)) | (
        inputs.scales < float(_FLOAT32.tiny)
    )
    if is_unfit.any():
        raise InputError(
            f"The graph's input is float32, whose range cannot hold {inputs.named(is_unfit)}. "
            "Change the units and train again, or export to LIBLINEAR, which reads float64."
        )
