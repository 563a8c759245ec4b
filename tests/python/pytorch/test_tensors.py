"""Options and defaults mean what they mean in PyTorch, and its tensors work as they are."""

import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad

import calls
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


@pytest.mark.parametrize("length", [3, 50, 5000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_softmax_of_extreme_values_is_pytorchs(length, dtype):
    x = torch.zeros(6, length, dtype=dtype)
    largest = torch.finfo(dtype).max
    x[:5, 1] = torch.tensor([largest, -largest, -torch.inf, torch.inf, torch.nan])
    x[0, 0], x[5] = -largest, -torch.inf
    for rows, axis in (x, 1), (x.T.contiguous(), 0):
        y = tilefold.softmax(rows, axis, out=torch.empty_like(rows))
        torch.testing.assert_close(y, rows.softmax(axis), rtol=1e-6, atol=0, equal_nan=True)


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


class Wrapper(torch.Tensor):
    """It has a shape, strides and an offset, but no memory."""

    @staticmethod
    def __new__(cls, like):
        return cls._make_wrapper_subclass(cls, like.shape, like.stride(), 16, dtype=like.dtype)

    @classmethod
    def __torch_dispatch__(cls, *arguments):
        raise NotImplementedError


def with_storage_of(nbytes, like):
    tensor = torch.cat([like, like])[len(like) :]
    tensor.untyped_storage().resize_(nbytes)
    return tensor


WITHOUT_MEMORY = {
    "wrapper": Wrapper,
    "fake": lambda t: FakeTensorMode().from_tensor(t),
    "functional": lambda t: torch._to_functional_tensor(torch.cat([t, t])[len(t) :]),
    "zero": lambda t: torch._efficientzerotensor((2, *t.shape), dtype=t.dtype)[1],
    "sparse": torch.Tensor.to_sparse,
    "freed": lambda t: with_storage_of(0, t),
    "shrunk": lambda t: with_storage_of(2 * t.nbytes - 1, t),
}


@pytest.mark.parametrize("kind", WITHOUT_MEMORY)
def test_a_tensor_without_memory_is_refused(kind):
    for valid, call in calls.ALL.values():
        with pytest.raises(TypeError, match="must have strided memory of its own"):
            call(WITHOUT_MEMORY[kind](torch.tensor(valid)))


def test_a_tensor_that_is_elsewhere_is_refused():
    for valid, call in calls.ALL.values():
        with pytest.raises(TypeError, match="on another device"):
            call(torch.tensor(valid).to("meta"))
    with pytest.raises(TypeError, match="memory of its own"):
        torch.vmap(tilefold.reorder)(torch.ones(2, 3))


def test_a_lazy_negation_is_never_dropped():
    for valid, call in (calls.INPUTS | calls.OUTPUTS).values():
        with pytest.raises(ValueError, match="resolve_neg"):
            call(torch._neg_view(torch.tensor(valid)))
    for valid, call in calls.SCALES.values():
        np.testing.assert_array_equal(call(torch._neg_view(torch.tensor(-valid))), call(valid))


def test_a_subclass_with_memory_is_taken():
    class Image(torch.Tensor):
        pass

    for valid, call in (calls.INPUTS | calls.SCALES).values():
        np.testing.assert_array_equal(call(torch.tensor(valid).as_subclass(Image)), call(valid))


@pytest.mark.parametrize("place", calls.OUTPUTS)
def test_autograd_is_told_of_a_write(place):
    valid, call = calls.OUTPUTS[place]
    saved = torch.tensor(valid)
    loss = (torch.ones(valid.shape, requires_grad=True) * saved).sum()
    call(saved[:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_autograd_is_told_of_nothing_else():
    x, out, layer = torch.ones(2, 2, 8), torch.ones(2, 2, 8), tilefold.Conv(calls.W)
    layer.prepare(x, out=out)
    with pytest.raises(ValueError, match="overlap"):
        layer(out, out=out)
    assert (x._version, out._version) == (0, 0)
    with torch.inference_mode():
        assert layer(x, out=torch.zeros(2, 2, 8)).all()


def test_out_must_have_no_derivative():
    hidden = 3 * torch.ones(2, 2, 8, requires_grad=True)
    with pytest.raises(ValueError, match="out has a derivative"):
        tilefold.reorder(calls.X, out=hidden)
    assert hidden.min() == 3
    with torch.no_grad():
        assert tilefold.reorder(calls.X, out=hidden).max() == 1


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
def test_out_must_have_no_tangent():
    with forward_ad.dual_level(), pytest.raises(ValueError, match="out has a derivative"):
        tilefold.reorder(calls.X, out=forward_ad.make_dual(*torch.zeros(2, 2, 2, 8)))


def test_out_leaves_a_lazy_clone_as_it_was():
    out = torch.zeros(2, 2, 8)
    clone = torch._lazy_clone(out)
    assert tilefold.reorder(calls.X, out=out).all()
    assert not clone.any()
