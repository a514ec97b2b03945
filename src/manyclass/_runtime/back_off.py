"""Answers that back off from a row's best class towards the root of the hierarchy.

A node's mass is the summed probability of the classes under it. With a calibration, a row's best
few classes give it, and each of the others counts for their mean.
"""

from collections.abc import Iterator

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._prediction import ranking
from manyclass._prediction.hierarchy import ROOT
from manyclass._prediction.ranking import Best, Block
from manyclass._runtime.doubt import doubt_depth
from manyclass._runtime.head import Head, Where


def path_masses(head: Head, block: Block) -> tuple[Integers, Floats]:
    """The nodes from each row's best class up to the root, and their masses, which never fall."""
    tree = head.tree
    assert tree
    if link := head.calibration:
        best = ranking.best_of(block, link.n_top)
        listed, each_other = link.probabilities(best.scores.astype(np.float64))
        nodes = tree.class_nodes[best.classes]
        path, extra = tree.ancestors(nodes[:, 0]), listed - each_other[:, None]
        masses = (tree.stops[path] - tree.starts[path]) * each_other[:, None]
        for step in range(path.shape[1]):
            masses[:, step] += (extra * tree.are_under(nodes, path[:, step, None])).sum(axis=1)
    else:
        assert not isinstance(block, Best)
        path = tree.ancestors(tree.class_nodes[block.argmax(axis=1)])
        sums = np.zeros((len(block), block.shape[1] + 1))
        np.cumsum(head.precise_probabilities(block)[:, tree.class_order], axis=1, out=sums[:, 1:])
        rows = np.arange(len(block))[:, None]
        masses = sums[rows, tree.stops[path]] - sums[rows, tree.starts[path]]
    masses[path == ROOT] = 1
    return path, np.maximum.accumulate(masses.clip(0, 1), axis=1)


def backed_off(head: Head, block: Block, threshold: float) -> tuple[Integers, Floats]:
    """Each row's deepest node with a mass above ``threshold``, or else the root, and that mass."""
    path, masses = path_masses(head, block)
    rows, steps = np.arange(len(path)), ((masses > threshold) | (path == ROOT)).argmax(axis=1)
    return path[rows, steps], masses[rows, steps]


def held_out_masses(head: Head, features: Matrix, nodes: Integers, where: Where) -> Floats:
    """``Evidence.masses`` of rows whose labels are at ``nodes``."""
    return np.concatenate(list(_held_out_blocks(head, features, nodes, where)))


def _held_out_blocks(
    head: Head, features: Matrix, nodes: Integers, where: Where
) -> Iterator[Floats]:
    assert head.tree
    done = 0
    for block in head.top_blocks(features, doubt_depth(head), where):
        own = nodes[done : (done := done + len(block))]
        path, masses = path_masses(head, block)
        masses[path == ROOT] = 0
        wrong = np.where(head.tree.are_under(own[:, None], path), 0, masses).max(axis=1)
        yield np.column_stack([wrong, masses[:, 0], masses.max(axis=1)])
