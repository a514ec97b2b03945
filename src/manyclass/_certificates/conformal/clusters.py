"""Classes that are too rare for a threshold of their own share one with classes like them.

A quarter of the held-out rows plans the clusters, and the others set their thresholds. Clusters
that were chosen on the same rows, even by the labels alone, would bias those thresholds.
"""

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._prediction.ranking import UNKNOWN

# These two are multiples of the fewest rows that a threshold needs.
ROWS_TO_STAND_ALONE = 2
_CLUSTER_ROWS = 10
_PLANNING_SEED = 271_828


def cluster_classes(
    codes: Integers, scores: Floats, n_classes: int, needed: int
) -> tuple[Integers, Array]:
    """Each class's cluster, and which rows may set the thresholds."""
    is_known = codes != UNKNOWN
    is_planning = np.random.default_rng(_PLANNING_SEED).permutation(len(codes)) % 4 == 0
    planned = codes[is_planning & is_known]
    counts = np.bincount(planned, minlength=n_classes)
    is_alone = 4 * counts >= ROWS_TO_STAND_ALONE * needed  # This depends on the labels only.
    if (~is_alone).sum() == 1:
        is_alone[:] = True

    # The mean rank of a class's scores says how hard it is. Few rows pull it to the middle.
    _, ties, sizes = np.unique(
        scores[is_planning & is_known], return_inverse=True, return_counts=True
    )
    ranks = (sizes.cumsum() - (sizes - 1) / 2)[ties] / (len(planned) + 1)
    hardness = (np.bincount(planned, ranks, n_classes) + 0.5) / (counts + 1)
    rare = np.flatnonzero(~is_alone)
    rare = rare[np.argsort(hardness[rare], kind="stable")]
    # Rare classes that the planning rows happen to favour have fewer rows than they seem to.
    expected = 3 * (counts[rare] + counts[rare].sum() / max(len(rare), 1)) / 2
    n_clusters = max(1, int(expected.sum() // (_CLUSTER_ROWS * needed)))
    before = np.cumsum(expected) - expected

    clusters = np.arange(n_classes)
    clusters[rare] = n_classes + (before * n_clusters // (expected.sum() + 1)).astype(np.intp)
    is_usable = is_known & (~is_planning | is_alone[codes])
    return np.unique(clusters, return_inverse=True)[1], is_usable
