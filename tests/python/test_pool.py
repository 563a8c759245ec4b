"""Pooling and its gradients."""

import numpy as np
import pytest

import tilefold
from reference import Taps, assert_close, assert_exact, channels_last, integers, is_channels_last


def windows(x, kernel, **options):
    """What each tap reads, with NaN for padding, on a new first axis."""
    taps = Taps(x.shape, (1, 1, *kernel), **options)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *taps.padding], constant_values=np.nan)
    return np.stack([padded[window] for _, window in taps.windows(taps.output_size)])


CASES = [
    ((3,), {"stride": 2, "padding": 1}),
    ((2, 3), {"stride": (1, 2), "padding": [(1, 0), (0, 2)]}),
    ((2, 2, 3), {"stride": 1, "dilation": (1, 3, 2)}),
]


@pytest.mark.parametrize(("kernel", "options"), CASES, ids=str)
def test_forward_and_backward(rng, kernel, options):
    x = integers(rng, 2, 5, *(6, 7, 8)[: len(kernel)])
    x += rng.permutation(x.size).reshape(x.shape) * 16  # No ties.
    taps = windows(x, kernel, **options)
    grad_out = np.abs(integers(rng, *taps.shape[1:]))

    y = tilefold.max_pool(x, kernel, **options)
    assert_exact(y, np.nanmax(taps, 0))
    expected = np.array([grad_out[y == value].sum() for value in x.flat]).reshape(x.shape)
    assert_exact(tilefold.max_pool_backward(grad_out, x, kernel, **options), expected)

    for padded, mean in [(True, np.nansum(taps, 0) / len(taps)), (False, np.nanmean(taps, 0))]:
        assert_close(tilefold.avg_pool(x, kernel, count_include_pad=padded, **options), mean)
        grad_x = tilefold.avg_pool_backward(
            grad_out, x.shape, kernel, count_include_pad=padded, **options
        )
        assert np.vdot(grad_x, x.astype(float)) == pytest.approx(np.vdot(grad_out, mean), rel=1e-6)


def test_defaults_whole_axes_and_ceil_mode(rng):
    x = channels_last(integers(rng, 2, 5, 6, 7))
    assert_exact(tilefold.max_pool(x, 2), windows(x, (2, 2), stride=2).max(0))
    assert is_channels_last(tilefold.max_pool(x, 2))
    assert_close(tilefold.avg_pool(x, None), x.mean((2, 3), keepdims=True))
    assert_exact(tilefold.max_pool(x, (None, 1)), x.max(2, keepdims=True))
    assert tilefold.max_pool(x, 2, ceil_mode=True).shape == (2, 5, 3, 4)


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8, np.int32])
def test_types(rng, dtype):
    x = np.abs(integers(rng, 1, 3, 8)).astype(dtype)
    taps = windows(x, (2,), stride=2)
    np.testing.assert_array_equal(tilefold.max_pool(x, 2), taps.max(0).astype(dtype), strict=True)
    assert_exact(tilefold.avg_pool(x, 2, dtype=np.float32), taps.mean(0))


def test_post_ops_take_new_operands(rng):
    x = integers(rng, 1, 3, 8)
    for operand in [integers(rng, 1, 3, 4), integers(rng, 1, 3, 4), 2]:
        y = tilefold.max_pool(x, 2, post_ops=[("sub", operand), "relu"])
        assert_exact(y, np.maximum(tilefold.max_pool(x, 2) - operand, 0))


X = np.zeros((1, 2, 6, 6), np.float32)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"kernel_size": -1}, ValueError, "kernel_size must be positive"),
        ({"kernel_size": 2.0}, TypeError, "kernel_size takes integers"),
        ({"kernel_size": 7}, ValueError, "window spans 7"),
        ({"kernel_size": (2, 2, 2)}, ValueError, "3 spatial axes"),
        ({"stride": 0}, ValueError, "stride"),
        ({"padding": "same"}, ValueError, "padding must be 'valid' or integers"),
        ({"ceil_mode": 1}, TypeError, "ceil_mode must be True or False"),
        ({"post_ops": ["rellu"]}, ValueError, "no post-op"),
        ({"post_ops": ["sum"]}, ValueError, "needs out="),
        ({"out": X.copy()}, ValueError, "shape"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=f"pool: .*{message}"):
        tilefold.max_pool(**{"x": X, "kernel_size": 2, **arguments})


def test_a_wrong_input_shape_is_refused_before_it_is_allocated():
    with pytest.raises(ValueError, match="gradient has shape"):
        tilefold.avg_pool_backward(X, (1, 2, 2**20, 2**20), 2)
    with pytest.raises(ValueError, match="the input's shape"):
        tilefold.avg_pool_backward(X[..., :3, :3], (1, 2, 7, 7), 2, out=X.copy())
