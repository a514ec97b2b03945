"""What a model file holds of a model's updates."""

from typing import Any

import msgspec
import numpy as np

from manyclass._core.arrays import Array
from manyclass._core.ranges import Positive
from manyclass._features.base import are_floats, require_sound
from manyclass._runtime.fit_info import Scales, Updates


class _Record(msgspec.Struct):
    added: tuple[Array, ...]
    class_rows: Array
    C: Positive
    scales: tuple[Array, Array, Array] | None


def checked_updates(content: Any, n_features: int, n_classes: int) -> Updates:
    record, what = msgspec.convert(content, _Record), "the updates"
    require_sound(are_floats(record.class_rows, n_classes, positive=True), what)
    for places in record.added:
        require_sound(places.ndim == 1 and places.dtype.kind == "i", what)
        require_sound(np.all((places >= 0) & (places < n_features)), what)
    for scales, length in zip(
        record.scales or (), (n_features, n_classes, n_classes), strict=False
    ):
        require_sound(are_floats(scales, length), what)
    kept = Scales(*record.scales) if record.scales else None
    return Updates(record.added, record.class_rows, record.C, kept)
