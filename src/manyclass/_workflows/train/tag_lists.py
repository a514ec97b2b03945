"""Whether labels that were read as one class each are really lists of tags."""

import re
from collections import Counter, defaultdict
from itertools import pairwise

from manyclass._readers.label_columns import PLURAL_NAME
from manyclass._readers.label_lists import BRACKETS, are_bracketed, split

_FEWEST_LISTS, _ENOUGH_LISTS, _ENOUGH_PAIRS = 3, 10, 50
_FEW_TAGS = 0.8  # Of the different lists.
_MOVED = 0.15  # Even in sorted pairs, a quarter of the tags are not at their usual place.
_MOST = 0.9
_NAME_OF_TAGS = re.compile(r"(.*[\W_])?(tags|keywords)")
_NUMBER = re.compile(r"[-+]?\d+(,\d+)?|[-+]?\d{1,3}(,\d{3})+")
_CONJUNCTION = re.compile(r"(^|\s)(&|and|or|und|et|y|e|en)\s")
_LINK = re.compile(r"\W+|and|or|to|of|vs\.?")


def list_of_tags(names: list[str], column: str, are_rare: bool) -> tuple[str, str] | None:
    """One of the different labels and its separator, if they look like lists of tags.

    ``column`` is the folded name of theirs, and ``are_rare`` whether many have one row only.
    """
    is_plural = bool(PLURAL_NAME.fullmatch(column))
    if all(map(_NUMBER.fullmatch, names)) and not _NAME_OF_TAGS.fullmatch(column):
        return None
    for separator in [BRACKETS] if are_bracketed(names) else "|;, ":
        lists = {name: split(name, separator) for name in names}
        several = {name: tags for name, tags in lists.items() if len(tags) > 1}
        if len(several) < _FEWEST_LISTS or 4 * len(several) <= len(names):
            continue
        example, n_tags = next(iter(several)), len({tag for tags in lists.values() for tag in tags})
        is_uneven = len(set(map(len, lists.values()))) > 1
        recombines = 2 * n_tags < len(names)
        is_marked = separator == "|" or bool(_NAME_OF_TAGS.fullmatch(column))
        if separator == BRACKETS:  # Ranges such as [0, 10] are classes.
            are_tags = is_uneven or is_marked or example[1:2] in ("'", '"')
        elif separator == " " and not (is_plural and recombines):
            are_tags = _are_no_phrases([*several.values()], are_rare)
        else:
            are_tags = is_plural or separator == "|" or n_tags < _FEW_TAGS * len(names)
        if separator != BRACKETS and not (is_marked and is_plural and recombines):
            are_tags = (
                are_tags
                and _change_places([*several.values()])
                and ((is_marked and recombines) or _change_lengths([*lists.values()]))
            )
        if are_tags and not _are_linked([*several.values()], separator):
            return example, separator
    return None


def _change_places(lists: list[list[str]]) -> bool:
    """The steps of a path keep their place from the start, and an address's parts from the end."""
    for step in (1, -1):
        places: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for tags in lists:
            for place, tag in enumerate(tags[::step]):
                places[tag][place] += 1
        n_moved = sum(each.total() - max(each.values()) for each in places.values())
        if n_moved <= _MOVED * sum(each.total() - 1 for each in places.values()):
            return False
    return True


def _change_lengths(lists: list[list[str]]) -> bool:
    """A tag turns up in short lists and in long ones. "Smith, John" always has two parts."""
    lengths = defaultdict(list)
    for tags in lists:
        for tag in tags:
            lengths[tag].append(len(tags))
    varies = [len(set(each)) > 1 for each in lengths.values() if len(each) > 1]
    return 2 * sum(varies) > len(varies)


def _are_linked(lists: list[list[str]], separator: str) -> bool:
    """As the parts of "Books > Fiction" and of "Home, Garden & Tools" are."""
    if separator == " ":
        return 4 * sum(any(map(_LINK.fullmatch, tags[1:-1])) for tags in lists) > len(lists)
    firsts, lasts = (sum(bool(_CONJUNCTION.search(tags[k])) for tags in lists) for k in (0, -1))
    return separator == "," and 2 * (lasts - firsts) > len(lists)


def _are_no_phrases(lists: list[list[str]], are_rare: bool) -> bool:
    """The words of a name come in a fixed order, which is not the alphabet's."""
    are_sorted = [tags == sorted(tags) for tags in lists if len(tags) > 2]
    pairs = [pair for tags in lists for pair in pairwise(tags)]
    turned = {pair[::-1] for pair in pairs}
    n_turned = sum(pair in turned for pair in pairs)
    is_free = are_rare and 3 * n_turned > max(len(pairs), _ENOUGH_PAIRS)
    return is_free or sum(are_sorted) > _MOST * max(len(are_sorted), _ENOUGH_LISTS)
