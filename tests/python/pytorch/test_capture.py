"""A graph stands in for a model's Python only where it does the same, and is captured seldom."""

import functools
import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from networks import (
    BOTH_WAYS,
    Net,
    accelerate,
    assert_agree,
    check,
    conv,
    reasons,
    run_fast,
    taken,
    trained,
)
from tilefold.torch import optimize, report
from tilefold.torch.capture._capture import Capture

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def before_each_capture(monkeypatch, action):
    """It runs while Dynamo is at work."""
    take = Capture._take
    monkeypatch.setattr(Capture, "_take", lambda *args: (action(), take(*args)))


@pytest.fixture
def captures(monkeypatch):
    made = []
    before_each_capture(monkeypatch, lambda: made.append(1))
    return made


def test_one_graph_serves_every_size(captures):
    def function(self, x):
        y = self.norm(self.a(x)).relu()
        return nn.functional.conv2d(y, self.b.weight, stride=2).view(x.shape[0], 8, -1)

    sizes = [(8, 8), (9, 30), (13, 7)]
    check(Net(function), *((batch, 8, *size) for batch in (1, 2, 17) for size in sizes))
    assert len(captures) == 2  # Dynamo keeps a batch of 1 apart.


@torch._dynamo.config.patch(cache_size_limit=2)
def test_many_models_of_one_class_and_a_reset(captures, monkeypatch):
    monkeypatch.setattr("tilefold.torch.inference._runners._FREE_CAPTURES", 2)
    models = [optimize(nn.Sequential(conv(), nn.ReLU()).eval()) for _ in range(4)]
    for fast in [*models, *models]:
        fast(torch.ones(1, 8, 1, 1))
        assert taken(fast) == ["conv2d + relu"]
    assert len(captures) == 4
    for _ in range(3):
        torch.compiler.reset()
        fast(torch.ones(1, 8, 1, 1))
        assert taken(fast) == ["conv2d + relu"]


def test_code_that_needs_each_size_is_not_captured_for_each(captures):
    model = Net(lambda self, x: self.a(x) * sum(range(x.shape[3])))
    fast = check(model, *((1, 8, 1, width) for width in range(2, 8)))
    assert len(captures) == 2
    assert "differs from call to call" in reasons(fast)


def test_sizes_that_are_too_intricate_are_fixed(captures):
    def function(self, x):
        size = x.shape[3]
        for divisor in range(3, 9):
            size = size % divisor + size // divisor + size
        return self.a(x).relu() if size > 70 else self.a(x).tanh()

    model, fused = Net(function).eval(), []
    fast = optimize(model)
    for width in (2, 50, 2, 60, 70):
        assert_agree(fast(x := torch.randn(1, 8, 1, width)), model(x))
        fused += taken(fast)
    assert fused == ["conv2d + tanh", "conv2d + relu", "conv2d + tanh", "conv2d", "conv2d"]
    assert len(captures) == 2


def test_a_setting_that_settles_is_captured_again(captures):
    model, x = Net(lambda self, x: self.a(x) * self.step).eval(), torch.randn(1, 8, 1, 1)
    fast = optimize(model)
    for fast.step in [*range(1, 20), *[20] * 25]:
        assert_agree(fast(x), model.a(x) * fast.step)
    assert len(captures) == 9
    assert taken(fast) == ["conv2d + mul"]


def counts_in_python(self, x):
    self.calls += 1
    return self.a(x) * self.calls


def counts_in_a_buffer(self, x):
    self.norm.running_mean.add_(1)
    return self.norm(self.a(x))


def remembers(self, x):
    self.history.append(self.a(x))
    return sum(self.history)


def remembers_in_a_helper(self, x):
    self.helper.sums[0] = self.helper.sums[0] + self.a(x)
    return self.helper.sums[0]


@functools.cache
def noise():
    return torch.rand(8, 1, 1)


def matches_types(self, x):
    match y := self.a(x):
        case torch.Tensor() if type(y) is torch.Tensor and y.dtype is torch.float32:
            return y
    return x


