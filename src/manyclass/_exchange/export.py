"""Writing a model in another tool's format, and telling the user how to feed it."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from manyclass._core.atomic import check_output, replacing
from manyclass._core.errors import InputError
from manyclass._exchange.folding import (
    Inputs,
    numeric_inputs,
    probability_cautions,
    unit_cautions,
)
from manyclass._exchange.liblinear_writer import write_liblinear
from manyclass._exchange.onnx_writer import write_onnx
from manyclass._runtime.head import Head
from manyclass._runtime.parts import Parts

_HOLDERS = {"liblinear": "A LIBLINEAR file", "onnx": "An ONNX graph on one float32 matrix"}
_COARSE = 1e-3  # A rounding error worth a warning, as a share of the column's spread.


def export(parts: Parts, output: Path, form: str | None, *, number_labels: bool) -> dict[str, Any]:
    """Returns the facts that ``export --json`` prints."""
    if form is None and (form := output.suffix[1:].lower()) not in _HOLDERS:
        raise InputError(
            f"The name {output} does not tell the format. End it in .onnx or .liblinear, or give "
            "--format (format= in Python)."
        )
    if form not in _HOLDERS:
        raise InputError(f"The format must be 'liblinear' or 'onnx', not {form!r}.")
    if number_labels and form == "onnx":
        raise InputError("ONNX keeps the labels as they are. Only LIBLINEAR needs them numbered.")
    check_output(output)
    inputs = numeric_inputs(parts, _HOLDERS[form])
    with replacing(output) as stream:
        if form == "onnx":
            write_onnx(parts, inputs, stream)
        else:
            write_liblinear(parts, inputs, stream, number_labels=number_labels)
    head = parts.head
    keeps_probabilities = form == "onnx" or len(head.classes) == 2
    for caution in (
        *probability_cautions(head) * (keeps_probabilities and form != "onnx"),
        *unit_cautions(parts, fills_gaps=form == "onnx"),
        *_cautions(parts.head, inputs, form),
    ):
        warnings.warn(caution, stacklevel=3)
    return {
        "output": str(output),
        "format": form,
        "n_columns": inputs.width,
        "columns": inputs.names,
        "left_out": list(inputs.left_out),
        "index_base": inputs.index_base,
        "fills_missing_values": inputs.fills is not None,
        "has_probabilities": bool(head.temperature) and keeps_probabilities,
        **({"has_indicator": True} if head.is_multi_label else {}),
        "has_numbered_labels": number_labels,
        "has_certificate": bool(parts.certificates),
        "classes": list(map(str, head.classes.tolist())),
    }


def _cautions(head: Head, inputs: Inputs, form: str) -> list[str]:
    """Ways in which the export can silently answer otherwise than the model."""
    found = []
    if form == "liblinear" and inputs.index_base == 0:
        found.append(
            "The training file numbers its features from 0, and LIBLINEAR numbers them from 1. "
            "Add 1 to every index in the files that you give to LIBLINEAR."
        )
    precision, bits = ("float32", 24) if form == "onnx" else ("float64", 53)
    rounding = np.abs(inputs.means) / 2.0**bits
    is_coarse = rounding > _COARSE * inputs.scales
    if is_coarse.any() and (linear := head.linear_weights):
        is_coarse &= linear.used_features()  # A constant column has no spread, and no weight.
    if is_coarse.any():
        found.append(
            f"The values of {inputs.named(is_coarse)} are so large beside their spread that "
            f"rounding to {precision} blurs them, and the export's labels may differ from the "
            "model's. Subtract a constant from such a column, and train again."
        )
    return found
