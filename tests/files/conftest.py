import pytest

import manyclass
from manyclass._workflows.train import training


@pytest.fixture(params=["memory", "disk"])
def train(request, monkeypatch):
    """``manyclass.train`` by each of its two ways, and untuned unless ``C=None`` is given."""
    if request.param == "disk":
        monkeypatch.setattr(training, "_rows_if_they_fit", lambda *_, **__: None)
    return lambda data, **options: manyclass.train(data, **{"C": 100} | options)
