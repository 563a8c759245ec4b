"""Whatever changes in a model, or in what it reads, shows in the very next call."""

import copy
import enum
import gc
import os
import weakref
from collections import OrderedDict
from types import ModuleType, SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tilefold
from networks import (
    BOTH_WAYS,
    Net,
    accelerate,
    assert_agree,
    conv,
    reasons,
    run_fast,
    taken,
    trained,
)
from tilefold.torch import optimize

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")

GAINS = {"global": 1.0}


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def block():
    return trained(nn.Sequential(conv(), nn.BatchNorm2d(8), nn.ReLU()))


def assert_follows(fast, held, x):
    """`held` has its state, and PyTorch runs that under any function mode."""
    actual = fast(x)
    with torch.overrides.BaseTorchFunctionMode():
        assert_agree(actual, held(x))


def step_of_fused_adam(weight):
    weight.grad = torch.zeros_like(weight)
    weight.grad[3, 1, 0, 2] = 1
    torch.optim.Adam([weight], lr=0.5, fused=True).step()


WRITES = [
    lambda model: model[0].weight.data[3, 1, 0, 2].add_(1),
    lambda model: model[0].weight.detach().numpy()[5, 2].fill(1),
    lambda model: step_of_fused_adam(model[0].weight),
    lambda model: setattr(model[0].weight, "data", model[0].weight.data.flip(2)),
    lambda model: setattr(model[0].weight, "data", model[0].weight.data.transpose(2, 3)),
    lambda model: model[1].running_var.data[4].mul_(2),
    lambda model: model.load_state_dict(block().state_dict()),
    lambda model: model.load_state_dict(block().state_dict(), assign=True),
    lambda model: model.share_memory()[0].bias.data[2].add_(1),
    lambda model: model[0].bias.data[2].add_(1),
]


@BOTH_WAYS
def test_writes_to_weights(way):
    (fast, held), x = accelerate(block(), way), torch.randn(1, 8, 6, 6)
    before = fast(x)
    for write in WRITES:
        write(held)
        assert_follows(fast, held, x)
        after = run_fast(fast, x)
        assert not torch.equal(after, before)
        before = after


def in_numpys_memory(weight):
    array = weight.detach().numpy().copy()
    weight.data = torch.from_numpy(array)
    return array


@BOTH_WAYS
def test_writes_through_an_alias_that_was_taken_earlier(way):
    (fast, held), x = accelerate(block(), way), torch.randn(2, 8, 6, 6)
    for take in [
        lambda weight: weight.detach().numpy(),
        lambda weight: torch.from_dlpack(weight.detach()),
        lambda weight: torch.from_dlpack(weight.requires_grad_(False)),
        lambda weight: weight.data[:],
        in_numpys_memory,
    ]:
        alias = take(held[0].weight)
        for _ in range(2):
            fast(x), fast(x)
            alias[3, 1, 0, 2] += 1
            assert held[0].weight[3, 1, 0, 2].item() == alias[3, 1, 0, 2].item()
            assert_follows(fast, held, x)
        del alias


def test_weights_are_read_only_while_something_else_could_write_them(monkeypatch):
    fast, x, sizes = optimize(block()), torch.randn(2, 8, 6, 6), []
    fast(x)
    digest = tilefold._native.digest
    monkeypatch.setattr(tilefold._native, "digest", lambda *a: sizes.append(a[1]) or digest(*a))
    fast(x)
    assert not sizes
    array = fast[0].weight.numpy()
    fast(x), fast(x)
    del array
    fast(x), fast(x)
    assert sizes == [fast[0].weight.nbytes] * 3


def test_untouched_weights_are_not_asked_one_by_one(monkeypatch):
    fast, x, asked = optimize(block()), torch.randn(2, 8, 6, 6), []
    for _ in range(3):
        fast(x)
    monkeypatch.setattr(
        "tilefold.torch.inference._weights._is_marked",
        lambda weight: asked.append(weight) or torch._C._is_cow_tensor(weight),
    )
    fast(x)
    assert not asked
    fast[0].weight.data.add_(1)
    assert_follows(fast, fast, x)
    assert asked


def test_each_graph_sees_a_write_that_another_saw_first():
    fast, x = optimize(block()), torch.randn(2, 8, 6, 6)
    for _ in range(2):
        for each in (fast, fast[0]):
            assert_follows(each, each, x)
        fast[0].weight.data[1].add_(1)


def test_weights_that_always_change_are_not_always_packed():
    fast, x, packed = optimize(block()), torch.randn(2, 8, 6, 6), []
    for change in [0, 1, 1, 1, 1, 0]:
        fast[0].weight.data.add_(change)
        assert_follows(fast, fast, x)
        packed.append(bool(taken(fast)))
    assert packed == [True, True, True, False, False, True]


