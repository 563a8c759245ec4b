"""Shapes and options."""

import numpy as np
import pytest

import reference
import tilefold
from reference import assert_close, assert_exact, channels_last, integers, normal


def test_reference_on_a_case_worked_by_hand():
    y = reference.conv([[[1, 2, 3, 4, 5]]], [[[1, 10]]], [7], stride=2, dilation=2, padding=(1, 0))
    assert y.tolist() == [[[27, 49]]]


@pytest.mark.parametrize("case", range(60))
def test_random_problem(rng, case):
    rank = case % 3 + 1
    groups = int(rng.choice([1, 1, 2, 9]))
    inputs, outputs = rng.choice([1, 2, 3, 8, 19], 2)
    kernel, stride, dilation = rng.integers(1, 4, (3, rank))
    size = (kernel - 1) * dilation + rng.integers(1, 8, rank)
    x = integers(rng, rng.integers(1, 4), groups * inputs, *size)
    x = channels_last(x) if case % 2 else x
    w = integers(rng, groups * outputs, inputs, *kernel)
    bias = integers(rng, len(w)) if case % 5 else None
    padding = rng.integers(0, 4, (rank, 2))
    options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}

    expected = reference.conv(x, w, bias, **options)
    assert_exact(tilefold.conv(x, w, bias, algorithm="direct", **options), expected)
    assert_close(tilefold.conv(x, w, bias, **options), expected)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
def test_winograd(rng, layout):
    x, w = layout(normal(rng, 2, 21, 13, 17)), normal(rng, 35, 21, 3, 3)
    y = tilefold.conv(x, w, padding=1, algorithm="winograd")
    assert_close(y, reference.conv(x, w, padding=1))
    assert not np.array_equal(y, tilefold.conv(x, w, padding=1, algorithm="direct"))


@pytest.mark.parametrize(
    ("padding", "stride", "sides"),
    [
        ("valid", 1, [(0, 0), (0, 0)]),
        (2, 1, [(2, 2), (2, 2)]),
        ((1, 2), 1, [(1, 1), (2, 2)]),
        ([(0, 3), 1], 1, [(0, 3), (1, 1)]),
        (np.int64(1), np.array(2), [(1, 1), (1, 1)]),
        ("same", 1, [(1, 1), (1, 2)]),
        ("same", 2, [(0, 1), (1, 2)]),
    ],
)
def test_spellings_of_padding(rng, padding, stride, sides):
    x, w = integers(rng, 1, 3, 8, 9), integers(rng, 4, 3, 3, 4)
    y = tilefold.conv(x, w, padding=padding, stride=stride)
    assert_exact(y, reference.conv(x, w, padding=sides, stride=stride))


def test_one_layer_takes_any_size_and_resolves_same_each_time(rng):
    w = integers(rng, 5, 3, 3)
    layer = tilefold.Conv(w, stride=2, padding="same")
    for batch, size, sides in [(1, 8, (0, 1)), (3, 9, (1, 1)), (2, 1, (1, 1)), (1, 8, (0, 1))]:
        x = integers(rng, batch, 3, size)
        expected = reference.conv(x, w, stride=2, padding=sides)
        assert layer.output_shape(x.shape) == expected.shape
        assert_exact(layer(x), expected)


def test_empty_batch(rng):
    assert tilefold.conv(normal(rng, 0, 3, 8, 8), normal(rng, 4, 3, 3, 3)).shape == (0, 4, 6, 6)


def test_layer_copies_what_it_is_given(rng):
    x, w = integers(rng, 1, 3, 9), integers(rng, 4, 3, 2)
    bias, shift = integers(rng, 2, 4)
    expected = reference.conv(x, w, bias + shift)
    layer = tilefold.Conv(w, bias, post_ops=[("add", shift)])
    for array in (w, bias, shift):
        array.fill(np.nan)
    assert_exact(layer(x), expected)


def test_prepare_writes_nothing(rng):
    x, w = integers(rng, 1, 3, 9), integers(rng, 4, 3, 2)
    out = np.ones((1, 4, 8), np.float32)
    layer = tilefold.Conv(w, post_ops=["sum"])
    layer.prepare(x)
    layer.prepare(x, out=out)
    assert_exact(layer(x, out=out), reference.conv(x, w) + 1)


def test_max_packed_bytes_rules_out_winograd(rng):
    x, w = channels_last(integers(rng, 1, 64, 28, 28)), integers(rng, 64, 64, 3, 3)
    limit = w.nbytes * 5 // 4  # The smallest transformed weights are 16/9 as large.
    assert_exact(tilefold.Conv(w, max_packed_bytes=limit)(x), reference.conv(x, w))
    with pytest.raises(ValueError, match="max_packed_bytes"):
        tilefold.Conv(w, max_packed_bytes=limit, algorithm="winograd")(x)
