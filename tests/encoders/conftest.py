import pytest
from tiny_encoder import write_encoder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("tiny"))
