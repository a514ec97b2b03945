"""A model file's path goes wherever a model goes."""

import os
from pathlib import Path
from typing import Any

from manyclass._store.model_file import load


def model_path(model: Any) -> Path | None:
    return Path(model) if isinstance(model, str | os.PathLike) else None


def loaded(model: Any) -> Any:
    return load(path) if (path := model_path(model)) else model
