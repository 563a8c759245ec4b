"""Copies between layouts and types, and blocked arrays in every operation."""

import pickle

import numpy as np
import pytest

import tilefold
from reference import VIEWS, assert_exact, integers, is_channels_last, normal


@pytest.mark.parametrize("view", VIEWS)
def test_layouts(rng, view):
    x = VIEWS[view](normal(rng, 2, 6, 7, 8))
    last = tilefold.reorder(x, layout="channels_last")
    first = tilefold.reorder(last, layout="channels_first")
    assert is_channels_last(last)
    assert is_channels_last(tilefold.reorder(last))
    assert first.flags.c_contiguous
    assert_exact(first, x)


@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (2, 3, 4, 5, 6)], ids=str)
def test_any_rank(rng, shape):
    x = np.asarray(normal(rng, *shape))
    np.testing.assert_array_equal(tilefold.reorder(x, dtype="f2"), x.astype("f2"), strict=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_quantising_and_back(rng, axis):
    x = 100 * normal(rng, 3, 3, 3)
    scale, zero_point = np.array([0.25, 1, 8]), np.array([0, 128, 200])
    s, z = (np.moveaxis(values[:, None, None], 0, axis) for values in (scale, zero_point))
    q = tilefold.reorder(x, output_scale=scale, output_zero_point=zero_point, axis=axis, dtype="u1")
    np.testing.assert_array_equal(q, np.clip(np.rint(x / s + z), 0, 255).astype("u1"), strict=True)
    back = tilefold.reorder(q, input_scale=scale, input_zero_point=zero_point, axis=axis)
    assert_exact(back, (q - z) * s)
    assert tilefold.reorder(q, input_scale=1, output_scale=2).dtype == np.uint8


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize("spatial", [(), (5,), (3, 4, 5)], ids=str)
def test_blocks_are_padded_with_zeros(rng, block, spatial):
    x = normal(rng, 2, 27, *spatial)
    blocked = tilefold.reorder(x, layout=f"blocked{block}")
    padded = np.concatenate([x, np.zeros((2, 5, *spatial), np.float32)], 1)
    assert blocked.channels == 27
    assert_exact(blocked.array, np.moveaxis(padded.reshape(2, -1, block, *spatial), 2, -1))
    assert_exact(tilefold.reorder(pickle.loads(pickle.dumps(blocked)), layout="channels_first"), x)
    assert_exact(tilefold.reorder(tilefold.Blocked(blocked.array), layout="channels_last"), padded)


W = np.ones((11, 11, 1, 1), np.float32)
OPERATIONS = {
    "conv": lambda x, **out: tilefold.conv(x, W, post_ops=[("add", x)], **out),
    "conv_backward_data": lambda x, **out: tilefold.conv_backward_data(x, W, (2, 11, 6, 6), **out),
    "lrn": lambda x, **out: tilefold.lrn(x, 3, alpha=1, **out),
    "max_pool": lambda x, **out: tilefold.max_pool(x, 2, **out),
    "avg_pool_backward": lambda x, **out: tilefold.avg_pool_backward(x, (2, 11, 12, 12), 2, **out),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_blocked_arguments_and_results(rng, name):
    x, operation = integers(rng, 2, 11, 6, 6), OPERATIONS[name]
    expected = tilefold.reorder(operation(x), layout="blocked8").array
    assert_exact(operation(tilefold.reorder(x, layout="blocked8")).array, expected)
    out = tilefold.Blocked(np.full_like(expected, np.nan), 11)
    assert operation(x, out=out) is out
    assert_exact(out.array, expected)


X = np.zeros((2, 3, 8), np.float32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"layout": "nhwc"}, "layout must be one of"),
        ({"layout": "channels_last", "out": X.copy()}, "cannot be given with out"),
        ({"x": X[0, 0], "layout": "blocked8"}, "no axis for channels"),
        ({"input_scale": [1, 2]}, "2 scales"),
        ({"input_scale": [1, 2], "axis": -4}, "axis -4"),
        ({"output_zero_point": 128, "dtype": "int8"}, "-128 to 127"),
        ({"out": X}, "overlaps"),
        ({"out": X[:1].copy()}, "shape"),
    ],
)
def test_value_errors(arguments, message):
    with pytest.raises(ValueError, match=f"reorder: .*{message}"):
        tilefold.reorder(**{"x": X, **arguments})


def test_bad_blocks():
    for array in [X[0], X[..., :4], X[..., ::-1]]:
        with pytest.raises(ValueError, match="8 or 16"):
            tilefold.Blocked(array)
    for channels in [16, 25]:
        with pytest.raises(ValueError, match="hold 17 to 24"):
            tilefold.Blocked(X, channels)
    with pytest.raises(TypeError, match="array must be a NumPy or DLPack array"):
        tilefold.Blocked([1])
