import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import reference
import tilefold
from problems import Problem
from reference import assert_exact, integers, normal


def assert_same_bits(compute):
    results = set()
    for count in (1, 2, 5):
        tilefold.set_num_threads(count)
        results.add(b"".join(array.tobytes() for array in compute()))
    assert len(results) == 1


def test_thread_count():
    default = tilefold.get_num_threads()
    assert 1 <= default <= len(os.sched_getaffinity(0))
    tilefold.set_num_threads(default + 2)
    assert tilefold.get_num_threads() == default + 2
    tilefold.set_num_threads(0)
    assert tilefold.get_num_threads() == default


def test_the_same_bits_at_every_thread_count(rng):
    x, layer = normal(rng, 2, 32, 30, 30), tilefold.Conv(normal(rng, 48, 32, 3, 3))
    assert_same_bits(lambda: [layer(x)])


@pytest.mark.parametrize(
    ("weight_shape", "options"),
    [
        ((32, 32, 3, 3), {"algorithm": "winograd"}),
        ((32, 32, 3, 3), {"algorithm": "direct"}),
        ((32, 32, 3, 3), {"stride": 2}),
        ((32, 1, 3, 3), {"groups": 32}),
        ((32, 24, 4, 4), {"stride": 2, "transposed": True}),
    ],
    ids=str,
)
def test_gradients_have_the_same_bits_at_every_thread_count(rng, weight_shape, options):
    problem = Problem.make(rng, normal, (5, 32, 30, 30), weight_shape, **options)
    assert_same_bits(lambda: [problem.forward(), *problem.gradients()])


@pytest.mark.parametrize("within_channel", [False, True])
def test_lrn_has_the_same_bits_at_every_thread_count(rng, within_channel):
    grad_out, x = normal(rng, 2, 3, 40, 50, 50)
    options = {"size": 5, "alpha": 1, "within_channel": within_channel}
    assert_same_bits(
        lambda: [tilefold.lrn(x, **options), tilefold.lrn_backward(grad_out, x, **options)]
    )


def test_many_threads_share_the_cached_layers(rng):
    problems = [Problem.make(rng, integers, (1, 4, size, 9), (6, 4, 2, 3)) for size in range(2, 22)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda problem: problem.gradients(algorithm="direct"), problems)
    for problem, gradients in zip(problems, results, strict=True):
        for pair in zip(gradients, problem.expected_gradients(), strict=True):
            assert_exact(*pair)


def test_calls_that_race_with_set_weights_see_one_whole_set():
    x, w = np.ones((1, 128, 6, 6), np.float32), np.ones((128, 128, 3, 3), np.float32)
    versions = [(value * w, value * w[:, 0, 0, 0]) for value in (1, 2, 3)]
    layer = tilefold.Conv(*versions[0], algorithm="direct")

    def write_or_read(task):
        return layer.set_weights(*versions[task % 3]) if task % 2 else tuple(np.unique(layer(x)))

    with ThreadPoolExecutor(4) as pool:
        seen = set(pool.map(write_or_read, range(300)))
    assert seen == {None, *((value * (128 * 9 + 1),) for value in (1, 2, 3))}


def test_many_threads_share_a_layer(rng):
    w = integers(rng, 24, 8, 3, 3)
    inputs = [integers(rng, 1, 8, size, 20) for size in rng.integers(3, 30, 40)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(tilefold.Conv(w, algorithm="direct"), inputs)
    for x, y in zip(inputs, results, strict=True):
        assert_exact(y, reference.conv(x, w))


@pytest.mark.parametrize("name", ["layer", "set_weights", "data", "weights", "lrn", "lrn_backward"])
def test_a_call_releases_the_gil(rng, name):
    x, w = normal(rng, 1, 32, 64, 64), normal(rng, 32, 32, 3, 3)
    layer = tilefold.Conv(w)
    call = {
        "layer": lambda: layer(x),
        "set_weights": lambda: layer.set_weights(w),
        "data": lambda: tilefold.conv_backward_data(x, w, x.shape, padding=1),
        "weights": lambda: tilefold.conv_backward_weights(x, x, w.shape, padding=1),
        "lrn": lambda: tilefold.lrn(x, 5),
        "lrn_backward": lambda: tilefold.lrn_backward(x, x, 5),
    }[name]
    gate = threading.Lock()
    gate.acquire()
    other = threading.Thread(target=gate.acquire)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the other thread runs only if this one lets go of the GIL.
    try:
        other.start()
        gate.release()
        deadline = time.monotonic() + 10
        while other.is_alive() and time.monotonic() < deadline:
            call()
        assert not other.is_alive()
    finally:
        sys.setswitchinterval(interval)


def test_a_forked_child_can_use_the_pool():
    program = """
import os, signal, numpy as np, tilefold
tilefold.set_num_threads(2)
x = np.ones((1, 32, 64, 64), np.float32)
layer = tilefold.Conv(np.ones((32, 32, 3, 3), np.float32))
y = layer(x)
if os.fork() == 0:
    signal.alarm(30)
    os._exit(0 if np.array_equal(layer(x), y) else 1)
print(os.wait()[1])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0\n"


def test_a_child_forked_during_training_can_train():
    program = """
import os, signal, threading, numpy as np, tilefold
signal.alarm(60)
x, w = np.ones((1, 128, 3, 3), np.float32), np.ones((128, 128, 3, 3), np.float32)
layer, versions, done = tilefold.Conv(w, algorithm="direct"), [w, 2 * w], threading.Event()

def write():
    for version in versions:
        layer.set_weights(version)

def read():
    y = layer(x)
    tilefold.lrn(tilefold.conv_backward_data(y, w, x.shape), 3)
    return np.unique(y).tolist()

def repeat(work):
    while not done.is_set():
        work()

read()
threads = [threading.Thread(target=repeat, args=[work]) for work in (write, read)]
for thread in threads:
    thread.start()
statuses = set()
for _ in range(12):
    if os.fork() == 0:
        signal.alarm(4)
        whole = read() in ([1152], [2304])
        write()
        os._exit(0 if whole and read() == [2304] else 1)
    statuses.add(os.wait()[1])
done.set()
print(statuses)
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program]
    assert subprocess.check_output(command, stderr=subprocess.STDOUT, text=True) == "{0}\n"
