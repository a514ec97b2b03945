"""An ONNX graph, run so that it can reach nothing but its inputs.

ONNX Runtime would read any file that a tensor names as its external data, and some of its own
operators load files or programs. So a graph is checked each time before it is started.
"""

import os
from collections.abc import Iterator
from typing import Any

from manyclass._core.extras import require

# Beside the standard's operators: the fused ones that ONNX Runtime's optimiser writes.
_FUSED = frozenset(
    "Attention BiasGelu DequantizeLinear DynamicQuantizeMatMul EmbedLayerNormalization FastGelu "  # noqa: SIM905
    "FusedMatMul GatherBlockQuantized Gelu GroupQueryAttention MatMulIntegerToFloat MatMulNBits "
    "MultiHeadAttention QAttention QuantizeLinear QuickGelu RotaryEmbedding "
    "SkipLayerNormalization SkipSimplifiedLayerNormalization".split()
)
_STANDARD, _FUSED_DOMAIN = ("", "ai.onnx"), "com.microsoft"
_FATAL_ONLY = 4  # Errors come as exceptions, and need not be printed too.


def library(module: str) -> Any:
    """ONNX Runtime and the hub's client report to their makers, unless told before the import."""
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    return require(module, "encoder", "A sentence encoder")


def parts_of_kind(message: Any, kind: str) -> Iterator[Any]:
    """Every ``TensorProto``, say: in attributes, branches, functions and wherever else."""
    if message.DESCRIPTOR.name == kind:
        yield message
    for field in message.DESCRIPTOR.fields:  # ListFields would copy the weights.
        if field.message_type is None:
            continue
        value = getattr(message, field.name)
        is_single = hasattr(value, "DESCRIPTOR")
        for part in [value] * message.HasField(field.name) if is_single else value:
            yield from parts_of_kind(part, kind)


def is_external(tensor: Any) -> bool:
    return bool(tensor.data_location or tensor.external_data)


def started(graph: bytes, n_threads: int) -> Any:
    """An ``InferenceSession``. With no number of threads, it takes one for each core."""
    runtime = library("onnxruntime")
    runtime.disable_telemetry_events()  # The user's own code may have imported it first.
    _require_closed(library("onnx").load_model_from_string(graph))
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = n_threads, _FATAL_ONLY
    options.add_session_config_entry("session.load_model_format", "ONNX")  # As it was checked.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return runtime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], enable_fallback=0, read_config_from_model=0
    )


def _require_closed(model: Any) -> None:
    if any(map(is_external, parts_of_kind(model, "TensorProto"))):
        raise ValueError("its graph would read another file")
    for node in parts_of_kind(model, "NodeProto"):
        is_fused = node.domain == _FUSED_DOMAIN and node.op_type in _FUSED
        if not (is_fused or node.domain in _STANDARD):
            raise ValueError(f"its operator {node.domain}.{node.op_type} is not a standard one")
