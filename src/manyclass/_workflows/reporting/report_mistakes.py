"""Some rows that a model got wrong, with what led it there."""

from typing import Any

import numpy as np

from manyclass._certify.sources import InMemory
from manyclass._features.table import TableEncoder
from manyclass._prediction import ranking
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.targets import Targets
from manyclass._readers.batch import Batch
from manyclass._report.records import Mistake
from manyclass._runtime.parts import Parts
from manyclass._workflows.explain.explanation import Contribution, Explainer
from manyclass._workflows.explain.sources import input_cells, spelled

_MOST_MISTAKES = 8
_MOST_REASONS = 3
_MOST_COLUMNS = 6
_SEARCHED_ROWS = 5000


def example_mistakes(parts: Parts, source: InMemory) -> list[Mistake]:
    """The surest wrong answers, each of another class. With several labels, each row's first."""
    head, labels = parts.head, source.rows.labels
    rows = np.sort(np.random.default_rng(0).permutation(len(labels))[:_SEARCHED_ROWS])
    blocks = [ranking.best_of(each, 2) for each in head.top_blocks(source.features[rows], 2)]
    answers = np.concatenate([each.classes[:, 0] for each in blocks])
    scores = np.concatenate([each.scores for each in blocks])
    if head.is_multi_label:
        truth = Targets.of(list(map(set, labels[rows])), head.classes)
        is_wrong, sureness = ~truth.has(np.arange(len(rows)), answers), scores[:, 0]
    else:
        codes = LabelCodes(head.classes).of(labels[rows])
        is_wrong, sureness = (codes != answers) & (codes >= 0), scores[:, 0] - scores[:, 1]
    wrong = np.flatnonzero(is_wrong)[np.argsort(-sureness[is_wrong], kind="stable")]
    wrong = wrong[np.sort(np.unique(answers[wrong], return_index=True)[1])][:_MOST_MISTAKES]
    explainer, found = Explainer(parts), []
    for row in rows[wrong].tolist():
        batch, given = source.X.take(np.array([row])), labels[row]
        against = None if head.is_multi_label else given
        if why := next(explainer.rows([batch], None, against), None):
            place = batch.origin.place.format(int(batch.positions[0])) if batch.origin.place else ""
            reasons = [_named(each) for each in why.contributions if each.amount > 0]
            found.append(
                Mistake(
                    batch.where(0) if batch.origin.parts or not place else place,
                    _shown(parts, batch),
                    ", ".join(map(str, given)) if head.is_multi_label else str(given),
                    str(why.prediction),
                    list(filter(None, reasons))[:_MOST_REASONS],
                )
            )
    return found


def _shown(parts: Parts, batch: Batch) -> str:
    if not isinstance(encoder := parts.encoder, TableEncoder):
        return ""
    vectors = {column.name for column in encoder.columns if column.vector_width}
    cells: dict[str, Any] = input_cells(encoder, batch)
    texts = {name: spelled(cells[name])[0] for name in cells if name not in vectors}
    if len(texts) == 1:
        return next(iter(texts.values()))
    shown = [f"{name}: {text}" for name, text in texts.items()]
    return "; ".join(shown[:_MOST_COLUMNS]) + "; …" * (len(shown) > _MOST_COLUMNS)


def _named(part: Contribution) -> str | None:
    if part.kind in ("number", "category"):
        return f"{part.column} = {part.value}"
    return {"word": part.value, "feature": part.column}.get(part.kind)
