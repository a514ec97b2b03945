"""What ``predict`` says about each row, as columns made from a block of scores."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from manyclass._certificates.conformal.thresholds import set_rule
from manyclass._certificates.rejection import rejection_threshold
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.errors import InputError
from manyclass._core.ranges import PositiveCount
from manyclass._prediction import ranking
from manyclass._prediction.ranking import Block
from manyclass._prediction.targets import Targets
from manyclass._readers.batch import Batch
from manyclass._runtime.back_off import backed_off
from manyclass._runtime.doubt import SetBlock, doubt_depth, sure_codes
from manyclass._runtime.guarantees import answering_threshold
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts

LEVEL = "level"  # The column of a node's depth, which is 0 for the root.
_FOR_TAGS = ("top", "recall", "precision", "delta")


class Labels(NamedTuple):
    """One class number a row; ``ranking.UNKNOWN`` leaves the cell empty."""

    codes: Integers


class LabelLists(NamedTuple):
    """Any number of classes a row: row i has ``codes[starts[i]:starts[i + 1]]``."""

    codes: Integers
    starts: Integers


Column: TypeAlias = Labels | LabelLists | Floats | Integers
Answer: TypeAlias = Callable[[Any], dict[str, Column]]  # From one block of rows.
Scorer: TypeAlias = Callable[[Iterable[Batch]], Iterator[Any]]  # Parts.scores, or Parts.tags.


@dataclass(frozen=True, kw_only=True)
class AnswerOptions:
    top: PositiveCount | None = None
    coverage: float | None = None
    score: str | None = None
    per_class: bool = False
    abstain: float | None = None
    reject: float | None = None
    back_off: float | None = None
    recall: float | None = None
    precision: float | None = None
    delta: float | None = None


class Answering(NamedTuple):
    answer: Answer
    promises: list[str]  # What holds of those answers, a sentence each.
    blocks: Scorer  # It gives no more of each row than the answers need.
    labels: list[Any] | None = None  # What its class numbers stand for, if not the classes alone.


def answering(parts: Parts, options: AnswerOptions) -> Answering:
    if parts.head.is_multi_label:
        return _tagging(parts, options)
    if options.recall is not None or options.precision is not None:
        raise InputError(
            "--recall and --precision are for models that give several labels a row, and this one "
            "gives one. Ask for --coverage 0.9 or --abstain 0.1."
        )
    coverage, abstain, delta = options.coverage, options.abstain, options.delta
    withholds = abstain is not None or options.reject is not None
    backs_off, labels = options.back_off is not None, None
    is_promising = withholds or backs_off
    is_shaped = options.score or options.per_class or (delta is not None and not is_promising)
    if coverage is None and is_shaped:
        raise InputError("--score, --per-class and --delta shape label sets. Add --coverage 0.95.")
    answer, promises = _ranked_labels(parts, options.top), list[str]()
    depth = parts.head.depth_for(options.top) if options.top else 1
    depth = doubt_depth(parts.head, options.top or 1) if is_promising else depth
    if backs_off:
        answer, promises, labels = _backing_off(answer, parts, options)
    elif withholds:
        threshold, promise = _least_confidence(parts, options)
        answer, promises = _where_sure(answer, parts, threshold), [promise]
    if coverage is None:
        return Answering(answer, promises, partial(parts.scores, k=depth), labels)
    evidence, score = Model(parts)._calibration(), options.score or "lac"
    rule = set_rule(evidence, parts.head.classes, coverage, score, delta, options.per_class, True)
    blocks = partial(parts.sets, rule=rule, k=options.top or 1)
    promises = [*promises, f"Label sets: {rule.guarantee}"]
    return Answering(_with_sets(answer), promises, blocks, labels)


def counting_levels(asked: Answering, counts: Counter[int]) -> Answering:
    """If it backs off, it now adds each answer's level to ``counts``."""

    def answer(block: Any) -> dict[str, Column]:
        columns = asked.answer(block)
        if isinstance(levels := columns.get(LEVEL), np.ndarray):
            counts.update(levels.tolist())
        return columns

    return asked._replace(answer=answer)


def plain_labels(classes: Array) -> list[Any]:
    """Numbers stay numbers; labels of any other type are written as text."""
    labels = classes.tolist()
    kinds = set(map(type, labels))
    are_whole = kinds == {int} and -(2**63) <= min(labels) <= max(labels) < 2**63
    return labels if are_whole or kinds in ({float}, {bool}) else list(map(str, classes))


def as_values(column: Column, labels: list[Any]) -> list[Any]:
    """One plain value a row."""
    if isinstance(column, Labels):
        return [None if code < 0 else labels[code] for code in column.codes.tolist()]
    if isinstance(column, LabelLists):
        members = [labels[code] for code in column.codes.tolist()]
        return [members[start:stop] for start, stop in pairwise(column.starts.tolist())]
    return column.tolist()


