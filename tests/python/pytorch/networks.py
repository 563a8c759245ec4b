"""Small models, and the comparison of a fast one with its original."""

import copy
import functools
from unittest import mock

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

import tilefold

BOTH_WAYS = pytest.mark.parametrize("way", ["optimize", "compile"])


class Net(nn.Module):
    """`function` takes this module, and then the inputs."""

    def __init__(self, function, **children):
        super().__init__()
        self.function = function
        for name, child in (
            children or {"a": conv(), "b": conv(), "norm": nn.BatchNorm2d(8)}
        ).items():
            setattr(self, name, child)

    def forward(self, x):
        return self.function(self, x)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(conv(bias=False), nn.BatchNorm2d(8), nn.ReLU(True))
        self.second = nn.Sequential(conv(bias=False), nn.BatchNorm2d(8))

    def forward(self, x):
        y = self.second(self.first(x))
        y += x
        return y.relu_()


def conv(inputs=8, outputs=8, **options):
    return nn.Conv2d(inputs, outputs, 3, padding=1, **options)


def classifier():
    stem = conv(3), nn.ReLU(), nn.LocalResponseNorm(3, 0.5), nn.MaxPool2d(2)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(8, 5)
    return trained(nn.Sequential(*stem, Residual(), Residual(), *head))


def trained(model):
    """As made, a batch norm does almost nothing, and so would hide a wrong folding."""
    for module in model.modules():
        if getattr(module, "running_var", None) is not None:
            module.running_mean.normal_(0, 0.2)
            module.running_var.uniform_(0.5, 1.5)
            if module.weight is not None:
                module.weight.data.uniform_(0.5, 1.5)
                module.bias.data.normal_(0, 0.2)
    return model.eval()


def assert_agree(actual, expected, tolerance=2e-5):
    """In relative L2, for tensors or any structure of them."""
    assert type(actual) is type(expected)
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert ours == theirs
            continue
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert (ours.double() - theirs.double()).norm() <= tolerance * theirs.double().norm()


def check(model, *shapes, in_pytorch=False):
    """Optimises it, and compares the results and what becomes of the inputs.

    Tilefold must run every convolution and linear layer, unless `in_pytorch` says that it cannot.
    """
    fast = tilefold.torch.optimize(trained(model))
    for shape in shapes or [(2, 8, 6, 7)]:
        for run in (fast, functools.partial(run_fast, fast, in_pytorch=in_pytorch)):
            x = torch.randn(shape)
            ours, theirs = x.clone(), x.clone()
            with torch.no_grad():
                expected = model(theirs)
            assert_agree(run(ours), expected)
            assert_agree(ours, theirs)
    return fast


def accelerate(model, way):
    """What to call, and the copy of the model that holds its state."""
    if way == "optimize":
        return (tilefold.torch.optimize(model),) * 2
    torch.compiler.reset()
    held = copy.deepcopy(model)
    return torch.compile(held, backend="tilefold"), held


def run_fast(function, *args, in_pytorch=False, **kwargs):
    """Its result. PyTorch must compute no convolution and no linear layer, or else some.

    It is not for a call that captures, in which Dynamo runs those on tensors without data.
    """
    with torch.autograd.profiler.profile() as profile:
        result = function(*args, **kwargs)
    used = {event.name for event in profile.function_events}
    assert bool(used & {"aten::_convolution", "aten::addmm", "aten::mm"}) == in_pytorch
    return result


def native_calls(fast, *args):
    """How many networks a call runs."""
    with mock.patch.object(torch, "get_num_threads", wraps=torch.get_num_threads) as asked:
        fast(*args)  # Each asks once.
    return asked.call_count


def taken(fast):
    return [entry.operation for entry in tilefold.torch.report(fast).taken]


def reasons(fast):
    return "\n".join(entry.reason for entry in tilefold.torch.report(fast).left)


def operators_of(work):
    """The names of all the operators that PyTorch's dispatcher sees."""
    with torch.autograd.profiler.profile() as profile:
        work()
    return {event.name for event in profile.function_events}
