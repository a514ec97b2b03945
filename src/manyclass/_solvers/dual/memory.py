"""The bytes that the dual solver needs, from a problem's shape alone."""

from dataclasses import dataclass

from manyclass._solvers.dual.config import TUNED, DualConfig

_PADDING = 16  # Classes.
_STATS_BYTES = 200  # A row's statistics, lengths and places in the order of updates.


@dataclass(frozen=True)
class Footprint:
    n_features: int  # With the constant one.
    n_classes: int
    may_rotate: bool = False  # As dense rows may.
    needs_all_duals: bool = False  # As under a sum-to-zero constraint.
    is_block_norm: bool = True
    config: DualConfig = TUNED

    def weights(self, n_parts: int = 2) -> float:
        """Three working matrices, the best iterate, and so many float64 sums of a measurement."""
        cells = self.n_features * (self.n_classes + _PADDING)
        return cells * (4 * 4 + 8 * n_parts) * (1 if self.is_block_norm else 5)

    @property
    def duals(self) -> float:
        """A row's, where there is room."""
        most = self.n_classes if self.needs_all_duals else self.config.sparse_from
        return 4.0 * (min(self.n_classes, most) + _PADDING)

    @property
    def beside_duals(self) -> float:
        """A row's statistics, and its copy in the PCA basis."""
        n_classes = max(self.n_classes, self.config.least_classes)
        is_narrow = self.n_features <= self.config.rotated_features_per_class * n_classes
        is_rotated = self.may_rotate and self.is_block_norm and is_narrow
        return _STATS_BYTES + 4.0 * self.n_features * is_rotated

    @property
    def least_row(self) -> float:
        """All that is kept for a row, with as few active classes as will do."""
        most = self.duals if self.needs_all_duals else self.config.least_active_bytes
        return min(self.duals, most) + self.beside_duals
