"""The encoders of columns, by the names that model files know them by."""

from manyclass._features.categories import CategoryColumn
from manyclass._features.column import Column
from manyclass._features.letters import LetterColumn
from manyclass._features.numbers import NumberColumn
from manyclass._features.sentences.column import SentenceColumn
from manyclass._features.text import TextColumn
from manyclass._features.vectors import VectorColumn

COLUMNS: dict[str, type[Column]] = {  # A model describes its columns in this order.
    "number_column": NumberColumn,
    "vector_column": VectorColumn,
    "category_column": CategoryColumn,
    "text_column": TextColumn,
    "letter_column": LetterColumn,
    "sentence_column": SentenceColumn,
}
