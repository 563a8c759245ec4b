import sys
import zlib

import numpy as np
import pytest

import tilefold

# These need forks, signals, /proc or a shell.
if sys.platform != "linux":
    collect_ignore = [
        f"test_{name}.py" for name in ("cache", "classify", "manual", "page", "signals", "threads")
    ]


def pytest_addoption(parser):
    parser.addoption("--library", help="libtilefold.a, for the manual's examples in C and C++")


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
