"""Code that a careless tracer, fusion or change of layout would get wrong."""

import random
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from networks import Net, assert_agree, check, conv, reasons, taken, trained
from tilefold.torch import optimize


def two_users(self, x):
    y = self.a(x)
    return self.norm(y).relu() + y


def activation_as_a_statement(self, x):
    y = self.a(x)
    y.relu_()
    return self.b(y)


def aliased_sum(self, x):
    y = alias = self.a(x)
    y += x
    return alias


def sum_into_the_input(self, x):
    x += self.a(x)
    return x


def input_overwritten_before_the_sum(self, x):
    y = self.a(x)
    x[:, :3].zero_()
    return y + x


def operand_overwritten_before_the_activation(self, x):
    other = self.b(x)
    y = self.a(x) + other
    other.mul_(2)
    return y.relu(), other


def written_through_dropout(self, x):
    y = self.a(x)
    F.relu(F.dropout(y, training=False), inplace=True)
    return y


def written_by_index(self, x):
    y = self.a(x)
    y[:, 0] = 1
    return y.relu()


def written_by_out(self, x):
    y = self.a(x)
    torch.neg(x, out=x)
    return y + x


def written_through_a_view(self, x):
    y = self.a(x)
    y.view(2, -1).mul_(3)
    return y


def written_through_contiguous(self, x):
    y = self.a(x)
    z = y.contiguous()
    y += 1
    return z


def written_to_a_fresh_constant(self, x):
    total = torch.zeros(2, 8, 6, 7)
    total += self.a(x)
    return total


def residual_read_twice(self, x):
    first = self.a(x)
    second = self.b(first)
    return self.a(self.b(second) + first) + first + second


def unpacked_shape(self, x):
    y = self.a(x)
    n, c, h, w = y.shape
    left, right = y.view(n, c * h, w).chunk(2, 1)
    return left * right, h


def without_autocast(self, x):
    with torch.autocast("cpu"):
        return self.a(x)


def swallowed_branch(self, x):
    try:
        return self.a(x) if x.dim() == 4 else x
    except Exception:
        return x


@pytest.mark.parametrize(
    "function",
    [
        *(two_users, activation_as_a_statement, aliased_sum, sum_into_the_input),
        *(input_overwritten_before_the_sum, operand_overwritten_before_the_activation),
        *(written_through_dropout, written_by_index, written_by_out, written_through_a_view),
        *(written_through_contiguous, written_to_a_fresh_constant, residual_read_twice),
        *(unpacked_shape, without_autocast, swallowed_branch),
        lambda self, x: (y := self.a(x), self.b(y), y),
        lambda self, x: self.b(self.a(x[..., :1, :1])) + x,
        lambda self, x: self.a(x) + x[0, 0, 0],
        lambda self, x: self.a(x) + (x > 0),
        lambda self, x: self.a(x) * x.size(1),
        lambda self, x: self.a(x) * self.b(x.mean((2, 3), keepdim=True)).sigmoid(),
        lambda self, x: self.a(x).stride(),
        lambda self, x: (self.a(x), f"{x.shape}"),
        lambda self, x: self.a(x).as_strided((5,), (3,)),
        lambda self, x: self.a(x) if isinstance(x, torch.Tensor) else x,
        lambda self, x: x if isinstance(x.chunk(2), torch.Tensor) else self.a(x),
        lambda self, x: x if hasattr(x, "tensors") else self.a(x),
        lambda self, x: self.a(x) if x.device.type == "cpu" else x,
        lambda self, x: self.a(x).max(1).values,
    ],
)
def test_it_agrees(function):
    check(Net(function))


def test_results_are_never_overwritten():
    fast = optimize(trained(Net(lambda self, x: (self.b(self.a(x)), torch.zeros(3)))))
    first = fast(torch.randn(1, 8, 6, 6))
    kept = [tensor.clone() for tensor in first]
    for tensor in fast(torch.randn(1, 8, 6, 6)):
        tensor.fill_(7)
    assert_agree(list(first), kept, 0)


@pytest.mark.parametrize("weights", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("inputs", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    "function",
    [
        lambda self, x: self.a(x),
        lambda self, x: self.a(x.contiguous()),
        lambda self, x: torch.cat([self.a(x), self.b(x)], 1).exp(),
        lambda self, x: self.a(x).chunk(1)[0].contiguous(),
    ],
)
def test_results_have_their_old_strides(function, inputs, weights):
    model = trained(Net(function)).to(memory_format=weights)
    x = torch.randn(2, 8, 6, 7).to(memory_format=inputs)
    assert optimize(model)(x).stride() == model(x).stride()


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


@pytest.mark.parametrize(
    "function", [counts_in_python, counts_in_a_buffer, remembers, remembers_in_a_helper]
)
def test_state(function):
    model = Net(function)
    model.calls, model.history, model.helper = 0, [], SimpleNamespace(sums=[0])
    assert taken(check(model))


def test_a_value_that_is_stored_elsewhere():
    kept = {}
    fast = optimize(Net(lambda self, x: kept.update(y=self.a(x)) or self.b(kept["y"])).eval())
    fast(x := torch.randn(1, 8, 4, 4))
    assert_agree(kept["y"], fast.a(x))


def test_a_batch_norm_that_still_learns():
    model = trained(Net(lambda self, x: self.norm(self.a(x))))
    model.norm.train()
    fast, x = optimize(model), torch.randn(2, 8, 6, 6)
    assert_agree(fast(x), model(x))
    assert_agree(fast.state_dict(), model.state_dict())


@pytest.mark.parametrize(
    "draw", [lambda: torch.rand(()), lambda: torch.ones(1).normal_(), random.random]
)
def test_random_numbers_are_drawn_at_each_call(draw):
    fast = optimize(Net(lambda self, x: self.a(x) + draw()).eval())
    x = torch.ones(1, 8, 3, 3)
    assert not torch.equal(fast(x), fast(x))


def test_hooks_see_what_they_saw():
    model, seen = trained(nn.Sequential(conv(), nn.BatchNorm2d(8), nn.ReLU())), []
    model[0].register_forward_hook(lambda module, inputs, y: seen.append(y.view(2, -1)))
    fast = check(model, (2, 8, 6, 6))
    assert_agree(*seen)
    assert "0 has a hook" in reasons(fast)


def test_a_replaced_forward_is_respected():
    class Static(nn.Module):
        forward = staticmethod(lambda x: x * 2)

    model = nn.Sequential(conv(), conv(), Static())
    model[0].forward = torch.neg
    assert taken(check(model)) == ["conv2d"]


def test_tensors_too_large_for_the_kept_arena():
    model = nn.Sequential(nn.Conv1d(1, 64, 1), nn.Conv1d(64, 1, 1))
    check(model, (1, 1, 9), (1, 1, 270_000), (1, 1, 9))
