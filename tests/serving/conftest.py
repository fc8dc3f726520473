import pytest

from tests.support.engines import Engines


@pytest.fixture(scope="session")
def engines(tmp_path_factory):
    with Engines(tmp_path_factory.mktemp("engines")) as engines:
        yield engines
