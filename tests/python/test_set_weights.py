"""Replacing a layer's weights."""

import numpy as np
import pytest

import reference
import tilefold
from reference import assert_close, assert_exact, integers


@pytest.mark.parametrize(
    "options", [{"algorithm": "direct"}, {"algorithm": "winograd"}, {"stride": 2}], ids=str
)
@pytest.mark.parametrize(
    ("kind", "expected"),
    [(tilefold.Conv, reference.conv), (tilefold.ConvTranspose, reference.conv_transpose)],
)
def test_old_and_new_shapes_see_the_new_weights(rng, kind, expected, options):
    first, second, third = integers(rng, 3, 8, 8, 3, 3)
    old_bias, new_bias = integers(rng, 2, 8)
    seen, unseen = integers(rng, 1, 8, 9, 9), integers(rng, 2, 8, 5, 30)
    stride = options.get("stride", 1)
    layer = kind(first, old_bias, **options)
    layer(seen)

    layer.set_weights(second[::-1])
    assert_close(layer(seen), expected(seen, second[::-1], old_bias, stride=stride))

    results = [expected(x, third, new_bias, stride=stride) for x in (seen, unseen)]
    layer.set_weights(third, new_bias)
    third.fill(np.nan)
    new_bias.fill(np.nan)
    assert_close(layer(seen), results[0])
    assert_close(layer(unseen), results[1])


def test_a_refusal_leaves_the_layer_as_it_was(rng):
    x, (w, other), bias = integers(rng, 1, 3, 9), integers(rng, 2, 4, 3, 2), integers(rng, 4)
    layer = tilefold.Conv(w, bias)
    with pytest.raises(ValueError, match=r"\(4, 3, 1\)"):
        layer.set_weights(other[..., :1], -bias)
    with pytest.raises(ValueError, match="bias"):
        layer.set_weights(other, bias[:3])
    with pytest.raises(TypeError, match="w must be float32"):
        layer.set_weights(other.astype(np.float64))
    assert_exact(layer(x), reference.conv(x, w, bias))
