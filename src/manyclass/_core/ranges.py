"""Numbers with their ranges. A record's fields are checked against these when a file is loaded."""

import sys
from typing import Annotated, TypeAlias

from msgspec import Meta

_LARGEST = sys.float_info.max

Finite: TypeAlias = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
NonNegative: TypeAlias = Annotated[float, Meta(ge=0, le=_LARGEST)]
Positive: TypeAlias = Annotated[float, Meta(gt=0, le=_LARGEST)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Chance: TypeAlias = Annotated[float, Meta(gt=0, lt=1)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]
PositiveCount: TypeAlias = Annotated[int, Meta(ge=1, le=2**63 - 1)]
