"""Answers under doubt: no label, or a set of them. A row's best classes serve wherever they can."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from manyclass._certificates.conformal.thresholds import Members, SetRule
from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.csr import as_scipy
from manyclass._prediction import ranking
from manyclass._prediction.ranking import Best, Block
from manyclass._runtime.head import Head, Where


@dataclass(frozen=True)
class SetBlock:
    scores: Block
    members: Members

    def __len__(self) -> int:
        return len(self.scores)


def doubt_depth(head: Head, k: int = 1) -> int | None:
    """As :meth:`Head.depth_for`, but a head without a temperature is judged by its softmax too."""
    return head.depth_for(k) if head.calibration else None


def sure_codes(head: Head, block: Block, threshold: float) -> Integers:
    """Each row's best class if its probability is above ``threshold``, or else ``UNKNOWN``."""
    first = ranking.top_k(block, 1)
    precise = block if isinstance(block, Best) else block.astype(np.float64)
    is_sure = head.top_probabilities(precise, first)[:, 0] > threshold
    return np.where(is_sure, first[:, 0], ranking.UNKNOWN)


def set_blocks(
    head: Head,
    features: Matrix,
    rule: SetRule,
    k: int,
    where: Where,
    kernel_values: Callable[[Matrix], Floats] | None = None,
) -> Iterator[SetBlock]:
    """The rows' label sets, beside scores that show their best ``k`` classes at least."""
    done = 0
    for block in head.top_blocks(features, doubt_depth(head, k), where, kernel_values):
        if isinstance(block, Best):
            yield from _sets_of_best(
                head, as_scipy(features)[done : done + len(block)], block, rule
            )
        else:
            yield SetBlock(block, rule.members(head.precise_probabilities(block)))
        done += len(block)


def _sets_of_best(head: Head, features: Matrix, best: Best, rule: SetRule) -> Iterator[SetBlock]:
    """Only the rows whose set may reach past ``best`` have all their classes scored.

    Such sets can be vast, so each block of those rows is given out with the rows before it.
    """
    link = head.calibration
    assert link
    listed, each_other = link.probabilities(best.scores)
    unlisted = each_other * (link.n_classes - link.n_top)
    is_member, is_open = rule.among_best(best.classes, listed, unlisted)
    is_member[is_open] = False

    def block(span: slice, deep_rows: Integers, deep: Members) -> SetBlock:
        owners, places = np.nonzero(is_member[span])
        codes = np.append(best.classes[span][owners, places], deep[0]).astype(np.int32)
        owners = np.append(owners, (deep_rows - span.start).repeat(np.diff(deep[1])))
        order = np.argsort(owners, kind="stable")
        starts = np.searchsorted(owners[order], np.arange(span.stop - span.start + 1))
        return SetBlock(Best(best.classes[span], best.scores[span]), (codes[order], starts))

    waiting, done = np.flatnonzero(is_open), 0
    for scores in head.score_blocks(features[waiting]) if len(waiting) else ():
        rows, waiting = waiting[: len(scores)], waiting[len(scores) :]
        deep = rule.members(head.precise_probabilities(scores))
        yield block(slice(done, done := int(rows[-1]) + 1), rows, deep)
    if done < len(best):
        yield block(slice(done, len(best)), waiting, (waiting, np.zeros(1, np.intp)))
