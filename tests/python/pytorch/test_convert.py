"""Converted layers behave as PyTorch's do."""

import copy
import itertools
import pickle

import pytest
import torch
from torch import nn

import tilefold.torch
from networks import assert_agree, classifier, conv, operators_of
from tilefold.torch import convert

LAYERS = [
    (nn.Conv1d(4, 6, 4, 2, 3, 2, 2), 1),
    (nn.Conv1d(4, 6, 3, padding=2, padding_mode="circular"), 1),
    (nn.Conv2d(4, 6, (2, 3), padding="same", dilation=(3, 2), bias=False), 2),
    (nn.Conv2d(4, 4, 4, padding="same", padding_mode="reflect", groups=4), 2),
    (nn.Conv2d(4, 6, 1), 2),
    (nn.Conv3d(4, 6, 3, padding="valid"), 3),
    (nn.ConvTranspose1d(4, 6, 4, 2, 1), 1),
    (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), 2),
    (nn.ConvTranspose3d(4, 6, 2, 2, dilation=2, bias=False), 3),
    (nn.LocalResponseNorm(4, 0.5), 1),
    (nn.LocalResponseNorm(3, 0.5, 0.6, 2), 2),
]
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")


def converted(model):
    return convert(copy.deepcopy(model))


def results(model, x, **keywords):
    """The output and all the gradients."""
    x = x.clone().requires_grad_()
    y = model(x, **keywords)
    grad = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
    wanted = [x, *(p for p in model.parameters() if p.requires_grad)]
    return y, *torch.autograd.grad(y, wanted, grad.to(y))


@pytest.mark.parametrize(("layer", "axes"), LAYERS, ids=str)
def test_outputs_and_gradients(layer, axes):
    ours, x = converted(layer), torch.randn(2, 4, *(6, 7, 8)[:axes])
    assert type(ours) is getattr(tilefold.torch.nn, type(layer).__name__)
    assert isinstance(ours, type(layer))
    assert repr(ours) == repr(layer)
    inputs = [x] if isinstance(layer, nn.LocalResponseNorm) else [x, x[0], x[:0]]
    for each in inputs:
        assert_agree(results(ours, each), results(layer, each))
        with torch.no_grad():
            assert_agree(ours(each), layer(each))
    used = operators_of(lambda: results(ours, x))
    assert not [name for name in used if name.startswith(("aten::conv", "aten::avg_pool"))]


def laid_out(tensor, order):
    """The same values, with the axes nested in that order in memory."""
    return torch.empty_permuted(tensor.shape, order).copy_(tensor)


def orders(rank):
    rest = list(range(2, rank))
    return [0, 1, *rest], [0, *rest, 1], [0, *rest[::-1], 1], [*rest, 0, 1], [1, 0, *rest]


def layouts(layer, x, grad_order):
    """Of the results and the gradients. The stride of an axis of one element places nothing."""
    with torch.no_grad():
        alone = layer(x)
    y = layer(x.requires_grad_())
    grad = laid_out(torch.ones(y.shape), grad_order) if grad_order else y.new_ones(()).expand_as(y)
    tensors = alone, y, *torch.autograd.grad(y, [x, *layer.parameters()], grad)
    return [[step for step, n in zip(t.stride(), t.shape, strict=True) if n > 1] for t in tensors]


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv1d(4, 6, 3), (2, 4, 5)),
        (nn.Conv1d(1, 6, 3), (2, 1, 5)),
        (nn.Conv1d(1, 6, 2, padding="same"), (2, 1, 5)),
        (nn.Conv2d(4, 6, 3), (2, 4, 5, 6)),
        (nn.Conv2d(4, 6, 1), (1, 4, 5, 6)),
        (nn.Conv3d(4, 6, 2), (2, 4, 3, 4, 5)),
        (nn.Conv3d(4, 6, 2), (1, 4, 3, 4, 5)),  # Too small for PyTorch to use oneDNN.
        (nn.ConvTranspose2d(4, 6, 2), (2, 4, 5, 6)),
        (nn.LocalResponseNorm(3), (2, 4, 5)),
        (nn.LocalResponseNorm(3), (2, 4, 5, 6)),
    ],
    ids=str,
)
def test_layouts_are_pytorchs(layer, shape):
    layer, each = copy.deepcopy(layer), orders(len(shape))
    for of_x, other in itertools.product(each, [*each[:3], None]):
        if other and hasattr(layer, "weight"):
            layer.weight.data = laid_out(layer.weight.data, other)
        x = laid_out(torch.randn(shape), of_x)
        assert layouts(converted(layer), x, other) == layouts(layer, x, other), (of_x, other)


