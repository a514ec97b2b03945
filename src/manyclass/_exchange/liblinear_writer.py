"""LIBLINEAR's model file: a header, then a line of weights for each feature and for the bias."""

import json
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._exchange.folding import Inputs, folded_weights
from manyclass._runtime.parts import Parts

NAMES_MARK = "# manyclass "  # Begins a last line, past the point where LIBLINEAR stops reading.
_LARGEST_INT = 2**31 - 1
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})(\.0*)?", re.ASCII)
_BLOCK_CELLS = 2**16


def write_liblinear(parts: Parts, inputs: Inputs, stream: BinaryIO, *, number_labels: bool) -> None:
    head = parts.head
    weights, intercept = folded_weights(head, inputs, "A LIBLINEAR file")
    classes = head.classes
    labels = list(range(len(classes))) if number_labels else _whole_labels(classes)
    # Its logistic solvers would turn the scores of many classes into other probabilities than
    # ours. Under this name it compares the scores in the same way, and offers no probabilities.
    solver = "MCSVM_CS"
    if len(classes) == 2:
        # A positive score means the first label, so a tie goes to the second: our earlier class.
        labels.reverse()
        solver = "L2R_LR" if head.temperature else "L2R_L2LOSS_SVC"
        weights = np.diff(weights) / (head.temperature or 1)
        intercept = np.diff(intercept) / (head.temperature or 1)
    if (n_weights := (len(weights) + 1) * weights.shape[1]) > _LARGEST_INT:
        raise InputError(
            f"The model has {n_weights:,} weights, and LIBLINEAR counts them in 32 bits. "
            "Train on fewer features."
        )
    has_bias = bool(intercept.any())
    header = (
        f"solver_type {solver}\nnr_class {len(labels)}\nlabel {' '.join(map(str, labels))}\n"
        f"nr_feature {len(weights)}\nbias {1 if has_bias else -1}\nw\n"
    )
    stream.write(header.encode())
    stream.writelines(_lines(weights))
    if has_bias:
        stream.writelines(_lines(intercept[None]))
    if number_labels:
        names = {"labels": list(map(str, classes.tolist())), "columns": inputs.names}
        stream.write(f"{NAMES_MARK}{json.dumps(names)}\n".encode())


def _whole_labels(classes: Array) -> list[int]:
    """The labels as the 32-bit integers that LIBLINEAR would read from a data file."""
    remedy = (
        "Export with --number-labels (number_labels=True in Python) to write 0, 1, 2, ... "
        "in their place, or export to ONNX, which keeps them."
    )
    written: dict[int, object] = {}
    unfit = []
    for label in classes.tolist():
        match = _WHOLE_NUMBER.fullmatch(str(label))
        if not match or not -_LARGEST_INT - 1 <= (number := int(match[1])) <= _LARGEST_INT:
            unfit.append(label)
        elif number in written:
            raise InputError(
                f"LIBLINEAR would merge the classes {quoted(written[number])} and "
                f"{quoted(label)}, since its labels are integers. {remedy}"
            )
        else:
            written[number] = label
    if unfit:
        raise InputError(
            f"LIBLINEAR's labels are 32-bit integers, so it cannot hold {listed(unfit, 3)}. "
            + remedy
        )
    return list(written)


def _lines(weights: Floats) -> Iterator[bytes]:
    """Each number in the fewest digits that read back exactly."""
    size = max(1, _BLOCK_CELLS // weights.shape[1])
    for start in range(0, len(weights), size):
        rows = weights[start : start + size].tolist()
        yield "".join(" ".join(map(repr, row)) + "\n" for row in rows).encode()
