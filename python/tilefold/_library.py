"""What all layers share: the instruction set, the threads and the cache."""

from typing import SupportsIndex

from . import _native, _options


def isa() -> str:
    """The instruction set in use, spelled as in the environment variable TILEFOLD_ISA."""
    return _native.isa()


def set_num_threads(n: SupportsIndex) -> None:
    """Use n threads, the caller's included. Results do not depend on the count.

    0 restores the default of one for each CPU that the process may use.
    """
    _native.set_num_threads(_options.integer("n", n, "set_num_threads", bits=32))


def get_num_threads() -> int:
    """The number of threads that a call may use."""
    return _native.get_num_threads()


def set_cache_limit(nbytes: SupportsIndex) -> int:
    """Bound the memory for all layers' plans and code, and return the bound that held before.

    It is 32 MiB at first. What a layer's `prepare` made stays, and does not count.
    """
    return _native.set_cache_limit(_options.byte_count("nbytes", nbytes, "set_cache_limit"))
