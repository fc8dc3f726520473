import os
from functools import cache

import pytest

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # So that a stray index in compiled code fails a test.


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Makes the tiny model of a family, with a random guard."""
    from tests.support.tiny import Tiny

    folder = tmp_path_factory.mktemp("tiny")
    return cache(lambda family: Tiny.make(family, folder))


@pytest.fixture(scope="session")
def tiny(tiny_models):
    return tiny_models("llama")
