"""What training knows beside the rows: a sentence encoder, and texts that describe the labels."""

import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._core.memory import available_bytes
from manyclass._core.wording import listed, quoted
from manyclass._features.base import Encoder
from manyclass._features.column import Fitting
from manyclass._features.label_texts import LabelTexts
from manyclass._features.sentences.column import SentenceColumn, sentence_encoder_of
from manyclass._features.sentences.encoder import SentenceEncoder
from manyclass._features.sentences.source import load_sentence_encoder
from manyclass._features.table import TableEncoder
from manyclass._features.text import TextColumn
from manyclass._readers.batch import Batch, join
from manyclass._readers.cells import as_strings, as_values
from manyclass._readers.data_file import as_data_file
from manyclass._readers.labels import column_names, column_of, folded, split_labels
from manyclass._readers.sources import read_batches
from manyclass._training.label_rows import spelled_like
from manyclass._training.parameters import thread_count

_KEPT_SHARE = 0.25  # Of the free memory, for vectors that training will ask for again.
_UNSEEN_BY_ENCODER = "The sentence encoder was not trained on these rows, or chosen on them."
_UNSEEN_BY_WRITER = "The label texts were written without regard to these rows."


class SideInformation(NamedTuple):
    sentence_encoder: SentenceEncoder | None = None
    label_texts: LabelTexts | None = None

    @classmethod
    def of(cls, encoder: Encoder) -> Self:
        """That which a model was trained with."""
        return cls(sentence_encoder_of(encoder), getattr(encoder, "label_texts", None))

    @property
    def assumptions(self) -> list[str]:
        """What a certificate must take on trust."""
        lines = zip(self, (_UNSEEN_BY_ENCODER, _UNSEEN_BY_WRITER), strict=True)
        return [line for given, line in lines if given]

    def added_to(self, encoder: Encoder, fitting: Fitting) -> Encoder:
        """``encoder`` was fitted on the same rows."""
        if not any(self):
            return encoder
        if not (isinstance(encoder, TableEncoder) and any(c.takes_text for c in encoder.columns)):
            what = "A sentence encoder needs" if self.sentence_encoder else "Label texts need"
            raise InputError(
                f"{what} a column of text, and {fitting.batch.origin.name} has none: it has "
                f"{encoder.describe()}. Name one with --text (text= in Python)."
            )
        rows, columns, blocks = fitting.batch, list(encoder.columns), []
        fitting = fitting._replace(n_alike=sum(column.takes_text for column in columns))
        for place, (column, cells) in enumerate(zip(columns, encoder.cells_of(rows), strict=True)):
            if not isinstance(column, TextColumn):
                continue
            if self.label_texts:
                columns[place] = column.extended(self.label_texts.texts, fitting, len(rows))[0]
            if self.sentence_encoder:
                blocks.append(SentenceColumn.of(column.name, cells, fitting, self.sentence_encoder))
        return replace(encoder, columns=columns + blocks, label_texts=self.label_texts)

    def described(self, classes: Array, *, is_multi_label: bool) -> list[Any]:
        """The labels that have a text. It warns of those that look like a slip for a class."""
        if not self.label_texts:
            return []
        if is_multi_label:
            raise InputError(
                "Label texts need one label a row. Add each text to the data as a row instead."
            )
        labels = list(dict.fromkeys(spelled_like(classes, self.label_texts.labels).tolist()))
        known, alike = set(classes.tolist()), {_loosely(name): name for name in classes.tolist()}
        if slips := [name for name in labels if name not in known and _loosely(name) in alike]:
            warnings.warn(
                f"The label texts name {listed(slips, 3)}, and the data has "
                f"{listed([alike[_loosely(name)] for name in slips], 3)}. They stay separate "
                "classes; spell them alike if they are one.",
                stacklevel=2,
            )
        return labels


NO_SIDE_INFORMATION = SideInformation()


@contextmanager
def side_information(
    encoder: Any, label_texts: Any, n_jobs: int | None
) -> Iterator[SideInformation]:
    """From the arguments of ``train``. Inside it, no text is encoded twice."""
    texts = None if label_texts is None else read_label_texts(label_texts)
    n_threads, room = thread_count(n_jobs), int(_KEPT_SHARE * available_bytes())
    sentences = None if encoder is None else load_sentence_encoder(encoder, n_threads)
    with sentences.for_training(n_threads, room) if sentences else nullcontext():
        yield SideInformation(sentences, texts)


def read_label_texts(source: Any) -> LabelTexts:
    """A table, or a dictionary from each label to its text or texts."""
    if isinstance(source, Mapping) and source.keys() != {"label", "text"}:
        name, pairs = "label_texts", list(_pairs_of(source))
    elif (
        isinstance(source, str | os.PathLike | Mapping) or as_data_file(source) or _is_frame(source)
    ):
        table = join(read_batches(source))
        name, pairs = table.origin.name, _pairs_in(table)
    else:
        raise InputError(
            "label_texts must be a file or a data frame with the columns label and text, or a "
            f"dictionary from labels to texts, not a {type(source).__name__}."
        )
    if not pairs:
        raise InputError(f"{name} describes no label. Give each a row, with its label and text.")
    labels = [label.item() if isinstance(label, np.generic) else label for label, _ in pairs]
    if odd := [each for each in labels if not isinstance(each, str | int | float) or each != each]:
        raise InputError(f"{name} has the label {odd[0]!r}. Give labels as texts or numbers.")
    texts = [(text or "").strip() or str(label).replace("_", " ") for label, text in pairs]
    distinct = dict.fromkeys(zip(labels, texts, strict=True))
    return LabelTexts([label for label, _ in distinct], [text for _, text in distinct])


def _is_frame(source: Any) -> bool:
    return hasattr(source, "columns")


def _pairs_of(source: Mapping[Any, Any]) -> Iterator[tuple[Any, str | None]]:
    for label, texts in source.items():
        for text in texts if isinstance(texts, list | tuple) else [texts]:
            if not isinstance(text, str | None):
                raise InputError(f"label_texts gives {quoted(label)} {text!r}, which is no text.")
            yield label, text


def _pairs_in(table: Batch) -> list[tuple[Any, str | None]]:
    names = column_names(table) if table.kind == "table" else []
    label = column_of(table, "label") if names else None
    text = column_of(table, "text") if names else None
    if len(names) == 2 and (label or text):  # The other column may have any name.
        label = label or names[names[0] == text]
        text = names[names[0] == label]
    if label is None or (text is None and len(names) > 1):
        has = f"It has {listed(names, 10)}" if table.origin.has_header and names else "It has none"
        raise InputError(
            f"{table.origin.name} must have columns named label and text. {has}. Put the line "
            "label,text at its top."
        )
    table, labels = split_labels(table, label)
    texts = as_values(as_strings(table.cells[text])) if text else [None] * len(labels)
    return list(zip(labels.tolist(), texts, strict=True))


def _loosely(label: Any) -> str:
    return re.sub(r"[\s_-]", "", folded(label)) if isinstance(label, str) else repr(label)
