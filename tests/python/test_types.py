"""Every operation in bfloat16 and float16, and convolution in int8."""

import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

import reference
import tilefold
from reference import integers

HALVES = [bfloat16, np.float16]


def assert_rounded(actual, expected, dtype):
    assert actual.dtype == dtype
    if np.issubdtype(dtype, np.integer):
        expected = np.clip(np.rint(expected), np.iinfo(dtype).min, np.iinfo(dtype).max)
    np.testing.assert_array_equal(actual.astype(float), expected.astype(dtype).astype(float))


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("dtype", [None, np.float32])
@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
def test_16_bit_convolution_and_gradients(rng, name, half, dtype):
    x, w = integers(rng, 2, 20, 7, 8), integers(rng, 20, 20, 3, 3)
    grad_out = integers(rng, *x.shape)
    calls = {
        "": (x, w),
        "_backward_data": (grad_out, w, x.shape),
        "_backward_weights": (grad_out, x, w.shape),
    }
    for suffix, (a, b, *shape) in calls.items():
        expected = getattr(reference, name + suffix)(a, b, *shape, padding=1)
        actual = getattr(tilefold, name + suffix)(
            a.astype(half), b.astype(half), *shape, padding=1, algorithm="direct", dtype=dtype
        )
        assert_rounded(actual, expected, dtype or half)


@pytest.mark.parametrize("half", HALVES)
def test_16_bit_lrn_is_rounded_once(rng, half):
    x, grad_out = integers(rng, 2, 2, 20, 9)
    for function, arrays in [(tilefold.lrn, [x]), (tilefold.lrn_backward, [grad_out, x])]:
        expected = function(*arrays, 5, alpha=1)
        halves = [array.astype(half) for array in arrays]
        assert_rounded(function(*halves, 5, alpha=1), expected, half)
        assert_rounded(function(*halves, 5, alpha=1, dtype="float32"), expected, np.float32)


@pytest.mark.parametrize("dtype", ["bfloat16", bfloat16, np.dtype(bfloat16)], ids=repr)
def test_bfloat16_spellings_and_strided_views(rng, dtype):
    x = integers(rng, 2, 3, 8)
    y = tilefold.reorder(x, dtype=dtype)
    assert_rounded(y, x, bfloat16)
    out = np.zeros((2, 3, 16), bfloat16)
    tilefold.reorder(y[..., ::-1], out=out[..., ::2])
    assert_rounded(out[..., ::2], x[..., ::-1], bfloat16)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="out must be writable"):
        tilefold.reorder(y, out=out[..., ::2])


def test_a_bfloat16_result_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(TypeError, match="only with the package ml_dtypes"):
        tilefold.reorder(np.ones(3, np.float32), dtype="bfloat16")


def full_range(rng, dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("input_type", [np.uint8, np.int8])
@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
def test_int8_sums_are_exact(rng, name, input_type):
    x, w = full_range(rng, input_type, 2, 9, 7, 8), full_range(rng, np.int8, 9, 9, 3, 3)
    zero_points = full_range(rng, input_type, 9)
    sums = getattr(reference, name)(x - zero_points[:, None, None].astype(float), w, padding=1)
    function = getattr(tilefold, name)
    for dtype in [None, np.int32]:
        y = function(x, w, padding=1, input_zero_point=zero_points, dtype=dtype)
        assert_rounded(y, sums, dtype or np.float32)


@pytest.mark.parametrize("dtype", [None, np.int8, np.float16])
def test_scales_change_between_calls(rng, dtype):
    x, w = full_range(rng, np.uint8, 1, 5, 9), full_range(rng, np.int8, 6, 5, 3)
    bias = integers(rng, 6)
    layer = tilefold.Conv(w, bias, padding=1, post_ops=["relu"])
    for spell in [list, np.array, np.float32]:
        weight_scale = 2.0 ** rng.integers(-6, -2, 6)  # Powers of two round nothing.
        keywords = {
            "input_scale": 0.25,
            "input_zero_point": np.uint8(100),
            "weight_scale": spell(weight_scale),
            "output_scale": 4,
            "output_zero_point": 3,
            "dtype": dtype,
        }
        real = reference.conv((x - 100.0) / 4, w * weight_scale[:, None, None], bias, padding=1)
        layer.prepare(x, **keywords)
        assert_rounded(layer(x, **keywords), np.maximum(real, 0) / 4 + 3, dtype or np.uint8)


@pytest.mark.parametrize("operand_type", [*HALVES, np.int8, np.int32])
def test_operands_of_any_type_and_a_sum_with_a_zero_point(rng, operand_type):
    x, w = integers(rng, 1, 5, 9).astype(np.int8), integers(rng, 6, 5, 1).astype(np.int8)
    factor, residual = integers(rng, 6), integers(rng, 1, 6, 9)
    out = full_range(rng, np.uint8, 1, 6, 9)
    expected = reference.conv(x, w) * factor[:, None] + residual + 0.5 * (out - 7.0)
    post_ops = [("mul", factor.astype(operand_type)), ("add", None), ("sum", 0.5, 7)]
    tilefold.Conv(w, post_ops=post_ops)(x, operands=[residual.astype(operand_type)], out=out)
    assert_rounded(out, expected, np.uint8)
