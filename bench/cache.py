"""Times layers that are called in turn, under the plan cache's default limit and under none.

It measures the installed package, and records the figures if --commit says which that is.
"""

import argparse
import functools
import time
from collections.abc import Callable, Iterator

import numpy as np
from page import pages, results

import tilefold

Call = Callable[[], object]
RNG = np.random.default_rng(0)
INPUT, OUTPUT = np.ones((2, 1 << 21), np.float32)


def layer_of(inputs: int, outputs: int, kernel: int, stride: int, slope: float) -> tilefold.Conv:
    weights = RNG.standard_normal((outputs, inputs, kernel, kernel), np.float32)
    return tilefold.Conv(weights, stride=stride, padding=kernel // 2, post_ops=[("relu", slope)])


def call_of(layer: tilefold.Conv, channels: int, size: int) -> Call:
    def channels_last(memory: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return np.moveaxis(memory[: np.prod(shape)].reshape(1, *shape[2:], shape[1]), 3, 1)

    x = channels_last(INPUT, (1, channels, size, size))
    out = channels_last(OUTPUT, layer.output_shape(x.shape))
    return lambda: layer(x, out=out)


def small_layers(count: int, distinct: bool) -> list[Call]:
    slopes = np.linspace(0.1, 0.9 if distinct else 0.1, count)
    x = np.ones((1, 8, 14, 14), np.float32)
    return [functools.partial(layer_of(8, 8, 3, 1, slope), x) for slope in slopes]


def densenet121() -> Iterator[tuple[int, int, int, int, int]]:
    """Each convolution's inputs, outputs, kernel and stride, and how far its image has shrunk."""
    yield 3, 64, 7, 2, 1
    channels = 64
    for shrunk, layers in (4, 6), (8, 12), (16, 24), (32, 16):
        for _ in range(layers):
            yield channels, 128, 1, 1, shrunk
            yield 128, 32, 3, 1, shrunk
            channels += 32
        if shrunk < 32:
            yield channels, channels // 2, 1, 1, shrunk
            channels //= 2


def densenet121_over(sizes: range) -> list[Call]:
    layers = [(layer_of(*row[:4], 0), row[0], row[4]) for row in densenet121()]
    return [
        call_of(layer, channels, size // shrunk)
        for size in sizes
        for layer, channels, shrunk in layers
    ]


def microseconds(calls: list[Call]) -> float:
    """The time of a call, in the better of two passes. Two more passes warm the cache first."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        for call in calls:
            call()
        seconds.append(time.perf_counter() - start)
    return min(seconds[2:]) / len(calls) * 1e6


def under_both_limits(calls: list[Call]) -> dict[str, float]:
    limited = microseconds(calls)
    limit = tilefold.set_cache_limit(1 << 40)
    unlimited = microseconds(calls)
    tilefold.set_cache_limit(limit)
    return {"Default limit": limited, "No limit": unlimited}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit")
    commit = results.commit_of(parser.parse_args().commit)
    tilefold.set_num_threads(1)
    cases: dict[str, Callable[[], list[Call]]] = {
        "4,000 equal layers of 8 channels": lambda: small_layers(4000, distinct=False),
        "1,000 with a post-op of their own each": lambda: small_layers(1000, distinct=True),
        "4,000 of those": lambda: small_layers(4000, distinct=True),
        "DenseNet-121's, at 30 image sizes": lambda: densenet121_over(range(64, 304, 8)),
    }
    figures = {name: under_both_limits(make_calls()) for name, make_calls in cases.items()}
    table = results.Table(figures, "the better of two passes", unit="amount")
    pages.publish("cache", table, commit)


if __name__ == "__main__":
    main()
