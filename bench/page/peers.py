"""Times the peers that have Winograd, in turn with Tilefold on one thread."""

import ctypes
import os
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from statistics import median

import numpy as np

from .command import NETWORKS, PASSES, Command, Row, batch_of, descriptor_of, medians, ratio
from .peer_layers import Layer, Problem, mnn_layers, ncnn_layers, onednn2_layers
from .results import Figures, Table

Peers = dict[str, Callable[[Problem], Iterator[Layer]]]

PLANAR_SUITES = NETWORKS[: NETWORKS.index("unet3d")]


def available_peers(command: Command) -> Peers:
    os.environ["OMP_NUM_THREADS"] = "1"
    peers: Peers = {f"ncnn {version('ncnn')}": ncnn_layers, f"MNN {version('MNN')}": mnn_layers}
    onednn2 = command.path.with_name("onednn2.so")
    if onednn2.exists() and command.can_run("avx512"):
        library = ctypes.CDLL(str(onednn2))
        library.version.restype = ctypes.POINTER(ctypes.c_int)
        peers["oneDNN {}.{}.{}".format(*library.version()[:3])] = partial(onednn2_layers, library)
    return peers


def problem_of(descriptor: str) -> Problem:
    keys = {"g": 1, "sh": 1, "ph": 0}
    keys |= {key: int(value) for key, value in re.findall(r"([a-z]+)(\d+)", descriptor)}
    draw = np.random.default_rng(1).standard_normal
    return Problem(
        draw((keys["ic"], keys["ih"], keys["ih"]), np.float32),
        draw((keys["oc"], keys["ic"] // keys["g"], keys["kh"], keys["kh"]), np.float32),
        draw((keys["oc"],), np.float32),
        keys["sh"],
        keys["ph"],
    )


def is_right(layer: Layer, problem: Problem) -> bool:
    """Checks the first rows of the last output channel against NumPy."""
    padded = np.pad(
        problem.image[-problem.weights.shape[1] :], [(0, 0), *[(problem.padding,) * 2] * 2]
    )
    windows = np.lib.stride_tricks.sliding_window_view(padded, problem.weights.shape[1:])
    windows = windows[0, :: problem.stride, :: problem.stride]
    expected = np.einsum("yxchw,chw->yx", windows[:8], problem.weights[-1]) + problem.bias[-1]
    return bool(np.linalg.norm(layer.output[-1, :8] - expected) < 1e-3 * np.linalg.norm(expected))


def time_ms(layer: Layer, passes: int) -> float:
    layer.run()
    samples = []
    for _ in range(passes):
        start = time.perf_counter()
        layer.run()
        samples.append(1e3 * (time.perf_counter() - start))
    return median(samples)


def measure_layer(command: Command, peers: Peers, row: Row, passes: int) -> Row:
    descriptor = descriptor_of(row)
    problem = problem_of(descriptor)
    fastest = {}
    for name, make_layers in peers.items():
        layers = list(make_layers(problem))
        if not all(is_right(layer, problem) for layer in layers):
            raise RuntimeError(f"{name} gives a wrong result for {descriptor}")
        fastest[name] = min(layers, key=partial(time_ms, passes=passes))

    def take_turns() -> Row:
        ours = command.bench(descriptor, passes=passes)[0]["ms"]
        theirs = {f"{name} ms": time_ms(layer, passes) for name, layer in fastest.items()}
        return {"name": row["name"], "repeats": row["repeats"], "ms": ours, **theirs}

    return medians([[take_turns()] for _ in range(command.runs)])[0]


def measure(command: Command) -> Table:
    peers = available_peers(command)
    figures: Figures = {name: {} for name in peers}
    for suite in command.chosen(PLANAR_SUITES):
        rows = [
            measure_layer(command, peers, row, max(PASSES[suite], 2))
            for row in command.bench(batch_of(suite), passes=1)
        ]
        for name in peers:
            figures[name][suite] = ratio(rows, f"{name} ms")
    return Table(figures, command.method, list(peers))
