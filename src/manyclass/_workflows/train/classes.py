"""From the spellings of the labels to the classes of a model."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.ranking import UNKNOWN
from manyclass._prediction.spellings import Meanings, by_meaning
from manyclass._readers.labels import folded
from manyclass._training.options import FitOptions

_SHOWN = 5


def classes_among(spellings: Array) -> Array:
    """The plainest spelling of each label. Give those of training rows only.

    A held-out row that named a class, or kept two apart, would have shaped the model.
    """
    names = spellings.tolist()
    spare = {name for group in _synonyms(names, Meanings(names)) for name in group[1:]}
    return spellings[[name not in spare for name in names]]


def warn_of_synonyms(spellings: Array, classes: Array, where: str) -> None:
    """Of those that became one class, and of those that did not."""
    merged = defaultdict(list)
    for name, own in zip(spellings, LabelCodes(classes).respelled(spellings), strict=True):
        if name != own:
            merged[own].append(name)
    if merged:
        warnings.warn(
            f"{where}: labels that are the same number or truth value were made one class "
            f"({_shown([[own, *others] for own, others in merged.items()])}). If they are "
            "different codes, put a letter in front of each.",
            stacklevel=2,
        )
    if apart := _synonyms(classes.tolist(), Meanings(())):
        warnings.warn(
            f"{where}: the labels look like codes, so some that are the same number stay separate "
            f"classes ({_shown(apart)}). Spell them alike if they are one.",
            stacklevel=2,
        )


def warn_of_twins(spellings: Array, where: str) -> None:
    groups, meanings = defaultdict(list), Meanings(())
    for name in spellings.tolist():
        if isinstance(name, str):
            groups[folded(name)].append(name)
    twins = [g for g in groups.values() if len(g) > 1 and None in map(meanings.of, g)]
    if twins:
        warnings.warn(
            f"{where}: some labels differ only by case, spaces or how letters are coded "
            f"({_shown(twins)}). They stay separate classes; spell them alike if they are one.",
            stacklevel=2,
        )


def respelled_class_weight(
    options: FitOptions, classes: Array, lost: Collection[Any]
) -> FitOptions:
    """Keys that match no class are left for the fit to judge, but for ``lost`` labels."""
    if not isinstance(given := options.class_weight, Mapping):
        return options
    names, weights = classes.tolist(), dict[Any, float]()
    for key, code in zip(given, LabelCodes(classes).of(np.fromiter(given, object)), strict=True):
        name = key if code == UNKNOWN else names[code]
        if weights.setdefault(name, given[key]) != given[key]:
            raise InputError(f"class_weight gives the class {quoted(name)} two weights. Keep one.")
    return replace(options, class_weight={k: v for k, v in weights.items() if k not in lost})


def _synonyms(names: list[Any], meanings: Meanings) -> list[list[object]]:
    texts = (name for name in names if isinstance(name, str))
    return [group for group in by_meaning(texts, meanings).values() if len(group) > 1]


def _shown(groups: Sequence[Sequence[object]]) -> str:
    more = f"; and {len(groups) - _SHOWN:,} more" * (len(groups) > _SHOWN)
    return "; ".join(map(listed, groups[:_SHOWN])) + more
