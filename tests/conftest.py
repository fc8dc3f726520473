import os
from functools import cache

import pytest

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # So that a stray index in compiled code fails a test.
if "PYTEST_XDIST_WORKER" in os.environ:  # Workers whose threads compete run many times slower.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Makes the tiny model of a family, with a random guard."""
    from tests.support.tiny import Tiny

    folder = tmp_path_factory.mktemp("tiny")
    return cache(lambda family: Tiny.make(family, folder))


@pytest.fixture(scope="session")
def tiny(tiny_models):
    return tiny_models("llama")
