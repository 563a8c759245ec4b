"""Transposed convolution."""

import numpy as np
import pytest

import reference
import tilefold
from problems import Problem
from reference import VIEWS, assert_close, assert_exact, channels_last, integers, is_channels_last


def test_reference_on_a_case_worked_by_hand():
    options = {"stride": 3, "padding": [(1, 0)], "output_padding": 1}
    y = reference.conv_transpose([[[1, 2]]], [[[1, 10]]], [7], **options)
    assert y.tolist() == [[[17, 7, 9, 27, 7]]]


@pytest.mark.parametrize("case", range(30))
def test_random_problem(rng, case):
    problem = Problem.random(rng, integers, case % 3 + 1, transposed=True)
    bias = integers(rng, problem.grad_out.shape[1]) if case % 5 else None
    expected = problem.forward(bias, reference)
    assert_exact(problem.forward(bias, algorithm="direct"), expected)
    assert_close(problem.forward(bias), expected)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("last", [False, True])
def test_result_follows_the_layout_of_any_view(rng, view, last):
    x = integers(rng, 2, 6, 7, 8)
    x = VIEWS[view](channels_last(x) if last else x)
    w = integers(rng, x.shape[1], 5, 2, 3)
    y = tilefold.conv_transpose(x, w, stride=2)
    assert_exact(y, reference.conv_transpose(x, w, stride=2))
    assert (is_channels_last(y), y.flags.c_contiguous) == (last, not last)


def test_post_ops_reach_outputs_that_no_tap_does(rng):
    w, bias, scale = integers(rng, 3, 5, 2, 2), integers(rng, 5), integers(rng, 5)
    options = {"stride": 3, "output_padding": (2, 0)}
    post_ops = ["sum", ("mul", scale), ("add", None), "relu"]
    layer = tilefold.ConvTranspose(w, bias, post_ops=post_ops, **options)
    for shape in [(2, 3, 4, 5), (1, 3, 1, 9), (0, 3, 2, 2)]:
        x = integers(rng, *shape)
        out, residual = integers(rng, 2, *layer.output_shape(shape))
        y = reference.conv_transpose(x, w, bias, **options)
        expected = np.maximum((y + out) * scale[:, None, None] + residual, 0)
        layer.prepare(x, operands=[residual], out=out)
        assert layer(x, operands=[residual], out=out) is out
        assert_exact(out, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"padding": "same"}, "same"),
        ({"padding": 5}, "padding"),
        ({"output_padding": 1}, "output_padding"),
        ({"output_padding": -1}, "output_padding"),
        ({"output_padding": (0, 0, 0)}, "output_padding has 3 entries"),
        ({"groups": 3}, "groups"),
        ({"bias": np.ones(4, np.float32)}, "bias"),
    ],
)
def test_value_error(rng, options, message):
    with pytest.raises(ValueError, match=message):
        tilefold.conv_transpose(integers(rng, 1, 4, 8, 8), integers(rng, 4, 6, 3, 3), **options)
