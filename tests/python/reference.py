"""The operations in NumPy and float64, and the data and comparisons that go with them."""

import numpy as np


class Taps:
    """Where each tap of a convolution reads its padded input."""

    def __init__(self, input_shape, weight_shape, stride=1, padding=0, dilation=1, groups=1):
        """`padding` is "same", an int, or a pair for each axis."""
        size, self.kernel, self.groups = np.array(input_shape[2:]), weight_shape[2:], groups
        self.stride, self.dilation = (np.broadcast_to(a, len(size)) for a in (stride, dilation))
        reach = (np.array(self.kernel) - 1) * self.dilation + 1
        if isinstance(padding, str):
            total = np.maximum((size - 1) // self.stride * self.stride + reach - size, 0)
            padding = np.transpose([total // 2, total - total // 2])
        self.padding = np.broadcast_to(padding, (len(size), 2))
        self.output_size = (size + self.padding.sum(1) - reach) // self.stride + 1
        self.inside = (..., *map(slice, self.padding[:, 0], self.padding[:, 0] + size))

    def windows(self, output_size):
        for tap in np.ndindex(self.kernel):
            start = tap * self.dilation
            stop = start + (np.array(output_size) - 1) * self.stride + 1
            yield (..., *tap), (..., *map(slice, start, stop, self.stride))

    def pad(self, x):
        return np.pad(x, [(0, 0), (0, 0), *self.padding])

    def split(self, array, axis):
        """With an axis of groups before `axis`."""
        array = np.asarray(array, np.float64)
        channels = (self.groups, array.shape[axis] // self.groups)
        return array.reshape(*array.shape[:axis], *channels, *array.shape[axis + 1 :])


def conv(x, w, bias=None, **options):
    taps = Taps(np.shape(x), np.shape(w), **options)
    padded, grouped = taps.split(taps.pad(x), 1), taps.split(w, 0)
    y = 0
    for tap, window in taps.windows(taps.output_size):
        y = y + np.einsum("ngc...,goc->ngo...", padded[window], grouped[tap])
    return add_bias(y.reshape(len(x), len(w), *taps.output_size), bias)


def conv_backward_data(grad_out, w, input_shape, **options):
    taps = Taps(input_shape, np.shape(w), **options)
    grad_out, w = taps.split(grad_out, 1), taps.split(w, 0)
    padded = taps.split(taps.pad(np.zeros(input_shape)), 1)
    for tap, window in taps.windows(grad_out.shape[3:]):
        padded[window] += np.einsum("ngo...,goc->ngc...", grad_out, w[tap])
    return padded[taps.inside].reshape(input_shape)


def conv_backward_weights(grad_out, x, weight_shape, **options):
    taps = Taps(x.shape, weight_shape, **options)
    grad_out, padded = taps.split(grad_out, 1), taps.split(taps.pad(x), 1)
    grad_w = taps.split(np.zeros(weight_shape), 0)
    axes = "dhw"[: x.ndim - 2]
    for tap, window in taps.windows(grad_out.shape[3:]):
        grad_w[tap] = np.einsum(f"ngo{axes},ngc{axes}->goc", grad_out, padded[window])
    return grad_w.reshape(weight_shape)


def conv_transpose(x, w, bias=None, output_padding=0, **options):
    x, w = np.asarray(x), np.asarray(w)
    taps = Taps(x.shape, w.shape, **options)
    last = (np.array(x.shape[2:]) - 1) * taps.stride + (np.array(taps.kernel) - 1) * taps.dilation
    size = last + 1 - taps.padding.sum(1) + output_padding
    shape = (len(x), w.shape[1] * taps.groups, *size)
    return add_bias(conv_backward_data(x, w, shape, **options), bias)


def conv_transpose_backward_data(grad_out, w, input_shape, output_padding=0, **options):
    # An output padding of a stride or more gives the convolution extra outputs.
    return conv(grad_out, w, **options)[tuple(map(slice, input_shape))]


def conv_transpose_backward_weights(grad_out, x, weight_shape, output_padding=0, **options):
    return conv_backward_weights(x, grad_out, weight_shape, **options)


def add_bias(y, bias):
    return y if bias is None else y + np.reshape(bias, (-1, *[1] * (y.ndim - 2)))


def window_mean(x, size, within_channel=False, convention="pytorch", mirrored=False):
    long, short = size // 2, (size - 1) // 2
    reach = {"pytorch": (long, short), "onnx": (short, long), "onednn": (short, short)}[convention]
    reach = reach[::-1] if mirrored else reach
    for axis in range(2, x.ndim) if within_channel else [1]:
        padded = np.pad(x, [reach if other == axis else (0, 0) for other in range(x.ndim)])
        x = np.lib.stride_tricks.sliding_window_view(padded, sum(reach) + 1, axis).sum(-1) / size
    return x


def lrn(x, size, alpha, beta=0.75, k=1, **window):
    x = np.asarray(x, np.float64)
    return x * (k + alpha * window_mean(x**2, size, **window)) ** -beta


def lrn_backward(grad_out, x, size, alpha, beta=0.75, k=1, **window):
    x = np.asarray(x, np.float64)
    base = k + alpha * window_mean(x**2, size, **window)
    shared = window_mean(grad_out * x * base ** (-beta - 1), size, mirrored=True, **window)
    return grad_out * base**-beta - 2 * alpha * beta * x * shared


VIEWS = {
    "whole": lambda x: x,
    "channel_slice": lambda x: x[:, 2:5],
    "crop": lambda x: x[:, :, 1:-1, 2:],
    "every_other": lambda x: x[:, ::2, :, ::2],
    "reversed": lambda x: x[::-1, ::-1, ::-1, ::-1],
    "transposed": lambda x: x.swapaxes(2, 3),
    "one_column": lambda x: x[..., :1],
    "broadcast_rows": lambda x: np.broadcast_to(x[:, :, :1], x.shape),
}


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def is_channels_last(y):
    return np.moveaxis(y, 1, -1).flags.c_contiguous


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


def assert_close_for_lrn(actual, expected):
    assert actual.dtype == np.float32
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= 2e-6 * np.linalg.norm(expected)