def autocasts(self, x):
    with torch.autocast("cpu"):
        return self.a(x).dtype


@pytest.mark.parametrize(
    "function",
    [
        *(counts_in_python, counts_in_a_buffer, remembers, remembers_in_a_helper, matches_types),
        lambda self, x: self.a(x) * noise(),
        lambda self, x: self.a(x) * (2 if torch.compiler.is_compiling() else 1),
        lambda self, x: self.a(x) * (2 if self.a(x).is_contiguous() else 1),
        lambda self, x: self.a(x) * float(np.median(x.numpy())),
        lambda self, x: (self.a(x), f"{x.shape}"),
        lambda self, x: self.b.forward(self.a(x)),
    ],
)
def test_python_code(function):
    model = Net(function)
    model.calls, model.history, model.helper = 0, [], SimpleNamespace(sums=[0])
    check(model)


def test_autocast_inside():
    check(Net(autocasts), in_pytorch=True)


@pytest.mark.parametrize("draw", [random.random, np.random.rand])
def test_random_numbers_are_the_same_ones(draw):
    model, x, results = Net(lambda self, x: self.a(x) + draw()).eval(), torch.ones(1, 8, 1, 1), []
    for each in (optimize(model), model):
        random.seed(1), np.random.seed(1)  # noqa: NPY002
        results.append([each(x) for _ in range(3)])
    assert_agree(*results)


def test_a_random_number_is_no_operand_for_the_backend():
    model, x = Net(lambda self, x: self.a(x) * random.uniform(1, 2)).eval(), torch.ones(1, 8, 1, 1)
    results = []
    for each in (accelerate(model, "compile")[0], model):
        random.seed(1)
        with torch.no_grad():
            results.append([each(x) for _ in range(2)])
    assert_agree(*results)


def test_a_capture_ends_where_a_module_is_changed():
    def function(self, x):
        self.last = x
        return self.a(x) if x.sum() > 0 else x

    fast = optimize(Net(function).eval())
    fast(torch.ones(1, 8, 1, 1))
    assert "it changes an object" in reasons(fast)


def test_a_capture_changes_nothing_else(monkeypatch):
    """Nor does it undo what another thread does meanwhile."""

    def draw():
        drawn.append((random.random(), torch.rand(()).item()))
        answers.append(torch.compiler.is_compiling())

    def draw_in_a_thread():
        (thread := threading.Thread(target=draw)).start()
        thread.join()

    def settings():
        dynamo = torch._dynamo
        return (
            (dynamo.config.trace_numpy, dynamo.config.specialize_int, dynamo.utils.warn_once),
            (random.setstate, torch.random.set_rng_state, torch._C._select_conv_backend),
            dynamo.variables.UnspecializedNNModuleVariable.call_function,
            torch.fx.experimental._config.use_duck_shape,
        )

    drawn, answers, before = [], [], settings()
    before_each_capture(monkeypatch, draw_in_a_thread)
    optimize(nn.Sequential(conv()).eval())(torch.ones(1, 8, 1, 1))
    draw()
    assert len({number for pair in drawn for number in pair}) == 4
    assert answers == [False, False]
    assert settings() == before
    is_compiling = torch.compile(lambda x: x + torch.compiler.is_compiling(), backend="eager")
    assert is_compiling(torch.zeros(())) == 1


@BOTH_WAYS
def test_a_gradient_that_is_taken_inside(way):
    def function(self, x):
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            return torch.autograd.grad(self.a(x).tanh().sum(), x)[0]

    model, x = Net(function).eval(), torch.randn(1, 8, 4, 4)
    with torch.no_grad():
        assert_agree(accelerate(model, way)[0](x), model(x))


