"""Times layers that are called in turn, under the plan cache's default limit and under none."""

import functools
import time
from collections.abc import Callable, Iterator

import numpy as np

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
    """For a call, in the better of two passes that follow two others."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        for call in calls:
            call()
        seconds.append(time.perf_counter() - start)
    return min(seconds[2:]) / len(calls) * 1e6


def report(name: str, calls: list[Call]) -> None:
    limited = microseconds(calls)
    limit = tilefold.set_cache_limit(1 << 40)
    print(f"| {name} | {limited:.0f} | {microseconds(calls):.0f} |", flush=True)
    tilefold.set_cache_limit(limit)


def main() -> None:
    tilefold.set_num_threads(1)
    print("| Microseconds a call | Default limit | No limit |\n|---|---|---|")
    for distinct in False, True:
        for count in 800, 1000, 2000, 4000:
            kind = "distinct" if distinct else "equal"
            report(f"{count:,} {kind} layers", small_layers(count, distinct))
    report("densenet121 at 30 sizes", densenet121_over(range(64, 304, 8)))


if __name__ == "__main__":
    main()
