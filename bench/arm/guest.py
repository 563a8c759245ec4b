"""Runs layers on an emulated Arm CPU, each between two marks for the plugin that counts.

usage: guest.py tilefold|ncnn TYPE DESCRIPTOR...

It prints the descriptor for each run. A peer runs a layer in each of its ways.
"""

import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Run = Callable[[], object]


def tilefold_runs(descriptor: str, kind: str) -> Iterator[Run]:
    import tilefold

    keys = {key: int(value) for key, value in re.findall(r"([a-z]+)(\d+)", descriptor)}
    axis, rank = ("d", 3) if "id" in keys else ("h", 2)
    groups, draw = keys.get("g", 1), np.random.default_rng(1).standard_normal
    image: Any = draw((1, *[keys[f"i{axis}"]] * rank, keys["ic"]), np.float32)
    weights: Any = draw((keys["oc"], keys["ic"] // groups, *[keys[f"k{axis}"]] * rank), np.float32)
    if kind == "int8":
        image, weights = (image * 20).astype(np.int8), (weights * 20).astype(np.int8)
    stride, padding = keys.get(f"s{axis}", 1), keys.get(f"p{axis}", 0)
    bias = draw(keys["oc"], np.float32)
    layer = tilefold.Conv(weights, bias, stride=stride, padding=padding, groups=groups)
    image = np.moveaxis(image, -1, 1)
    tilefold.set_num_threads(1)
    yield functools.partial(layer, image, out=layer(image))


def ncnn_runs(descriptor: str, _kind: str) -> Iterator[Run]:
    from page.peer_layers import ncnn_run, ncnn_ways
    from page.peers import problem_of

    problem = problem_of(descriptor)
    ways = list(ncnn_ways(problem))
    # With many channels, only its two large tiles can run the fewest instructions.
    if ("winograd_convolution",) in ways and len(problem.image) >= 16:
        ways = [way for way in ways if "winograd23_convolution" in way]
    return (ncnn_run(problem, disabled) for disabled in ways)


def main() -> None:
    side, kind, *descriptors = sys.argv[1:]
    for descriptor in descriptors:
        for run in {"tilefold": tilefold_runs, "ncnn": ncnn_runs}[side](descriptor, kind):
            os.getppid()
            run()
            os.getppid()
            print(descriptor)


if __name__ == "__main__":
    main()