class Settings(nn.Module):
    gain = 1.0

    def __init__(self):
        super().__init__()
        self.block, self.config, self.gains = block(), SimpleNamespace(gain=1.0), [1.0]
        self.nested, self.ordered = ([1.0],), OrderedDict(first=1.0, second=2.0)
        self.tensor = torch.ones(8, 1, 1)

    def activate(self, x):
        return x.tanh()

    def forward(self, x):
        gain = self.gain * self.config.gain * self.gains[0] * GAINS["global"]
        gain *= self.nested[0][0] * next(iter(self.ordered.values()))
        return self.activate(self.block(x) * self.tensor) * gain


SETTINGS = [
    lambda model, patch: setattr(model.config, "gain", 2.0),
    lambda model, patch: model.gains.insert(0, 2.0),
    lambda model, patch: patch.setitem(GAINS, "global", 2.0),
    lambda model, patch: patch.setattr(Settings, "gain", 2.0),
    lambda model, patch: model.tensor.numpy().fill(2),
    lambda model, patch: model.block[2].register_forward_hook(lambda module, args, y: -y),
    lambda model, patch: model.block[1].register_forward_pre_hook(lambda module, args: -args[0]),
    lambda model, patch: model.block[1].train(),
]
CONTAINERS = [
    lambda model, patch: model.nested[0].insert(0, 2.0),
    lambda model, patch: model.ordered.move_to_end("first"),
]
CODE = [
    lambda model, patch: patch.setattr(torch.Tensor, "tanh", lambda x: x.cos()),
    lambda model, patch: patch.setattr(Settings, "activate", lambda self, x: x.sigmoid()),
    lambda model, patch: setattr(model, "activate", torch.sin),
    lambda model, patch: patch.setattr(F, "conv2d", lambda *args: -torch.conv2d(*args)),
    lambda model, patch: patch.setattr(nn.ReLU, "forward", lambda self, x: x.abs()),
    lambda model, patch: setattr(model.block[2], "__class__", nn.Tanh),
    lambda model, patch: setattr(model.block[2], "forward", torch.abs),
    lambda model, patch: model.block.append(nn.Sigmoid()),
    lambda model, patch: setattr(model.block[0], "padding_mode", "circular"),
    lambda model, patch: setattr(model.block[1], "eps", 1.0),
]


@pytest.mark.parametrize(
    ("way", "changes"),
    [
        ("optimize", SETTINGS),
        ("compile", SETTINGS),
        ("compile", CONTAINERS),
        ("optimize", CONTAINERS + CODE[:5]),
        ("optimize", CODE[5:]),
    ],
)
def test_changes_to_settings_and_code(way, changes, monkeypatch):
    width = 4 if changes is SETTINGS else 1  # A norm needs it to train, but it slows a capture.
    (fast, held), x = accelerate(Settings().eval(), way), torch.randn(1, 8, 1, width)
    before = fast(x)
    for change in changes:
        assert way == "compile" or "differs from call to call" not in reasons(fast)
        change(held, monkeypatch)
        assert_follows(fast, held, x)
        after = fast(x)
        assert not torch.equal(after, before)
        before = after


@BOTH_WAYS
def test_keys_that_were_missing(way, monkeypatch):
    def function(self, x):
        try:
            gain = self.gains["first"]
        except KeyError:
            gain = 1.0
        return self.a(x) * gain * float(os.getenv("GAIN_OF_A_TEST", "1"))

    model, x = Net(function, a=conv(), gains={"other": 2.0}).eval(), torch.randn(1, 8, 1, 1)
    fast, held = accelerate(model, way)
    y = fast(x)
    held.gains["first"] = held.gains.pop("other")
    assert_agree(fast(x), y * 2)
    for gain in (3, 4):
        monkeypatch.setenv("GAIN_OF_A_TEST", str(gain))
        assert_agree(fast(x), y * 2 * gain)


def test_attributes_that_were_missing_or_seemed_constant():
    options, config = ModuleType("options"), SimpleNamespace()
    kind = enum.Enum("Kind", "ONLY").ONLY
    kind.gain = 1

    def function(self, x):
        gain = getattr(options, "gain", 1) * getattr(function, "gain", 1) * kind.gain
        gain *= getattr(self.a.weight, "gain", 1) * (1 if self.a.bias.grad is None else 2)
        try:
            gain *= config.gain
        except AttributeError:
            return self.a(x) * gain
        return self.a(x) * gain

    fast, x = optimize(Net(function, a=conv()).eval()), torch.randn(1, 8, 1, 1)
    y = fast(x)
    for owner in (options, function, kind, fast.a.weight, config):
        owner.gain, y = 2, y * 2
        assert_agree(fast(x), y)
    fast.a.bias.grad = torch.ones(8)
    assert_agree(fast(x), y * 2)
    assert taken(fast) == ["conv2d + mul"]


