"""Networks on NumPy's arrays."""

import gc
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilefold
from test_signals import interrupt, ones


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def result_of(build, *arrays):
    """`build` takes the network and a value for each array."""
    net = tilefold.Network()
    net.output(build(net, *(net.input(x.ndim, x.dtype) for x in arrays)))
    return net(*arrays)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-5)


def residual_block(rng):
    """The network, and a function that does the same layer by layer."""
    w, net = normal(rng, 8, 8, 3, 3) / 8, tilefold.Network()
    x = net.input(4)
    net.label("block")
    net.output((net.conv(x, w, padding=1) + x).apply("relu"))
    return net, lambda x: np.maximum(tilefold.conv(x, w, padding=1) + x, 0)


ROW = np.linspace(1, 2, 7, dtype=np.float32)

# Each works on values and on arrays alike.
EXPRESSIONS = [
    lambda x, y: (x + y) * 2 - y / 3,
    lambda x, y: 1 - x * y + (np.float32(2) + -x) / (y**2 + 1),
    lambda x, y: 3 / (x * x + 1) + ROW * x - (ROW - y) + ROW / (y * y + 1) + x / ROW,
    lambda x, y: x @ y.transpose(0, 2, 1) @ np.ones((4, 2), np.float32),
    lambda x, y: ROW[None, :6] @ x,
    lambda x, y: x.transpose().reshape(-1, 2),
    lambda x, y: x.transpose((0, 3, 1, 2)).reshape([2, 7, -1]),
    lambda x, y: x[1:, ::2, -2 : 10**30, ::-3],
    lambda x, y: x[-1, None, ..., 2],
    lambda x, y: x[0, -2, 1, 3],
]


@pytest.mark.parametrize("index", range(len(EXPRESSIONS)))
def test_operators_follow_numpy(rng, index):
    expression, x, y = EXPRESSIONS[index], normal(rng, 2, 3, 6, 7), normal(rng, 3, 1, 7)
    if index == 3:
        y = normal(rng, 3, 4, 7)
    assert_close(result_of(lambda net, *values: expression(*values), x, y), expression(x, y))


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.1)


def test_each_method(rng):
    x, w, gain = normal(rng, 2, 4, 5, 6), normal(rng, 4, 2, 3, 3), normal(rng, 4)
    gains, matrix, eps = gain[:, None, None], normal(rng, 4, 6), {"epsilon": 0.1}
    conv = {"stride": (1, 2), "padding": 1, "dilation": 2, "groups": 2}
    pool = {"stride": 2, "padding": 1, "ceil_mode": True}
    cases = [
        (lambda n, v: n.conv(v, w, gain, **conv), tilefold.conv(x, w, gain, **conv)),
        (
            lambda n, v: n.conv_transpose(v, w, output_padding=1, **conv),
            tilefold.conv_transpose(x, w, output_padding=1, **conv),
        ),
        (lambda n, v: n.linear(v, matrix, gain), x @ matrix.T + gain),
        (lambda n, v: n.max_pool(v, 3, **pool), tilefold.max_pool(x, 3, **pool)),
        (
            lambda n, v: n.avg_pool(v, 3, count_include_pad=False, **pool),
            tilefold.avg_pool(x, 3, count_include_pad=False, **pool),
        ),
        (lambda n, v: n.lrn(v, 3, alpha=0.5), tilefold.lrn(x, 3, alpha=0.5)),
        (lambda n, v: n.softmax(v, 1), tilefold.softmax(x, 1)),
        (lambda n, v: v.apply("clip", 0, 1).apply("mul", gain), x.clip(0, 1) * gains),
        (lambda n, v: v.apply("max", n.constant(gains)), np.maximum(x, gains)),
        (
            lambda n, v: n.batch_norm(v, gain, gain**2, shift=gain, **eps),
            (x - gains) / np.sqrt(gains**2 + 0.1) + gains,
        ),
        (lambda n, v: n.instance_norm(v, gain, **eps), standardised(x, (2, 3)) * gains),
        (lambda n, v: n.group_norm(v, 1, **eps), standardised(x, (1, 2, 3))),
        (lambda n, v: n.layer_norm(v, axis=(1, 2), **eps), standardised(x, (1, 2))),
        (lambda n, v: n.rms_norm(v, **eps), x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1)),
        (lambda n, v: n.sum(v, (0, -1)), x.sum((0, -1))),
        (lambda n, v: n.mean(v, 2, keepdims=True), x.mean(2, keepdims=True)),
        (lambda n, v: n.resize(v, scale=(2, 1)), x.repeat(2, 2)),
        (lambda n, v: n.resize(v, size=(5, v.extent(3) * 3)), x.repeat(3, 3)),
        (
            lambda n, v: n.resize(v, size=(5, 3), mode="linear", coordinates="half_pixel"),
            (x[..., ::2] + x[..., 1::2]) / 2,
        ),
        (lambda n, v: n.concat(n.split(v, 3, 2)[::-1], 2), x[:, :, [4, 2, 3, 0, 1]]),
        (
            lambda n, v: n.pad(v, [(1, 0), (2, 3)], "reflect"),
            np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 3)], "reflect"),
        ),
        (
            lambda n, v: n.pixel_shuffle(v, 2),
            x.reshape(2, 2, 2, 5, 6).transpose(0, 3, 1, 4, 2).reshape(2, 1, 10, 12),
        ),
    ]
    for build, expected in cases:
        assert_close(result_of(build, x), expected)


