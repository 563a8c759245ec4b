"""Softmax against its formula in float64."""

import numpy as np
import pytest

import tilefold
from reference import VIEWS, assert_exact, is_channels_last, normal


def formula(x, axis=-1):
    powers = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@pytest.mark.parametrize("view", VIEWS)
def test_every_axis_of_every_view(rng, view):
    x = VIEWS[view](normal(rng, 2, 30, 7, 50))
    for axis in range(-4, 4):
        y = tilefold.softmax(x, axis=axis)
        np.testing.assert_allclose(y, formula(x, axis), rtol=2e-6)
        assert_exact(y, tilefold.softmax(x.copy(), axis))


@pytest.mark.parametrize("shape", [(5,), (0, 3), (3, 0), (2, 3, 4, 5, 6)], ids=str)
def test_the_last_axis_is_the_default(rng, shape):
    x = normal(rng, *shape)
    y = tilefold.softmax(x)
    assert (y.shape, y.dtype) == (shape, np.float32)
    np.testing.assert_allclose(y, formula(x) if x.size else x, rtol=2e-6)


def test_a_result_has_the_layout_and_type_of_x(rng):
    x = normal(rng, 2, 21, 6, 7).astype(np.float16)
    y = tilefold.softmax(x, 1, dtype=np.float32)
    last = tilefold.softmax(tilefold.reorder(x, layout="channels_last"), 1)
    blocked = tilefold.softmax(tilefold.reorder(x, layout="blocked16"), 1)
    assert y.flags.c_contiguous
    assert is_channels_last(last)
    assert (last.dtype, blocked.array.shape) == (np.float16, (2, 2, 6, 7, 16))
    np.testing.assert_allclose(y, formula(x, 1), rtol=2e-6)
    np.testing.assert_array_equal(last, y.astype(np.float16))
    np.testing.assert_array_equal(tilefold.reorder(blocked, layout="channels_first"), last)


def test_in_place(rng):
    x = normal(rng, 5, 100)
    expected = tilefold.softmax(x)
    assert tilefold.softmax(x, out=x) is x
    assert_exact(x, expected)


def test_a_long_row_loses_no_accuracy(rng):
    x = normal(rng, 3_000_000)
    expected = formula(x)
    assert np.linalg.norm(tilefold.softmax(x) - expected) < 3e-7 * np.linalg.norm(expected)


X = np.zeros((3, 3), np.float32)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"x": X, "axis": 2}, ValueError, r"axis is 2, .* \(3, 3\) it must be -2 to 1"),
        ({"x": X, "axis": None}, TypeError, "axis"),
        ({"x": np.zeros((), np.float32)}, ValueError, "at least one axis"),
        ({"x": X.astype(np.int8)}, ValueError, "must be f32, bf16 or f16"),
        ({"x": X, "out": X.T}, ValueError, "the output overlaps the input"),
    ],
)
def test_errors_name_their_cause(arguments, error, cause):
    with pytest.raises(error, match=f"softmax: .*{cause}"):
        tilefold.softmax(**arguments)
