import zlib

import numpy as np
import pytest

import tilefold


def pytest_addoption(parser):
    parser.addoption("--library", help="libtilefold.a, for the manual's examples in C and C++")


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that a test has the same data when it is run alone."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(autouse=True)
def default_thread_count():
    yield
    tilefold.set_num_threads(0)
