"""A model as a function of one matrix of raw numbers, which is all that other tools take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.errors import InputError
from manyclass._core.memory import fits_in_memory, format_bytes
from manyclass._core.wording import counted, listed
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.numbers import NumberColumn
from manyclass._features.outliers import sentinels_of
from manyclass._features.table import TableEncoder
from manyclass._features.vectors import VectorColumn
from manyclass._readers.notation import DATE
from manyclass._runtime.head import Head
from manyclass._runtime.parts import Parts
from manyclass._runtime.weights import Weights

_MOST_PADDING = 2**28  # Weights of zero, for the indices that a LIBSVM file left out.


@dataclass(frozen=True)
class Inputs:
    """The features are ``(X[:, columns] - means) / scales``, for an X of ``width`` columns."""

    width: int
    columns: Integers
    means: Floats
    scales: Floats
    names: list[str] | None = None
    left_out: Sequence[str] = ()  # Columns of the training table that X must not have.
    fills: Floats | None = None  # What stands for a missing value; None if none may be missing.
    index_base: int | None = None  # The LIBSVM index of X's first column.
    sentinels: Floats | None = None  # Rows of a value for each column that is a gap there, or NaN.

    def named(self, is_chosen: Array) -> str:
        """Some of the features, for a message."""
        places = self.columns[is_chosen].tolist()
        if self.names is not None:
            return listed([self.names[place] for place in places], 3)
        return listed([f"feature {place + (self.index_base or 0)}" for place in places], 3)


def numeric_inputs(parts: Parts, holder: str) -> Inputs:
    """``holder`` names the format, as the subject of a refusal."""
    encoder = parts.encoder
    if (affine := encoder.affine()) is None:
        raise InputError(
            f"{holder} takes only numbers, and this model reads {encoder.describe()}. "
            "Deploy the model file itself, or train without its text and category columns "
            "(--ignore, or ignore= in Python)."
        )
    means, scales = -affine.offsets / affine.multipliers, 1 / affine.multipliers
    if isinstance(encoder, IndexedEncoder):
        columns = encoder.indices.astype(np.int64) - encoder.index_base
        index_base = None if encoder.is_from_array else encoder.index_base
        width = max(encoder.width, int(columns[-1]) + 1)
        return Inputs(width, columns, means, scales, index_base=index_base)
    names, left_out = [name for name in affine.inputs if isinstance(name, str)], []
    if isinstance(encoder, TableEncoder):
        used = {column.name for column in encoder.columns}
        left_out = [name for name in encoder.layout.names if name not in used]
        if len(used) == 1 and isinstance(encoder.columns[0], VectorColumn):
            names = []  # One array, or one column of embeddings.
    fills = None if np.isnan(affine.fills).all() else affine.fills
    inputs = Inputs(
        len(means), np.arange(len(means)), means, scales, names or None, left_out, fills
    )
    if not (isinstance(encoder, TableEncoder) and (values := sentinels_of(encoder))):
        return inputs
    widths = [column.n_features for column in encoder.columns]
    marks = [[v if v in column.sentinels else np.nan for column in encoder.columns] for v in values]
    return replace(inputs, sentinels=np.repeat(marks, widths, axis=1))


def unit_cautions(parts: Parts, *, fills_gaps: bool = False) -> list[str]:
    """How to give the columns whose cells the model does not take at face value."""
    columns = parts.encoder.columns if isinstance(parts.encoder, TableEncoder) else []
    units = {column.name: column.unit for column in columns if isinstance(column, NumberColumn)}
    rules = {
        DATE: "days since 1899-12-30, as a spreadsheet counts them",
        "time": "days, as a spreadsheet counts them: 06:00 is 0.25",
        "%": "fractions: 5% is 0.05",
    }
    missing = parts.encoder.style.missing if isinstance(parts.encoder, TableEncoder) else ()
    gaps = [f"Outside manyclass, give {listed(missing)} as NaN."] * bool(missing)
    if not fills_gaps and (sentinels := sentinels_of(parts.encoder)):
        gaps.append(
            f"The model takes {', '.join(f'{value:g}' for value in sentinels)} for a gap, which "
            "this export cannot. Give the column's mean in its place, or export to ONNX."
        )
    return gaps + [
        f"Outside manyclass, give {listed(names)} as {rule}."
        for kind, rule in rules.items()
        if (names := [name for name, unit in units.items() if unit.split(",")[0] == kind])
    ]


def probability_cautions(head: Head) -> list[str]:
    """For an export whose probabilities can only be a softmax."""
    message = (
        "The export has the model's scores and labels, but its probabilities are a plain softmax, "
        "where the model's are calibrated more finely. Expect them to differ, or export to ONNX."
    )
    return [message] if head.calibration or head.spline else []


def folded_weights(head: Head, inputs: Inputs, holder: str) -> tuple[Floats, Floats]:
    """Float64 weights for each raw column and class, and the intercept that goes with them."""
    if head.is_multi_label:
        raise InputError(
            f"{holder} gives a row one label, and this model gives several. Export it to ONNX."
        )
    if (linear := head.linear_weights) is None:
        raise InputError(
            f"{holder} holds one weight a feature and class, and this model has a kernel. "
            "Export it to ONNX, or train without a kernel."
        )
    n_classes, n_unused = len(head.classes), inputs.width - len(inputs.columns)
    if n_unused * n_classes > _MOST_PADDING:
        raise InputError(
            f"{holder} needs weights for every index up to the largest, and the training rows "
            f"left {counted(n_unused, 'index', 'indices')} unused. Number the features without "
            "such gaps, and train again."
        )
    if not fits_in_memory(n_bytes := 24 * inputs.width * n_classes):
        raise MemoryError(f"Folding the weights needs {format_bytes(n_bytes)}, which is not free.")
    product = Weights(tuple(factor.astype(np.float64) for factor in linear.factors)).dense()
    with np.errstate(over="ignore", invalid="ignore"):
        intercept = head.intercept - (inputs.means / inputs.scales) @ product
        product /= inputs.scales[:, None]
    if (is_unfit := np.asarray(~np.isfinite(product).all(axis=1))).any():
        raise InputError(
            f"The values of {inputs.named(is_unfit)} are so small that their weights overflow. "
            "Change the units, and train again."
        )
    if not n_unused:
        return product, intercept
    weights = np.zeros((inputs.width, n_classes))
    weights[inputs.columns] = product
    return weights, intercept
