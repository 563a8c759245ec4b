"""Signal handlers run during long calls, and one that raises stops the call."""

import contextlib
import os
import signal
import sys
import threading

import numpy as np
import pytest

import tilefold
from reference import assert_exact

pytestmark = pytest.mark.skipif(tilefold.isa() == "interpreter", reason="the calls are too long")

UNWRITTEN = np.float32(-7)


def ones(*shape):
    return np.broadcast_to(np.float32(1), shape)


def unwritten(*shape):
    return np.full(shape, UNWRITTEN)


@contextlib.contextmanager
def handling(handler):
    """Once this process has computed for a moment, which only the call inside makes it do."""
    earlier = signal.signal(signal.SIGVTALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.04)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def press_ctrl_c():
    raise KeyboardInterrupt


def interrupt(call):
    with pytest.raises(KeyboardInterrupt), handling(press_ctrl_c):
        call()


@pytest.fixture
def wide():
    """A layer that takes 2^18 multiplications for an output."""
    return tilefold.Conv(ones(16, 16, 1 << 14), algorithm="direct")


def long_input(outputs):
    return ones(1, 16, outputs + (1 << 14) - 1)


# Each would take seconds, or much longer.
LONG_CALLS = {
    "data": lambda out: tilefold.conv_backward_data(
        ones(1, 256, 1 << 16),
        ones(256, 16, 4097),
        out.shape,
        padding=2048,
        algorithm="direct",
        out=out,
    ),
    "weights": lambda out: tilefold.conv_backward_weights(
        ones(1 << 20, 1, 1), ones(1 << 20, 16, 1 << 16), out.shape, out=out
    ),
    "pool": lambda out: tilefold.max_pool(
        ones(1, 16, (1 << 19) + 65535), 1 << 19, stride=1, out=out
    ),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_function(name, threads):
    tilefold.set_num_threads(threads)
    out = unwritten(1, 1 << 16, 16).transpose(0, 2, 1)
    interrupt(lambda: LONG_CALLS[name](out))
    assert (out == UNWRITTEN).any()


def test_ctrl_c_stops_a_layer_which_then_works(wide):
    x, out = long_input(1 << 17), unwritten(1, 16, 1 << 17)
    references = sys.getrefcount(x), sys.getrefcount(out)
    interrupt(lambda: wide(x, out=out))
    assert (out == UNWRITTEN).any()
    assert (sys.getrefcount(x), sys.getrefcount(out)) == references
    wide.set_weights(2 * ones(16, 16, 1 << 14))
    assert_exact(wide(long_input(3)), (1 << 19) * ones(1, 16, 3))


def test_a_handler_may_use_the_layer_and_let_the_call_finish(wide):
    tilefold.set_num_threads(2)
    seen, tiny = [], 1e-320

    def look():
        seen.append(((out == UNWRITTEN).any(), tiny * 2 > 0, wide(long_input(1))[0, 0, 0]))
        if seen[0][0]:
            with pytest.raises(RuntimeError, match="a signal handler cannot set the weights"):
                wide.set_weights(ones(16, 16, 1 << 14))

    outputs = 1 << 10
    while not seen or not seen[0][0]:  # Until the call is long enough on this machine.
        assert outputs < 1 << 18
        outputs *= 2
        seen.clear()
        out = unwritten(1, 16, outputs)
        with handling(look):
            wide(long_input(outputs), out=out)
    assert seen == [(True, True, 1 << 18)]
    assert_exact(out, (1 << 18) * ones(*out.shape))


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_long_call_holds_up_no_fork(wide):
    out, weights, statuses = unwritten(1, 16, 1 << 17), ones(16, 16, 1 << 14), []

    def fork_and_press_ctrl_c():
        while (out == UNWRITTEN).all():
            pass
        if (child := os.fork()) == 0:
            signal.alarm(20)
            wide.set_weights(weights)
            os._exit(0 if wide(long_input(1))[0, 0, 0] == 1 << 18 else 1)
        statuses.append(os.waitpid(child, 0)[1])
        signal.raise_signal(signal.SIGUSR1)

    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    other = threading.Thread(target=fork_and_press_ctrl_c)
    other.start()
    with pytest.raises(KeyboardInterrupt):
        wide(long_input(1 << 17), out=out)
    other.join()
    signal.signal(signal.SIGUSR1, earlier)
    assert statuses == [0]
    assert (out == UNWRITTEN).any()


def test_ctrl_c_ends_a_wait_for_another_threads_call(wide):
    tilefold.set_num_threads(1)
    out, weights = unwritten(1, 16, 1 << 13), 2 * ones(16, 16, 1 << 14)
    other = threading.Thread(target=lambda: wide(long_input(1 << 13), out=out))
    other.start()
    while (out == UNWRITTEN).all():
        pass
    interrupt(lambda: wide.set_weights(weights))
    other.join()
    assert_exact(wide(long_input(1)), (1 << 18) * ones(1, 16, 1))


def window_sums(x, window):
    """Of each square that lies within the last two axes."""
    for _ in range(2):
        sums = np.cumsum(np.pad(x, [(0, 0), (0, 0), (0, 0), (1, 0)]), axis=3, dtype=np.float64)
        x = (sums[..., window:] - sums[..., :-window]).swapaxes(2, 3)
    return x


def test_huge_windows_are_right_although_their_work_is_cut_for_signals(rng):
    x = rng.integers(0, 4, (1, 16, 239, 239)).astype(np.float32)
    means = tilefold.avg_pool(x, 200, stride=1)
    np.testing.assert_allclose(means, window_sums(x, 200) / 200**2, rtol=1e-6)

    x = rng.integers(0, 4, (1, 1, 1100, 1100)).astype(np.float32)
    squares = window_sums(np.pad(x * x, [(0, 0), (0, 0), (150, 150), (150, 150)]), 301)
    y = tilefold.lrn(x, 301, alpha=1, beta=1, k=1, within_channel=True)
    np.testing.assert_allclose(y, x / (1 + squares / 301**2), rtol=1e-5)
