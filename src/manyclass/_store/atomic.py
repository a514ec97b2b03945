"""Writing a file so that a failure leaves the older one whole."""

from manyclass._core.atomic import check_output, replacing

__all__ = ["check_output", "replacing"]