def test_changes_in_a_submodule_that_is_traced():
    inner = Net(lambda self, x: self.a(x) * self.gain * self.gains[0] + self.shift.sum(0), a=conv())
    inner.gain, inner.gains, inner.shift = 1.0, [1.0], nn.Parameter(torch.ones(1))
    fast, x = optimize(nn.Sequential(inner).eval()), torch.randn(1, 8, 1, 1)
    for change in [
        lambda: None,
        lambda: setattr(fast[0], "gain", 2.0),
        lambda: fast[0].gains.insert(0, 2.0),
        lambda: setattr(fast[0].shift, "data", torch.ones(3)),
        lambda: setattr(fast[0], "a", conv().eval()),
    ]:
        change()
        fast(x)
        assert taken(fast)[0].startswith("conv2d + mul + mul")
        assert_follows(fast, fast, x)


def test_children_that_change_places():
    fast, x = optimize(nn.Sequential(block()).eval()), torch.randn(1, 8, 1, 1)
    fast(x)
    fast[0]._modules["1"] = fast[0]._modules.pop("1")
    assert_follows(fast, fast, x)
    assert taken(fast) == ["conv2d + relu + batch_norm"]


@BOTH_WAYS
def test_weights_that_are_swapped(way, monkeypatch):
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    (fast, held), other, x = accelerate(block(), way), block(), torch.randn(1, 8, 1, 1)
    if way == "compile" and not hasattr(
        torch._dynamo.config, "invalidate_compile_context_weakrefs"
    ):
        fast = held = optimize(held)  # There Dynamo itself keeps a weight from being swapped.
    fast(x)
    held.load_state_dict(other.state_dict())
    assert_agree(run_fast(fast, x), other(x))
    held.bfloat16().float()
    assert_agree(run_fast(fast, x), other.bfloat16().float()(x))


def test_a_change_of_dtype():
    fast, x = optimize(block()), torch.randn(2, 8, 6, 6)
    expected = fast(x)
    assert_agree(fast.bfloat16()(x.bfloat16()), expected.bfloat16(), 2e-2)
    assert taken(fast) == ["conv2d + batch_norm + relu"]
    with pytest.raises(RuntimeError):
        fast(x)


@BOTH_WAYS
def test_a_parameter_that_comes_to_need_a_gradient(way):
    model = Net(lambda self, x: self.a(x) * self.gain, a=conv(), gain=nn.Parameter(torch.ones(1)))
    fast, held = accelerate(model.eval().requires_grad_(False), way)
    x = torch.randn(1, 8, 4, 4)
    with torch.enable_grad():
        fast(x)
        for parameter in (held.gain, held.a.weight):
            assert fast(x).grad_fn is None
            parameter.requires_grad_(True)
            assert torch.autograd.grad(fast(x).sum(), parameter)[0].any()
            parameter.requires_grad_(False)


def test_closures_follow_the_copy():
    def make():
        model, seen = Net(lambda self, x: self.step(x)), []
        layers, norm = [model.a], model.norm

        def inner(x, last=model.b):
            return last(norm(layers[0](x)))

        model.step = lambda x: inner(x) * model.gain
        model.gain = 1.0
        model.register_forward_hook(lambda module, args, y: seen.append(module is model))
        return trained(model), seen

    (model, seen), (other, _), x = make(), make(), torch.randn(1, 8, 4, 4)
    fast, expected = optimize(model), model(x)
    fast.load_state_dict(other.state_dict())
    fast.gain = other.gain = 2.0
    assert_agree(fast(x), other(x))
    assert taken(fast) == ["conv2d + batch_norm", "conv2d + mul"]
    assert_agree(model(x), expected, 0)
    assert seen == [True] * 3


def test_a_shallow_copy_has_its_own_attributes():
    fast, x = optimize(conv().eval()), torch.randn(1, 8, 4, 4)
    other = copy.copy(fast)
    other.stride = (2, 2)
    assert_agree(other(x), fast(x)[..., ::2, ::2])
    assert taken(other) == ["conv2d"]


def test_a_model_that_is_dropped_is_freed():
    fast = optimize(Settings().eval())
    fast(torch.randn(1, 8, 4, 4))
    watched = [weakref.ref(each) for each in (fast, fast.block[0].weight, fast.tensor)]
    del fast
    gc.collect()
    assert [each() for each in watched] == [None] * 3