def test_sizes_follow_python():
    def sizes(n, least, most):
        return [n + 1, 20 - n, 2 * n, -n // 3 + 9, 30 // n, n % 4, 30 % n, least(n, 6), most(n, 6)]

    net = tilefold.Network()
    x, ruler = net.input(1), net.constant(np.arange(40, dtype=np.float32))
    for size in sizes(x.extent(0), lambda a, b: a.min(b), lambda a, b: a.max(b)):
        net.output(ruler[:size])
    for n in (5, 7):
        assert [len(y) for y in net(np.ones(n, np.float32))] == sizes(n, min, max)
    with pytest.raises(TypeError, match="no value until a call"):
        _ = tilefold.Network().input(1).extent(0) == 3


def test_int8_layers(rng):
    x = rng.integers(0, 256, (1, 4, 5, 5), np.uint8)
    w = rng.integers(-9, 9, (3, 4, 3, 3), np.int8)
    scales = {"input_scale": 0.5, "input_zero_point": 7, "weight_scale": [1, 2, 0.25]}
    y = result_of(lambda n, v: n.convert(n.conv(v, w, **scales), np.int8, output_scale=64), x)
    expected = tilefold.conv(x, w, output_scale=64, dtype=np.int8, **scales)
    np.testing.assert_array_equal(y, expected, strict=True)


def test_any_size_and_layout(rng):
    net, plain = residual_block(rng)
    for x in (normal(rng, 2, 8, 5, 6), normal(rng, 1, 9, 4, 8).transpose(0, 3, 1, 2)):
        assert net.output_shapes(x) == [x.shape]
        net.prepare(x)
        assert_close(y := net(x), plain(x))
        assert y.strides[1:] == x.strides[1:]


def test_several_outputs_and_out(rng):
    net, x = tilefold.Network(), normal(rng, 3, 4)
    value = net.input(2)
    net.output(value * 2)
    net.output(net.convert(value.transpose(), np.float16))
    out = np.empty((4, 3), np.float32).T, np.empty((4, 6), np.float16)[:, ::2]
    for results in (net(x), given := net(x, out=out)):
        np.testing.assert_array_equal(results[0], x * 2, strict=True)
        np.testing.assert_array_equal(results[1], x.T.astype(np.float16), strict=True)
    assert given[0] is out[0]
    with pytest.raises(ValueError, match="an array for each of the 2 outputs, but has 1"):
        net(x, out=out[0])
    with pytest.raises(ValueError, match="output"):
        net(x + 1, out=(out[0], out[1][1:]))
    np.testing.assert_array_equal(out[0], x * 2)


def test_steps_and_their_times(rng):
    (net, plain), x = residual_block(rng), normal(rng, 1, 8, 5, 5)
    (step,), (timed,) = net.steps(x), net.profile(x, out=(out := np.empty_like(x)))
    assert (step.label, step.operations, step.seconds) == ("block", "conv + add + relu", 0)
    assert str(step) == f"block: conv + add + relu ({step.plan})"
    assert [node.ndim for node in step.nodes] == [4] * 3
    assert timed.seconds > 0
    assert_close(out, plain(x))


def test_errors_leave_the_network_usable(rng):
    (net, plain), x = residual_block(rng), normal(rng, 1, 8, 5, 5)
    other = tilefold.Network()
    value = other.input(4)
    for kind, message, act in [
        (ValueError, "block.*8.* 5", lambda: net(x[:, :5])),
        (ValueError, "input", lambda: net(x, x)),
        (TypeError, "an input must be float32", lambda: net(x.astype(float))),
        (ValueError, "another network", lambda: net.softmax(value)),
        (TypeError, "takes values, but got ndarray", lambda: net.softmax(x)),
        (ValueError, "there is no post-op 'rulu'", lambda: value.apply("rulu")),
        (ValueError, "pairs", lambda: other.pad(value, [1, 1])),
        (ValueError, "neighbours", lambda: other.layer_norm(value, axis=(1, 3))),
        (IndexError, "5 axes", lambda: value[0, 0, 0, 0, 0]),
        (TypeError, "not iterable", lambda: list(value)),
    ]:
        with pytest.raises(kind, match=message):
            act()
    assert_close(net(x), plain(x))
    with pytest.raises(ValueError, match="can no longer change"):
        net.input(1)


def test_a_value_keeps_its_network_alive():
    value = tilefold.Network().input(3)
    gc.collect()
    assert (value + value)[0].ndim == 2


def test_many_threads_get_the_same_bits(rng):
    net, _ = residual_block(rng)
    inputs = [normal(rng, 1, 8, 4 + i % 3, 9) for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(net, inputs))
    tilefold.set_num_threads(1)
    for x, y in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(net(x), y)


@pytest.mark.skipif(tilefold.isa() == "interpreter", reason="the call is too long")
@pytest.mark.skipif(sys.platform != "linux", reason="its timer is Linux's")
def test_ctrl_c_stops_a_call():
    net, taps = tilefold.Network(), 1 << 14
    net.output(net.conv(net.input(3), ones(16, 16, taps), algorithm="direct"))
    net(ones(1, 16, taps))
    start = time.process_time()
    interrupt(lambda: net(ones(1, 16, 1 << 20)))  # It has 2^42 multiplications.
    assert time.process_time() - start < 20
    assert (net(ones(1, 16, taps)) == 16 * taps).all()
