import sys
import zlib

import numpy as np
import pytest

import tilefold

NEED_MORE = {"pytorch", *(f"test_{name}.py" for name in ("classify", "manual", "page", "surface"))}
NEED_LINUX = {f"test_{name}.py" for name in ("cache", "signals", "threads")}


def pytest_ignore_collect(collection_path, config):
    lacks_more = collection_path.name in NEED_MORE and config.getoption("--module-only")
    return lacks_more or (collection_path.name in NEED_LINUX and sys.platform != "linux") or None


def pytest_addoption(parser):
    parser.addoption("--library", help="libtilefold.a, for the manual's examples in C and C++")
    parser.addoption("--module-only", action="store_true", help="skip what needs PyTorch or models")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With --library and generated code, all tests can run. Otherwise `-ra` lists those skipped."""
    report = yield
    if report.skipped and item.config.getoption("--library") and tilefold.isa() != "interpreter":
        report.outcome, report.longrepr = "failed", f"It must not skip here: {report.longrepr}"
    return report


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that a test has the same data when it is run alone."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(autouse=True)
def default_thread_count():
    yield
    tilefold.set_num_threads(0)
