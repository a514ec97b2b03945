"""Losses, by the name that ``loss=`` takes. A new loss is one file and one line here."""

from collections import ChainMap
from collections.abc import Callable
from typing import Any

from manyclass._losses.base import Loss
from manyclass._losses.crammer_singer import CrammerSinger
from manyclass._losses.lee_lin_wahba import LeeLinWahba
from manyclass._losses.logistic import Logistic
from manyclass._losses.scalar import Base
from manyclass._losses.scatter import Scatter
from manyclass._losses.top_k import TopK
from manyclass._losses.weston_watkins import WestonWatkins

# Each is made from the options ``base`` and ``k``, and uses at most one of them.
LOSSES: dict[str, Callable[[Base, int], Loss]] = {
    "logistic": lambda base, k: Logistic(),
    "crammer_singer": lambda base, k: CrammerSinger(base),
    "weston_watkins": lambda base, k: WestonWatkins(base),
    "lee_lin_wahba": lambda base, k: LeeLinWahba(base),
    "scatter": lambda base, k: Scatter(base),
    "top_k": lambda base, k: TopK(k),
}

# This one has a solver of its own, and "auto" chooses between it and the logistic loss.
SPARSE_HINGE, AUTO = "sparse_hinge", "auto"
# A view, so that it has a loss that is registered later.
LOSS_NAMES = ChainMap[str, Any](dict.fromkeys((SPARSE_HINGE, AUTO)), LOSSES).keys()
