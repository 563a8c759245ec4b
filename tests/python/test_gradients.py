"""The gradients of convolution and of transposed convolution."""

import re

import numpy as np
import pytest

import reference
import tilefold
from problems import Problem
from reference import (
    VIEWS,
    OnlyDlpack,
    assert_close,
    assert_exact,
    channels_last,
    integers,
    is_channels_last,
    normal,
)

both_kinds = pytest.mark.parametrize("transposed", [False, True], ids=["conv", "transposed"])


def small(rng, transposed, batch=2):
    weight_shape = (4, 6, 3, 2) if transposed else (6, 4, 3, 2)
    return Problem.make(rng, integers, (batch, 4, 7, 8), weight_shape, transposed, stride=2)


def assert_gradients(problem, compare=assert_exact, **options):
    for pair in zip(problem.gradients(**options), problem.expected_gradients(), strict=True):
        compare(*pair)


def dot(a, b):
    return np.sum(a.astype(np.float64) * b)


@both_kinds
@pytest.mark.parametrize("case", range(30))
def test_random_problem(rng, transposed, case):
    problem = Problem.random(rng, integers, case % 3 + 1, transposed)
    assert_gradients(problem, algorithm="direct")
    assert_gradients(problem, assert_close)


@both_kinds
@pytest.mark.parametrize("case", range(30))
def test_adjoint_identity(rng, transposed, case):
    problem = Problem.random(rng, integers, case % 3 + 1, transposed)
    grad_x, grad_w, _ = problem.gradients(algorithm="direct")
    y = problem.forward(algorithm="direct")
    assert dot(y, problem.grad_out) == dot(problem.x, grad_x) == dot(problem.w, grad_w)


@both_kinds
def test_winograd(rng, transposed):
    weight_shape = (21, 35, 3, 3) if transposed else (35, 21, 3, 3)
    problem = Problem.make(rng, normal, (2, 21, 13, 17), weight_shape, transposed, padding=1)
    assert_gradients(problem, assert_close, algorithm="winograd")
    for gradient in (problem.backward_data, problem.backward_weights):
        assert not np.array_equal(gradient(algorithm="winograd"), gradient(algorithm="direct"))


@pytest.mark.parametrize("last", [False, True])
def test_layout_of_the_results(rng, last):
    problem = small(rng, transposed=False)
    problem.x, problem.w = channels_last(problem.x), channels_last(problem.w)
    problem.grad_out = channels_last(problem.grad_out) if last else problem.grad_out
    grad_x = problem.backward_data()
    assert (is_channels_last(grad_x), grad_x.flags.c_contiguous) == (last, not last)
    assert problem.backward_weights().flags.c_contiguous


@both_kinds
@pytest.mark.parametrize("view", VIEWS)
def test_read_only_views(rng, transposed, view):
    x, grad_out = (VIEWS[view](integers(rng, 2, 6, 7, 8)) for _ in range(2))
    w = integers(rng, x.shape[1], 1, 3, 3)[::-1, :, ::-1]
    w = np.broadcast_to(w, (len(w), len(w), 3, 3))
    x.flags.writeable = grad_out.flags.writeable = False
    assert_gradients(Problem(x, w, grad_out, {"padding": 1}, transposed), algorithm="direct")


@both_kinds
def test_the_gradient_of_a_sum_is_one_broadcast_value(rng, transposed):
    problem = small(rng, transposed)
    problem.grad_out = np.broadcast_to(np.float32(1), problem.grad_out.shape)
    assert_gradients(problem)


def test_weights_with_nothing_but_dlpack(rng):
    problem = small(rng, transposed=False)
    expected = problem.backward_data(reference)
    problem.w = OnlyDlpack(problem.w)
    assert_exact(problem.backward_data(), expected)


@both_kinds
def test_outs_are_overwritten_and_nothing_around_them(rng, transposed):
    problem = small(rng, transposed)
    expected = problem.expected_gradients()
    wholes = [np.full((*gradient.shape, 2), np.nan, np.float32) for gradient in expected]
    grad_x, grad_w, grad_bias = outs = [whole[::-1, ..., 0] for whole in wholes]
    assert problem.backward_data(out=grad_x) is grad_x
    assert problem.backward_weights(out=grad_w, bias_out=grad_bias) is grad_w
    for whole, out, gradient in zip(wholes, outs, expected, strict=True):
        assert_exact(out, gradient)
        assert np.isnan(whole[..., 1]).all()


