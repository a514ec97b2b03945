"""Telling a text to classify from the name of a file."""

import glob
import os
import re

_LONGEST_PATH = 4096
_MOST_WORDS = 3  # In a file's name. More make a sentence that happens to end with one.
_DATA_SUFFIX = re.compile(
    r"(?i)[^\s.]\.(csv|tsv|tab|txt|text|dat|data|jsonl?|ndjson|parquet|pq|xls[xm]?|arff|libsvm|svm"
    r"|svmlight|np[yz]|train|test|valid|gz|bz2|xz|zip|zst|feather|arrow)$"
)
_ROOTED = re.compile(r"(\.{1,2}|~|[A-Za-z]:|[/\\][\w.-]+)[/\\]|[\w.-]+[/\\]$")


def names_data(text: str) -> bool:
    """Whether it is the name of some data, or was plainly meant as one."""
    if text == "-":
        return True
    if len(text) > _LONGEST_PATH or re.search(r"[\0\r\n]", text) or not re.search(r"\w", text):
        return False
    if os.path.lexists(text):  # Unlike pathlib's, it takes any string.
        return True
    words = text.split()
    folder = re.match(r"[^*?\[]*\w[^*?\[]*(?=[/\\])", text)
    is_in_folder = folder is not None and os.path.lexists(folder[0])
    if _DATA_SUFFIX.search(text):
        return len(words) <= _MOST_WORDS or is_in_folder or bool(_ROOTED.match(text))
    if len(words) == 1 and (is_in_folder or _ROOTED.match(text)):
        return True
    is_pattern = "*" in text and (is_in_folder or (len(words) == 1 and "**" not in text))
    return is_pattern and any(glob.iglob(text, recursive=True))  # noqa: PTH207
