"""Losses, by the name that ``loss=`` takes. A new loss is one file and one line here."""

from collections.abc import Callable

from manyclass._losses.base import Loss
from manyclass._losses.logistic import Logistic

LOSSES: dict[str, Callable[[], Loss]] = {"logistic": Logistic}