@both_kinds
def test_an_empty_batch_has_zero_gradients(rng, transposed):
    problem = small(rng, transposed, batch=0)
    grad_w, grad_bias = np.ones_like(problem.w), np.ones(6, np.float32)
    problem.backward_weights(out=grad_w, bias_out=grad_bias)
    assert not grad_w.any()
    assert not grad_bias.any()
    assert problem.backward_data().shape == problem.x.shape


@both_kinds
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("tensor", ["x", "w", "grad_out"])
@pytest.mark.parametrize(("stride", "algorithm"), [(1, "direct"), (1, "winograd"), (2, "auto")])
def test_nan_and_infinity_reach_only_what_depends_on_them(
    rng, transposed, value, tensor, stride, algorithm
):
    problem = Problem.make(rng, normal, (2, 8, 11, 11), (8, 8, 3, 3), transposed, stride=stride)
    getattr(problem, tensor)[1, 2, 1, 2] = value
    with np.errstate(invalid="ignore"):
        expected = problem.expected_gradients()
    for actual, gradient in zip(problem.gradients(algorithm=algorithm), expected, strict=True):
        finite = np.isfinite(gradient)
        assert_exact(actual[~finite], gradient[~finite])
        assert_close(actual[finite], gradient[finite])


@both_kinds
def test_empty_post_ops_are_accepted(rng, transposed):
    assert_gradients(small(rng, transposed), post_ops=[])


def test_an_option_that_changes_in_place_is_read_again(rng):
    class Stride:
        def __index__(self):
            return self.value

    stride, x = Stride(), integers(rng, 1, 1, 1)
    stride.value = 1
    tilefold.conv_backward_data(x, x, x.shape, stride=stride)
    stride.value = 2
    assert tilefold.conv_backward_data(x, x, (1, 1, 2), stride=stride).shape == (1, 1, 2)


def test_a_layer_is_made_once_and_few_are_kept(rng):
    cache = tilefold._gradients._training_conv
    problem = small(rng, transposed=False)
    cache.cache_clear()
    problem.gradients(padding=(0, 0))
    problem.gradients(padding=[np.int64(0), (0, 0)])
    assert cache.cache_info().misses == 1
    with pytest.raises(TypeError, match="padding takes integers"):
        problem.gradients(padding=(0.0, 0.0))

    x = integers(rng, 1, 1, 1)
    for stride in range(1, 300):
        tilefold.conv_backward_data(x, x, x.shape, stride=stride)
    assert cache.cache_info().currsize == 256


@both_kinds
@pytest.mark.parametrize("gradient", ["backward_data", "backward_weights"])
@pytest.mark.parametrize("index", [np.s_[:1], np.s_[:, :5], np.s_[..., 1:], np.s_[0]], ids=str)
def test_a_mismatched_gradient_is_refused_with_both_shapes(rng, transposed, gradient, index):
    problem = small(rng, transposed)
    right = problem.grad_out.shape
    problem.grad_out = problem.grad_out[index]
    with pytest.raises(ValueError, match=re.escape(str(right))) as error:
        getattr(problem, gradient)()
    assert str(problem.grad_out.shape) in str(error.value)


def test_a_mismatched_shape_is_refused_before_it_is_allocated():
    grad_out, w = np.ones((1, 1, 4, 4), np.float32), np.ones((1, 1, 1, 1), np.float32)
    with pytest.raises(ValueError, match=re.escape("(1, 1, 4, 4)")):
        tilefold.conv_backward_data(grad_out, w, (1, 1, 2**24, 2**24))


def ones(*shape):
    return np.ones(shape, np.float32)


def read_only(*shape):
    return np.broadcast_to(ones(*shape), shape)


