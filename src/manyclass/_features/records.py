"""This layer's records, by the names that model files know them by."""

from manyclass._features.indexed import IndexedEncoder
from manyclass._features.kernels import Kernel
from manyclass._features.label_texts import LabelTexts
from manyclass._features.matching import Columns
from manyclass._features.notations import Notation
from manyclass._features.plain import PlainEncoder
from manyclass._features.registry import COLUMNS
from manyclass._features.sentences.encoder import SentenceEncoder
from manyclass._features.sentences.landmarks import Landmarks
from manyclass._features.table import TableEncoder
from manyclass._readers.style import Style

FEATURE_RECORDS: dict[str, type] = {
    **COLUMNS,
    "columns": Columns,
    "indexed_encoder": IndexedEncoder,
    "kernel": Kernel,
    "label_texts": LabelTexts,
    "landmarks": Landmarks,
    "notation": Notation,
    "plain_encoder": PlainEncoder,
    "sentence_encoder": SentenceEncoder,
    "style": Style,
    "table_encoder": TableEncoder,
}
