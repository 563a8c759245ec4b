"""Local response normalisation."""

import re

import numpy as np
import pytest

import reference
import tilefold
from reference import VIEWS, assert_close_for_lrn, channels_last, is_channels_last, normal

CONVENTIONS = ["pytorch", "onnx", "onednn"]


def assert_both_passes(grad_out, x, size, **options):
    assert_close_for_lrn(tilefold.lrn(x, size, **options), reference.lrn(x, size, **options))
    expected = reference.lrn_backward(grad_out, x, size, **options)
    assert_close_for_lrn(tilefold.lrn_backward(grad_out, x, size, **options), expected)


@pytest.mark.parametrize("module", [reference, tilefold])
@pytest.mark.parametrize(
    ("convention", "sums"),
    [("pytorch", [5, 14, 30, 29]), ("onnx", [14, 30, 29, 25]), ("onednn", [5, 14, 29, 25])],
)
def test_even_windows_worked_by_hand(module, convention, sums):
    x = np.array([[1, 2, 3, 4]], np.float32)
    y = module.lrn(x, 4, alpha=4, beta=1, k=2, convention=convention)
    assert_close_for_lrn(y.astype(np.float32), x / (2 + np.array([sums])))


def test_defaults(rng):
    grad_out, x = 100 * normal(rng, 2, 2, 9, 5)
    options = {
        "alpha": 1e-4,
        "beta": 0.75,
        "k": 1,
        "within_channel": False,
        "convention": "pytorch",
    }
    assert_close_for_lrn(tilefold.lrn(x, 4), reference.lrn(x, 4, **options))
    expected = reference.lrn_backward(grad_out, x, 4, **options)
    assert_close_for_lrn(tilefold.lrn_backward(grad_out, x, 4), expected)


@pytest.mark.parametrize("case", range(42))
def test_random_problem(rng, case):
    within_channel, rank = case % 7 > 3, [0, 1, 2, 3, 1, 2, 3][case % 7]
    grad_out, x = normal(rng, 2, 2, rng.choice([1, 3, 8, 19, 40]), *rng.integers(1, 10, rank))
    grad_out, x = (channels_last(a) if rng.random() < 0.5 else a for a in (grad_out, x))
    options = {
        "alpha": rng.uniform(0.1, 2),
        "beta": rng.choice([0.5, 0.75, 1, 0.6]),
        "k": rng.uniform(1, 2),
        "within_channel": within_channel,
        "convention": CONVENTIONS[case % 3],
    }
    assert_both_passes(grad_out, x, rng.integers(1, 8), **options)


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("within_channel", [False, True])
def test_finite_differences(rng, convention, within_channel):
    grad_out, x = normal(rng, 2, 1, 6, 4, 5)
    options = {"alpha": 2, "within_channel": within_channel, "convention": convention}
    step = 1e-5
    steps = step * np.eye(x.size).reshape(-1, *x.shape[1:])  # An image for each element.
    change = reference.lrn(x + steps, 4, **options) - reference.lrn(x - steps, 4, **options)
    slopes = (change * grad_out).sum((1, 2, 3)) / (2 * step)
    assert_close_for_lrn(tilefold.lrn_backward(grad_out, x, 4, **options), slopes.reshape(x.shape))


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("last", [False, True])
def test_results_follow_the_layout_of_any_view(rng, view, last):
    grad_out, x = normal(rng, 2, 2, 6, 7, 8)
    grad_out, x = VIEWS[view](grad_out), VIEWS[view](channels_last(x) if last else x)
    x.flags.writeable = grad_out.flags.writeable = False
    for within_channel in (False, True):
        assert_both_passes(grad_out, x, 3, alpha=1, within_channel=within_channel)
    for y in (tilefold.lrn(x, 3), tilefold.lrn_backward(grad_out, x, 3)):
        assert (is_channels_last(y), y.flags.c_contiguous) == (last, not last)


def test_out_is_written_in_place_and_nothing_around_it(rng):
    grad_out, x = normal(rng, 2, 2, 6, 7)
    whole = np.full((*x.shape, 2), np.nan, np.float32)
    out = whole[:, ::-1, :, 0]
    assert tilefold.lrn(x, 3, alpha=1, out=out) is out
    assert_close_for_lrn(out, reference.lrn(x, 3, alpha=1))
    assert tilefold.lrn_backward(grad_out, x, 3, alpha=1, out=out) is out
    assert_close_for_lrn(out, reference.lrn_backward(grad_out, x, 3, alpha=1))
    assert np.isnan(whole[..., 1]).all()


def test_empty_batch(rng):
    x = normal(rng, 0, 6, 7)
    assert tilefold.lrn(x, 3).shape == tilefold.lrn_backward(x, x, 3).shape == x.shape


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, channels_last])
@pytest.mark.parametrize("within_channel", [False, True])
def test_nan_and_infinity_stay_in_their_windows(rng, value, layout, within_channel):
    grad_out, x = map(layout, normal(rng, 2, 1, 20, 20))
    x[0, 7, 9] = value
    options = {"alpha": 1, "within_channel": within_channel}
    for name, arrays in [("lrn", [x]), ("lrn_backward", [grad_out, x])]:
        with np.errstate(invalid="ignore"):
            expected = getattr(reference, name)(*arrays, 3, **options)
        actual = getattr(tilefold, name)(*arrays, 3, **options)
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(actual[~finite], expected[~finite])
        assert_close_for_lrn(actual[finite], expected[finite])


def test_a_layer_is_made_once(rng):
    cache, x = tilefold._lrn._lrn, normal(rng, 1, 4)
    cache.cache_clear()
    tilefold.lrn(x, 3, k=2.0)
    tilefold.lrn_backward(x, x, np.int64(3), k=2)
    assert cache.cache_info().misses == 1


X = np.full((2, 4, 8), 2, np.float32)


@pytest.mark.parametrize("function", [tilefold.lrn, tilefold.lrn_backward])
@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": X.astype(np.float64)}, TypeError, "x must be float32"),
        ({"x": X[0, 0]}, ValueError, r"\(8\)"),
        ({"x": X[:, :3]}, ValueError, r"\(2, 3, 8\)"),
        ({"size": 0}, ValueError, "window"),
        ({"size": 3.0}, TypeError, "size takes integers"),
        ({"alpha": "1"}, TypeError, "alpha must be a number"),
        ({"beta": np.nan}, ValueError, "beta"),
        ({"within_channel": "no"}, TypeError, "within_channel must be True or False"),
        ({"convention": "caffe"}, ValueError, "convention must be one of"),
    ],
)
def test_a_refused_call_writes_nothing(function, changes, error, message):
    out = np.zeros_like(X)
    arguments = {"grad_out": X} if function is tilefold.lrn_backward else {}
    with pytest.raises(error, match=f"^lrn: .*{message}"):
        function(**{**arguments, "x": X, "size": 3, "out": out, **changes})
    assert not out.any()


def test_a_mismatched_gradient_is_refused_with_both_shapes():
    with pytest.raises(ValueError, match=re.escape("(2, 4, 7)")) as error:
        tilefold.lrn_backward(X[..., 1:], X, 3)
    assert "(2, 4, 8)" in str(error.value)


def test_out_must_not_overlap_an_input():
    x = X.copy()
    with pytest.raises(ValueError, match="overlap"):
        tilefold.lrn(x, 3, out=x)
    with pytest.raises(ValueError, match="overlap"):
        tilefold.lrn_backward(x, X, 3, out=x)
