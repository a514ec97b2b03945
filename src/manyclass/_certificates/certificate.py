"""The record of a certified error bound."""

from dataclasses import dataclass
from decimal import Decimal

from manyclass._core.wording import percent_at_most


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """With confidence ``1 - delta``, the model's top-k error on new rows is at most ``upper``.

    ``str(certificate)`` is that sentence, with the bound rounded up.

    Attributes
    ----------
    upper : float
        The bound, from 0 to 1.
    delta : float
        The chance, over the draw of the data, that the bound is wrong.
    top_k : int
        A row is an error unless its label is among the model's ``top_k`` best.
    method : str
        ``"holdout"``: the exact binomial bound on rows that the model has not seen.
    rows, errors : int
        How many rows were held out, and how many of them were errors.
    unseen_rows : int
        How many of those errors have a label that the model never saw.
    assumptions : tuple of str
        What must hold for the sentence to be true.
    """

    upper: float
    delta: float
    top_k: int
    method: str
    rows: int
    errors: int
    unseen_rows: int
    assumptions: tuple[str, ...]

    def __str__(self) -> str:
        what = "error" if self.top_k == 1 else f"top-{self.top_k} error"
        confidence = (100 * (1 - Decimal(repr(self.delta)))).normalize()
        return f"{what} is at most {percent_at_most(self.upper)}, with {confidence:f}% confidence"