def test_an_exception_that_the_model_catches():
    @torch.inference_mode()
    def factorise(x):
        return torch.linalg.cholesky(x)

    def function(self, x):
        try:
            return self.a(x) + factorise(x)
        except torch.linalg.LinAlgError:
            return self.b(x)

    model, good = Net(function).eval(), torch.eye(4).repeat(1, 8, 1, 1)
    fast = optimize(model)
    for x in (good, -good, good):
        assert_agree(fast(x), model(x))
        assert torch.is_grad_enabled()
        assert not torch.is_inference_mode_enabled()
    assert taken(fast) == ["conv2d"]
    assert "Net.forward" not in str(report(fast))


def test_an_exception_that_the_model_raises():
    def function(self, x):
        if x.shape[2] < 4:
            raise KeyError("too small")
        return self.a(x).relu()

    fast = optimize(Net(function).eval())
    with pytest.raises(KeyError, match="too small"):
        fast(torch.ones(1, 8, 2, 2))
    fast(torch.ones(1, 8, 4, 4))
    assert taken(fast) == ["conv2d + relu"]


@pytest.mark.parametrize("kind", [TypeError, RuntimeError, ValueError])
def test_an_error_in_tilefold_or_a_signal_handler_is_not_swallowed(kind, monkeypatch):
    class Failing:
        def __init__(self, *args):
            pass

        def run(self, *args):
            while errors:
                raise errors.pop()

    monkeypatch.setattr("tilefold._native.TorchNetwork", Failing)
    for model in (conv(), nn.Sequential(conv())):
        errors = [kind("only once")]
        with pytest.raises(kind, match="only once"):
            optimize(model.eval())(torch.ones(1, 8, 1, 1))


def test_hooks_see_what_they_saw():
    model, seen = trained(nn.Sequential(conv(), nn.BatchNorm2d(8), nn.ReLU())), []
    fast, x = optimize(model), torch.randn(2, 8, 6, 6)

    def hook(module, args, y):
        seen.append((type(module), y.view(2, -1)))

    for register, reason in [
        (lambda each: each[0].register_forward_hook(hook), "0 has a hook"),
        (lambda each: nn.modules.module.register_module_forward_hook(hook), "a global hook"),
    ]:
        fast(x)
        assert taken(fast) == ["conv2d + batch_norm + relu"]
        with register(model):
            model(x)
        expected, seen[:] = seen[:], []
        with register(fast):
            run_fast(fast, x)
        assert_agree(seen, expected)
        assert reason in reasons(fast)
        seen.clear()


@BOTH_WAYS
@pytest.mark.filterwarnings("ignore:.*when there are global hooks")
@torch.no_grad()
def test_modes_and_global_hooks_see_pytorchs_operators(way):
    class Negating(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            y = function(*args, **(kwargs or {}))
            return y.neg() if function is torch.conv2d else y

    model, x = nn.Sequential(conv(), nn.ReLU()).eval(), torch.randn(1, 8, 1, 1)
    fast, _ = accelerate(model, way)
    fast(x)
    with Negating():
        assert_agree(fast(x), model(x))
    with nn.modules.module.register_module_forward_hook(
        lambda module, args, y: y + 1 if isinstance(module, nn.Conv2d) else None
    ):
        assert_agree(fast(x), model(x))
    with FlopCounterMode(display=False) as counter:
        fast(x)
    assert counter.get_total_flops() == 2 * 9 * 8 * x.numel()


def test_a_replaced_forward_is_respected():
    class Static(nn.Module):
        forward = staticmethod(lambda x: x * 2)

    model = nn.Sequential(conv(), conv(), Static())
    model[0].forward = torch.neg
    assert " + ".join(taken(check(model))) == "neg + conv2d + mul"


def test_a_batch_norm_that_still_learns():
    model = trained(Net(lambda self, x: self.norm(self.a(x))))
    model.norm.train()
    fast, x = optimize(model), torch.randn(2, 8, 6, 6)
    assert_agree(fast(x), model(x))
    assert_agree(fast.state_dict(), model.state_dict())


def test_layers_are_still_taken_without_dynamo():
    with torch._dynamo.config.patch(disable=True):
        assert taken(check(nn.Sequential(conv(), nn.ReLU()))) == ["conv2d"]