REFUSED_BY_BOTH = [
    ({"grad_out": ones(1, 6, 3, 4)}, ValueError, r"\(1, 6, 3, 4\)"),
    ({"grad_out": np.ones((1, 6, 3, 3))}, TypeError, "grad_out must be float32"),
    ({"grad_out": None}, TypeError, "grad_out must be a NumPy or DLPack array"),
    ({"post_ops": ["relu"]}, ValueError, "no post_ops.*apply those derivatives to grad_out"),
    ({"stride": 0}, ValueError, "stride"),
    ({"groups": 4}, ValueError, "groups"),
    ({"algorithm": "winograd", "dilation": 2}, ValueError, "stride"),
]
REFUSED_BY_DATA = [
    ({"w": [1.0]}, TypeError, "w must be a NumPy or DLPack array"),
    ({"input_shape": 4}, TypeError, "input_shape must be a sequence"),
    ({"input_shape": (1, 4, 8.0, 8)}, TypeError, "input_shape takes integers"),
    ({"input_shape": (-1, 4, 8, 8), "out": None}, ValueError, r"\(-1, 4, 8, 8\)"),
    ({"input_shape": (4, 8, 8)}, ValueError, "dimensions"),
    ({"input_shape": (1,) * 6}, ValueError, "dimensions"),
    # Both sizes give the same output.
    ({"input_shape": (1, 4, 7, 7)}, ValueError, r"input_shape is \(1, 4, 7, 7\).*\(1, 4, 8, 8\)"),
    ({"out": read_only(1, 4, 8, 8)}, ValueError, "out must be writable"),
]
REFUSED_BY_WEIGHTS = [
    ({"x": ones(1, 3, 8, 8)}, ValueError, "channels"),
    ({"weight_shape": None}, TypeError, "weight_shape must be a sequence"),
    ({"weight_shape": (6, 4, -3, 3), "out": None}, ValueError, r"\(6, 4, -3, 3\)"),
    ({"weight_shape": (6, 4, 4, 4)}, ValueError, r"weight_shape is \(6, 4, 4, 4\).*\(6, 4, 3, 3\)"),
    ({"bias_out": ones(5)}, ValueError, "bias"),
    ({"bias_out": read_only(6)}, ValueError, "bias_out must be writable"),
    ({"bias_out": np.ones(6)}, TypeError, "bias_out must be float32"),
]


def assert_refused_without_writing(function, arguments, changes, error, message):
    arguments = {"grad_out": ones(1, 6, 3, 3), "stride": 2, **arguments}
    with pytest.raises(error, match=message):
        function(**{**arguments, **changes})
    assert all((value == 1).all() for name, value in arguments.items() if name.endswith("out"))


@pytest.mark.parametrize(("changes", "error", "message"), REFUSED_BY_BOTH + REFUSED_BY_DATA)
def test_backward_data_refuses(changes, error, message):
    arguments = {"w": ones(6, 4, 3, 3), "input_shape": (1, 4, 8, 8), "out": ones(1, 4, 8, 8)}
    assert_refused_without_writing(tilefold.conv_backward_data, arguments, changes, error, message)


@pytest.mark.parametrize(("changes", "error", "message"), REFUSED_BY_BOTH + REFUSED_BY_WEIGHTS)
def test_backward_weights_refuses(changes, error, message):
    arguments = {
        "x": ones(1, 4, 8, 8),
        "weight_shape": (6, 4, 3, 3),
        "out": ones(6, 4, 3, 3),
        "bias_out": ones(6),
    }
    assert_refused_without_writing(
        tilefold.conv_backward_weights, arguments, changes, error, message
    )


def test_results_must_not_overlap_other_arguments():
    x, grad_out, w = ones(3, 3, 3), ones(3, 3, 3), ones(3, 3, 3)
    for out in (grad_out, w):
        with pytest.raises(ValueError, match="overlap"):
            tilefold.conv_backward_data(grad_out, w, x.shape, padding=1, out=out)
    for outs in ({"out": x}, {"bias_out": grad_out[0, 0]}, {"out": w, "bias_out": w[0, 0]}):
        with pytest.raises(ValueError, match="overlap"):
            tilefold.conv_backward_weights(grad_out, x, w.shape, padding=1, **outs)