def _tagging(parts: Parts, options: AnswerOptions) -> Answering:
    """Each row's set of labels or, with ``top``, its best few."""
    for name, usual in vars(AnswerOptions()).items():
        if getattr(options, name) != usual and name not in _FOR_TAGS:
            raise InputError(
                f"--{name.replace('_', '-')} is for models that give one label a row, and this one "
                "gives several. Ask for --recall 0.9, --precision 0.9 or --top 5."
            )
    if options.recall is not None or options.precision is not None:
        if options.top:
            raise InputError(
                "--top gives each row as many labels, and --recall and --precision let the number "
                "vary. Give one of them."
            )
        delta = 0.05 if options.delta is None else options.delta
        found = Model(parts).restate(delta, recall=options.recall, precision=options.precision)
        tags = partial(parts.tags, threshold=found.threshold)
        return Answering(_as_sets, [f"Certificate: {found}"], tags)
    if options.delta is not None:
        raise InputError("--delta belongs to a guarantee. Add --recall 0.9 or --precision 0.9.")
    if options.top:
        scores = partial(parts.scores, k=parts.head.depth_for(options.top))
        return Answering(_ranked_labels(parts, options.top), [], scores)
    return Answering(_as_sets, [], parts.tags)


def _as_sets(tags: Targets) -> dict[str, Column]:
    return {"prediction": LabelLists(tags.codes, tags.starts)}


def _ranked_labels(parts: Parts, top: int | None) -> Answer:
    """The best label or, with ``top``, that many labels and any probabilities."""
    temperature = parts.head.temperature if top else None

    def answer(scores: Block) -> dict[str, Column]:
        best = ranking.top_k(scores, top or 1)
        if temperature:
            probabilities = parts.head.top_probabilities(scores, best)
        columns: dict[str, Column] = {}
        for rank in range(best.shape[1]):
            suffix = f"_{rank + 1}" if rank else ""
            columns[f"prediction{suffix}"] = Labels(best[:, rank])
            if temperature:
                columns[f"probability{suffix}"] = probabilities[:, rank]
        return columns

    return answer


def _with_sets(answer: Answer) -> Answer:
    def with_set(block: SetBlock) -> dict[str, Column]:
        sets = LabelLists(*block.members)
        return {**answer(block.scores), "set_size": np.diff(sets.starts), "set": sets}

    return with_set


def _least_confidence(parts: Parts, options: AnswerOptions) -> tuple[float, str]:
    """The top probability that an answer must exceed, and what that promises."""
    delta = 0.05 if options.delta is None else options.delta
    if options.reject is None:
        certificate = Model(parts).restate(delta, abstain=options.abstain)
        return answering_threshold(certificate), f"Certificate: {certificate}"
    if options.abstain is not None:
        raise InputError(
            "--abstain and --reject both leave answers out, and each would break the other's "
            "promise. Give one of them."
        )
    threshold, promise = rejection_threshold(Model(parts)._calibration(), options.reject, delta)
    return threshold, f"Rejection: {promise}"


def _backing_off(
    answer: Answer, parts: Parts, options: AnswerOptions
) -> tuple[Answer, list[str], list[Any]]:
    """``answer`` with a node for its prediction, the promise, and the nodes after the classes."""
    if options.abstain is not None or options.reject is not None:
        raise InputError(
            "--back-off leaves answers out too, and would break the promise of --abstain or "
            "--reject. Give one of them."
        )
    assert options.back_off is not None
    head, delta = parts.head, 0.05 if options.delta is None else options.delta
    guarantee, tree = Model(parts).back_off_guarantee(options.back_off, delta=delta), head.tree
    assert tree
    codes = np.append(ranking.UNKNOWN, len(head.classes) + np.arange(len(tree.names) - 1))

    def with_node(scores: Block) -> dict[str, Column]:
        nodes, masses = backed_off(head, scores, guarantee.threshold)
        columns = {**answer(scores), "prediction": Labels(codes[nodes]), LEVEL: tree.levels[nodes]}
        return columns | ({"probability": masses} if "probability" in columns else {})

    labels = plain_labels(np.append(head.classes.astype(object), tree.names[1:]))
    return with_node, [f"Back-off: {guarantee}"], labels


def _where_sure(answer: Answer, parts: Parts, threshold: float) -> Answer:
    """``answer`` with no prediction where the model is too unsure."""

    def where_sure(scores: Block) -> dict[str, Column]:
        return {**answer(scores), "prediction": Labels(sure_codes(parts.head, scores, threshold))}

    return where_sure
