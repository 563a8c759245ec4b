import re
from pathlib import Path

import pytest

import tilefold
from reference import assert_exact, normal

DEFAULT = 32 << 20


@pytest.fixture(autouse=True)
def default_limit():
    yield
    tilefold.set_cache_limit(DEFAULT)


def generated_bytes():
    """Executable pages that come from no file."""
    maps = Path("/proc/self/maps").read_text()
    ranges = re.findall(r"^(\w+)-(\w+) r-xp 0+ 00:00 0 *$", maps, re.MULTILINE)
    return sum(int(end, 16) - int(start, 16) for start, end in ranges)


def test_the_limit_before_is_returned():
    assert tilefold.set_cache_limit(2**40) == DEFAULT
    assert tilefold.set_cache_limit(0) == 2**40


@pytest.mark.skipif(tilefold.isa() == "interpreter", reason="there is no generated code")
def test_a_limit_of_zero_frees_code_and_changes_no_result(rng):
    x, layer = normal(rng, 1, 8, 9, 9), tilefold.Conv(normal(rng, 8, 8, 3, 3))
    y = layer(x)
    before = generated_bytes()
    tilefold.set_cache_limit(0)
    after = generated_bytes()
    assert after < before
    assert_exact(layer(x), y)
    assert generated_bytes() == after
