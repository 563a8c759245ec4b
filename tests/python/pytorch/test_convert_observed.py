"""Whatever watches, differentiates or rewrites a model finds converted layers as PyTorch's own."""

import abc
import copy
import pickle

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import tilefold.torch
from networks import assert_agree, conv, operators_of, trained
from tilefold.torch import convert

pytestmark = pytest.mark.filterwarnings("ignore")  # Of PyTorch's own deprecations.


def compare(use, model=None):
    if model is None:
        model = nn.Sequential(conv(2, 5), nn.LocalResponseNorm(4, 0.5), nn.ConvTranspose2d(5, 2, 2))
    x = torch.randn(2, 2, 4, 4)
    ours = use(convert(copy.deepcopy(model)), x.clone().requires_grad_())
    assert_agree(ours, use(model, x.requires_grad_()))


class Doubling(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        y = function(*args, **(kwargs or {}))
        layers = torch.conv2d, torch.conv_transpose2d, nn.functional.local_response_norm
        return 2 * y if function in layers else y


def function_mode(model, x):
    with Doubling():
        return model(x), torch.no_grad()(model)(x)


def dispatch_mode(model, x):
    loss = model(x).sum()
    with FlopCounterMode(display=False) as backward:
        loss.backward()
    with FlopCounterMode(display=False) as forward:
        model(x)
    return forward.get_total_flops(), backward.get_total_flops()


def recording(model, x):
    return make_fx(model, pre_dispatch=True)(x)(2 * x)


def recording_of_backward(model, x):
    y = model(x)
    graph = make_fx(lambda grad: torch.autograd.grad(y, x, grad), pre_dispatch=True)(y.detach())
    return graph(torch.ones_like(y)), "tilefold" in graph.code


def tangent(model, x):
    with torch.no_grad(), forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(model(forward_ad.make_dual(x.detach(), x.cos()))))


def tangent_of_backward(model, x):
    y = model(x)
    with forward_ad.dual_level():
        grad = forward_ad.make_dual(torch.ones_like(y), y.detach())
        gradients = torch.autograd.grad(y, [x, *model.parameters()], grad)
        return [tuple(forward_ad.unpack_dual(each)) for each in gradients]


def hooks_under_create_graph(model, x):
    calls, hidden = [], x
    for layer in model:
        hidden = layer(hidden)
        hidden.register_hook(lambda grad: calls.append(1) or 3 * grad)
    (slope,) = torch.autograd.grad(hidden.square().sum(), x, create_graph=True)
    return slope, torch.autograd.grad(slope.square().sum(), x), len(calls)


@pytest.mark.parametrize(
    "use",
    [
        function_mode,
        dispatch_mode,
        recording,
        recording_of_backward,
        tangent,
        tangent_of_backward,
        hooks_under_create_graph,
    ],
)
def test_eager(use):
    compare(use)


@pytest.mark.parametrize("use", [function_mode, tangent])
def test_after_compiling(use):
    def compiled(model, x):
        torch.compiler.reset()
        fast = torch.compile(model, backend="eager")
        with torch.no_grad():
            fast(x.detach())
        return use(fast, x)

    compare(compiled)


def test_a_default_device_costs_no_layer():
    layer, x = convert(conv()), torch.ones(1, 8, 4, 4)
    with torch.device("cpu"):
        assert "aten::convolution" not in operators_of(lambda: layer(x))


def test_a_strict_export_has_only_pytorchs_operators():
    def exported(model, x):
        program = torch.export.export(model, (x.detach(),), strict=True)
        return [str(node.target) for node in program.graph.nodes], program.module()(2 * x)

    compare(exported)
    compare(exported, conv(2, 2))


def quantised(model, x, finish):
    prepared = [type(layer).__qualname__ for layer in model.modules()], model(x)
    model = finish(model.eval())
    return prepared, [repr(type(layer)) for layer in model.modules()][1:], model(x)


def after_training(model, x):
    model = quantization.fuse_modules(model, ["1", "2", "3"])
    model.qconfig = quantization.default_qconfig
    return quantised(quantization.prepare(model), x, quantization.convert)


def in_training(model, x):
    model = quantization.fuse_modules_qat(model.train(), ["1", "2", "3"])
    model.qconfig = quantization.default_qat_qconfig
    return quantised(quantization.prepare_qat(model), x, quantization.convert)


def by_class(model, x):
    quantization.propagate_qconfig_(model, {nn.Conv2d: quantization.default_qconfig})
    return [layer.qconfig is None for layer in model]


def in_a_graph(model, x):
    mapping = quantization.QConfigMapping().set_global(quantization.default_qat_qconfig)
    prepared = quantize_fx.prepare_qat_fx(model[1:-1].train(), mapping, (x,))
    return quantised(prepared, x, quantize_fx.convert_fx)


@pytest.mark.parametrize("flow", [after_training, in_training, by_class, in_a_graph])
def test_quantisation(flow):
    layers = conv(2, 4), nn.BatchNorm2d(4), nn.ReLU(), conv(4, 4), nn.ConvTranspose2d(4, 2, 2)
    compare(
        flow, trained(nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub()))
    )


def test_a_layer_that_awaits_quantisation_is_not_converted():
    layer = conv()
    layer.qconfig = quantization.default_qconfig
    assert type(convert(layer)) is nn.Conv2d


def test_fx_keeps_layers_whole_however_they_were_made():
    made = tilefold.torch.nn.Conv2d(8, 8, 3)
    model = nn.Sequential(convert(conv()), made, pickle.loads(pickle.dumps(made)))
    graph = torch.fx.symbolic_trace(model).graph
    assert [node.op for node in graph.nodes][1:-1] == ["call_module"] * 3


def test_a_class_equals_only_its_original():
    class Special(tilefold.torch.nn.Conv2d, abc.ABC):
        pass

    table = {nn.Conv1d: 1, nn.Conv2d: 2}
    assert table[tilefold.torch.nn.Conv2d] == 2
    assert Special not in table
    assert tilefold.torch.nn.Conv2d not in (nn.Conv1d, tilefold.torch.nn.Conv1d, Special)
    assert issubclass(tilefold.torch.nn.Conv2d, tilefold.torch.nn.Conv2d)
    assert not isinstance(conv(), tilefold.torch.nn.Conv2d)
