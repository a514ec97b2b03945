"""What the encoder of one column offers. ``registry.py`` lists them."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from manyclass._core.arrays import Matrix
from manyclass._core.wording import counted, listed
from manyclass._features.notations import Notation
from manyclass._readers.batch import Batch

_MOST_WEIGHTS = 2**26  # Features x classes: 270 MB of float32.
_FEATURES_RANGE = (20_000, 500_000)


class Fitting(NamedTuple):
    """What a column is fitted with, besides its cells."""

    batch: Batch
    n_classes: int
    n_alike: int = 1  # How many columns have its role.
    unit: str = ""
    notation: Notation | None = None
    sparse_weights: bool = False  # If so, a feature's cost does not grow with the classes.

    @property
    def most_features(self) -> int:
        return min(max(_MOST_WEIGHTS // self.n_classes, _FEATURES_RANGE[0]), _FEATURES_RANGE[1])


class Column(Protocol):
    """A frozen dataclass. Its fields are saved, each array as a tensor, and are checked against
    their annotations when they are loaded. Cells are an Arrow column or a list: see ``cells``."""

    role: ClassVar[str]  # The columns that it is fitted on.
    takes_text: ClassVar[bool] = False
    is_always_sparse: ClassVar[bool] = False

    name: str

    @property
    def sources(self) -> tuple[str, ...]:
        """The columns of the data that it reads. Several are read as one text."""
        return (self.name,)

    @property
    def n_features(self) -> int: ...

    @classmethod
    def fit(cls, name: str, cells: Any, fitting: Fitting) -> Self: ...

    def encode(self, cells: Any, batch: Batch) -> Matrix:
        """An array or a ``Csr`` of float32, from what :meth:`read` gave."""

    def feature_names(self) -> list[str]: ...

    @classmethod
    def describe(cls, columns: Sequence[Self]) -> str: ...

    def read(self, cells: Any, batch: Batch, notation: Notation) -> Any:
        """The cells, read in the way that the training file was written."""
        return cells

    @property
    def vector_width(self) -> int | None:
        """Over how many columns of a table its cells may be spread, if they are vectors."""
        return None

    @property
    def means_and_scales(self) -> tuple[Any, Any] | None:
        """If it only standardises numbers."""
        return None


def named(columns: Sequence[Any], kind: str) -> str:
    names = [column.name for column in columns]
    shown = listed(names, 3 if len(names) > 10 else 10)
    return f"{counted(len(names), f'{kind} column')} ({shown})"