def test_output_size():
    layer, x = nn.ConvTranspose2d(4, 4, 3, 2), torch.randn(1, 4, 5, 5)
    assert_agree(*(results(m, x, output_size=[12, 11]) for m in (converted(layer), layer)))


@pytest.mark.parametrize("frozen", ["weight", "bias"])
def test_frozen_parameters(frozen):
    layer, x = conv(), torch.randn(2, 8, 5, 5)
    getattr(layer, frozen).requires_grad = False
    assert_agree(results(converted(layer), x), results(layer, x))


def test_parameters_hooks_and_optimisers_carry_on():
    model, x, calls = classifier(), torch.randn(2, 3, 8, 8), []
    original = copy.deepcopy(model)
    optimisers = [torch.optim.SGD(m.parameters(), 0.1, momentum=0.9) for m in (model, original)]
    model[0].register_forward_hook(lambda *_: calls.append("forward"))
    model[4].first[0].register_full_backward_hook(lambda *_: calls.append("backward"))
    assert convert(model) is model
    for _ in range(3):
        for each, optimiser in zip((model, original), optimisers, strict=True):
            optimiser.zero_grad()
            each(x).square().sum().backward()
            optimiser.step()
    assert calls == ["forward", "backward"] * 3
    assert list(model.state_dict()) == list(original.state_dict())
    assert_agree(model.state_dict(), original.state_dict(), 1e-4)


def test_weights_are_never_stale():
    layer, x = convert(conv(bias=False)), torch.randn(1, 8, 12, 12)
    with torch.no_grad():
        before = layer(x)
        layer.weight.data.numpy()[...] *= 2  # PyTorch cannot see this.
        assert torch.equal(layer(x), 2 * before)
    y = layer(x)
    nn.init.zeros_(layer.weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_copies_and_subclasses():
    class Special(nn.Conv2d):
        pass

    model, x = convert(classifier()), torch.randn(1, 3, 8, 8)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert type(other[0]) is tilefold.torch.nn.Conv2d
        assert torch.equal(other(x), model(x))
    assert type(convert(Special(1, 1, 1))) is Special


def test_autocast():
    model, x = nn.Sequential(conv(), nn.LocalResponseNorm(3), conv()), torch.randn(2, 8, 6, 6)
    with torch.autocast("cpu", torch.bfloat16):
        assert_agree(results(converted(model), x), results(model, x), 2e-2)
        assert "aten::convolution" not in operators_of(lambda: converted(model)(x))


SMALL = nn.Sequential(conv(2, 3), nn.LocalResponseNorm(3, 0.5), nn.ConvTranspose2d(3, 2, 2))


def test_float64_and_other_devices():
    x = torch.randn(1, 2, 4, 4, dtype=torch.float64)
    model = copy.deepcopy(SMALL).double()
    assert_agree(results(converted(model), x), results(model, x), 0)
    assert converted(model).to("meta")(x.to("meta")).shape == model(x).shape


def penalty_gradients(model, x):
    (slope,) = torch.autograd.grad(model(x.requires_grad_()).square().sum(), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), list(model.parameters()))


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@pytest.mark.parametrize(
    "use",
    [
        penalty_gradients,
        lambda model, x: torch.autograd.functional.jacobian(model, x, vectorize=True),
        lambda model, x: torch.func.grad(lambda x: model(x).square().sum())(x),
        lambda model, x: torch.vmap(model)(x[None]),
        pytest.param(
            lambda model, x: torch.jit.trace(model[0], x * 0, check_trace=False)(x),
            marks=pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="it has been removed"),
        ),
        lambda model, x: torch.fx.symbolic_trace(model[0])(x),
    ],
)
def test_transformations(use):
    x = torch.randn(1, 2, 3, 3)
    assert_agree(use(converted(SMALL), x.clone()), use(SMALL, x.clone()))


@pytest.mark.parametrize("shape", [(1, 7, 5, 5), (5, 5), (1, 8, 0, 5)], ids=str)
def test_errors_are_pytorchs(shape):
    with pytest.raises(RuntimeError) as theirs:
        conv()(torch.ones(shape))
    with pytest.raises(RuntimeError) as ours:
        convert(conv())(torch.ones(shape))
    assert str(ours.value) == str(theirs.value)


@pytest.mark.parametrize("layer", list(SMALL), ids=str)
@pytest.mark.parametrize("gradients", [False, True])
def test_inputs_whose_memory_does_not_hold_their_values(layer, gradients):
    shape = 2, getattr(layer, "in_channels", 3), 4, 4
    with torch.set_grad_enabled(gradients):
        for x in (torch._neg_view(torch.randn(shape)), torch._efficientzerotensor(shape)[1:]):
            assert_agree(converted(layer)(x), layer(x))
