"""Options and defaults mean what they mean in PyTorch, and its tensors work as they are."""

import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tilefold
from reference import assert_close, assert_close_for_lrn, assert_exact, integers, normal


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 2, "padding": 1},
        {"stride": (2,), "dilation": (2,)},
        {"padding": "same", "dilation": 3},
        {"padding": "valid", "groups": 3},
    ],
    ids=str,
)
def test_options(rng, rank, options):
    x = torch.from_numpy(integers(rng, 2, 6, *(9, 10, 11)[:rank]))
    w = torch.from_numpy(integers(rng, 12, 6 // options.get("groups", 1), *(4, 3, 2)[:rank]))
    bias = torch.from_numpy(integers(rng, 12))
    expected = getattr(F, f"conv{rank}d")(x.double(), w.double(), bias.double(), **options)
    assert_exact(tilefold.conv(x, w, bias, algorithm="direct", **options), expected.numpy())


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("conv", {"stride": 2, "padding": 1}),
        ("conv", {"padding": "same", "dilation": 3, "groups": 3}),
        ("conv_transpose", {"stride": 2, "padding": 1, "output_padding": 1}),
        ("conv_transpose", {"dilation": 3, "output_padding": 2, "groups": 3}),
    ],
    ids=str,
)
def test_autograd(rng, rank, name, options):
    groups = options.get("groups", 1)
    channels = (12, 6 // groups) if name == "conv" else (6, 12 // groups)
    shapes = (2, 6, *(5, 6, 7)[:rank]), (*channels, *(4, 3, 2)[:rank]), (12,)
    x, w, bias = (torch.from_numpy(integers(rng, *shape)).requires_grad_() for shape in shapes)
    y = getattr(F, f"{name}{rank}d")(x.double(), w.double(), bias.double(), **options)
    grad_out, grad_bias = torch.from_numpy(integers(rng, *y.shape)), torch.empty(12)
    y.backward(grad_out)

    forward, data, weights = (
        getattr(tilefold, name + suffix) for suffix in ("", "_backward_data", "_backward_weights")
    )
    options = {**options, "algorithm": "direct"}
    assert_exact(forward(x, w, bias, **options), y.detach().numpy())
    assert_exact(data(grad_out, w, x.shape, **options), x.grad.numpy())
    assert_exact(weights(grad_out, x, w.shape, bias_out=grad_bias, **options), w.grad.numpy())
    assert_exact(grad_bias.numpy(), bias.grad.numpy())


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("size", [4, 5])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.01, "beta": 0.6, "k": 2}], ids=str)
def test_lrn_autograd(rng, rank, size, options):
    grad_out, x = map(torch.from_numpy, 30 * normal(rng, 2, 2, 11, *(5, 6, 7)[:rank]))
    y = F.local_response_norm(x.requires_grad_().double(), size, **options)
    y.backward(grad_out)
    assert_close_for_lrn(tilefold.lrn(x, size, **options), y.detach().numpy())
    assert_close_for_lrn(tilefold.lrn_backward(grad_out, x, size, **options), x.grad.numpy())


@pytest.mark.parametrize(
    "name",
    [
        "relu",
        "leaky_relu",
        "relu6",
        "elu",
        "gelu",
        "silu",
        "hardswish",
        "hardsigmoid",
        "sigmoid",
        "tanh",
        "mish",
    ],
)
def test_activation_defaults(name):
    x = torch.linspace(-8, 8, 257)[None, None]
    y = tilefold.conv(x, torch.ones(1, 1, 1), post_ops=[name])
    np.testing.assert_allclose(y, getattr(F, name)(x.double()).numpy(), rtol=2e-6, atol=1e-6)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_parameters_layouts_and_out(rng, layout):
    torch.manual_seed(0)
    module = torch.nn.Conv2d(16, 24, 3, padding=1)
    x = torch.from_numpy(normal(rng, 2, 16, 14, 14)).to(memory_format=layout)
    layer = tilefold.Conv(module.weight, module.bias, padding=module.padding)
    expected = module.double()(x.double()).detach().numpy()

    assert torch.from_numpy(layer(x)).is_contiguous(memory_format=layout)
    out = torch.empty(expected.shape, memory_format=layout)
    assert layer(x, out=out) is out
    assert_close(out.numpy(), expected)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int64], ids=str)
def test_other_types_are_refused(dtype):
    with pytest.raises(TypeError, match=f"x must be float32.* but is {dtype}"):
        tilefold.conv(torch.ones(1, 1, 4, dtype=dtype), torch.ones(1, 1, 1))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_16_bit_tensors(rng, dtype):
    x, w = (torch.from_numpy(integers(rng, *shape)) for shape in [(2, 40, 9, 9), (5, 40, 1, 1)])
    expected = F.conv2d(x, w).to(dtype)
    y = tilefold.conv(x.to(dtype), w.to(dtype), dtype=dtype)
    assert (type(y), y.dtype) == (torch.Tensor, dtype)
    assert torch.equal(y, expected)
    assert torch.equal(tilefold.reorder(F.conv2d(x, w), out=torch.empty_like(y)), expected)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("max_pool", {}),
        ("max_pool", {"stride": 2, "padding": 1, "ceil_mode": True}),
        ("max_pool", {"stride": 1, "dilation": 2}),
        ("avg_pool", {"stride": 2, "padding": 1, "ceil_mode": True}),
        ("avg_pool", {"stride": 2, "padding": 1, "count_include_pad": False}),
    ],
    ids=str,
)
def test_pool_autograd(rng, rank, name, options):
    x = torch.from_numpy(integers(rng, 2, 5, *(8, 9, 10)[:rank]))  # With many ties.
    x.view(-1)[11] = torch.nan
    y = getattr(F, f"{name}{rank}d")(x.requires_grad_(), 3, **options)
    grad_out = torch.from_numpy(integers(rng, *y.shape))
    y.backward(grad_out)
    forward, backward = getattr(tilefold, name), getattr(tilefold, name + "_backward")
    torch.testing.assert_close(forward(x, 3, **options, dtype=x.dtype), y.detach(), equal_nan=True)
    grad_x = backward(grad_out, x if name == "max_pool" else x.shape, 3, **options, dtype=x.dtype)
    torch.testing.assert_close(grad_x, x.grad)


def test_scales_may_be_tensors_of_any_type(rng):
    q = torch.from_numpy(integers(rng, 3, 4)).to(torch.int8)
    scale, zero_point = torch.tensor([0.5, 2, 4], dtype=torch.float64), torch.tensor([1, -2, 3])
    x = tilefold.reorder(q, input_scale=scale, input_zero_point=zero_point, axis=0)
    assert_exact(x, ((q - zero_point[:, None]) * scale[:, None]).numpy())


def test_calls_keep_no_tensor_alive():
    x = torch.ones(1, 1, 4)
    watcher = weakref.ref(x)
    tilefold.max_pool(x, 2)
    with pytest.raises(ValueError, match="overlap"):
        tilefold.reorder(x, out=x)
    del x
    assert watcher() is None


def test_a_tensor_without_memory_is_refused():
    with pytest.raises(TypeError, match="CPU's memory"):
        tilefold.conv(torch.ones(1, 1, 4, device="meta"), torch.ones(1, 1, 1))


def test_a_lazily_negated_tensor_is_refused():
    x = torch.ones(1, 1, 4, dtype=torch.cfloat).conj().imag
    with pytest.raises(ValueError, match="resolve_neg"):
        tilefold.conv(x, torch.ones(1, 1, 1))
