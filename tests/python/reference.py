"""Convolution in NumPy and float64, and the data and comparisons that go with it."""

import numpy as np


def conv(x, w, bias=None, *, stride=1, padding=0, dilation=1, groups=1):
    """One matrix product for each tap. `padding` is an int or a pair for each axis."""
    x, w = np.asarray(x, np.float64), np.asarray(w, np.float64)
    rank = x.ndim - 2
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    x = np.pad(x, [(0, 0), (0, 0), *np.broadcast_to(padding, (rank, 2))])
    size = (np.array(x.shape[2:]) - (np.array(w.shape[2:]) - 1) * dilation - 1) // stride + 1

    x = x.reshape(len(x), groups, w.shape[1], *x.shape[2:])
    grouped = w.reshape(groups, -1, *w.shape[1:])
    y = 0
    for tap in np.ndindex(w.shape[2:]):
        start = tap * dilation
        window = map(slice, start, start + (size - 1) * stride + 1, stride)
        y = y + np.einsum("ngc...,goc->ngo...", x[(..., *window)], grouped[(..., *tap)])
    y = y.reshape(len(x), len(w), *size)
    return y if bias is None else y + np.reshape(bias, (-1, *[1] * rank))


def integers(rng, *shape):
    """Values whose sums are exact in float32, in any order."""
    return rng.integers(-4, 5, shape).astype(np.float32)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


def assert_exact(actual, expected):
    assert actual.dtype == np.float32
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(actual, expected)


def assert_close(actual, expected):
    """What Winograd promises, which direct convolution meets with room to spare."""
    assert actual.dtype == np.float32
    assert actual.shape == expected.shape
    error = actual - expected
    assert np.linalg.norm(error) <= 2e-5 * np.linalg.norm(expected)
    assert np.abs(error).max() <= 1e-4 * np.abs(expected).max()
