import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import reference
import tilefold
from reference import assert_exact, integers, normal


def test_thread_count():
    default = tilefold.get_num_threads()
    assert 1 <= default <= len(os.sched_getaffinity(0))
    tilefold.set_num_threads(default + 2)
    assert tilefold.get_num_threads() == default + 2
    tilefold.set_num_threads(0)
    assert tilefold.get_num_threads() == default


def test_the_same_bits_at_every_thread_count(rng):
    x, layer = normal(rng, 2, 32, 30, 30), tilefold.Conv(normal(rng, 48, 32, 3, 3))
    results = set()
    for count in (1, 2, 5):
        tilefold.set_num_threads(count)
        results.add(layer(x).tobytes())
    assert len(results) == 1


def test_many_threads_share_a_layer(rng):
    w = integers(rng, 24, 8, 3, 3)
    inputs = [integers(rng, 1, 8, size, 20) for size in rng.integers(3, 30, 40)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(tilefold.Conv(w, algorithm="direct"), inputs)
    for x, y in zip(inputs, results, strict=True):
        assert_exact(y, reference.conv(x, w))


def test_a_call_releases_the_gil(rng):
    x, layer = normal(rng, 1, 32, 64, 64), tilefold.Conv(normal(rng, 32, 32, 3, 3))
    out = layer(x)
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
            layer(x, out=out)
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
