"""Code that a careless fusion or change of layout would get wrong."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from networks import BOTH_WAYS, Net, accelerate, assert_agree, check, run_fast, trained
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


def written_by_a_flag(self, x):
    y = self.a(x)
    z = y + x
    F.relu(z, True)
    return y, z, self.b(z)


def written_after_a_reshape_that_copies(self, x):
    y = self.a(x)
    z = y.permute(0, 2, 3, 1).reshape(-1, 8)
    y.add_(1)
    return z + 0


def written_while_a_slice_is_alive(self, x):
    y = self.a(x)
    part = y[:, :4]
    y.relu_()
    return self.b(torch.cat([part, part], 1))


def written_through_a_slice(self, x):
    y = self.a(x)
    y[:, :4].tanh_()
    return self.b(y)


def read_by_pytorch_before_a_write(self, x):
    y = self.a(x)
    peak = y.amax(1)
    y.mul_(2)
    return peak, self.b(y)


def transposed_in_place(self, x):
    return self.b(self.a(x).transpose_(2, 3))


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
        *(unpacked_shape, swallowed_branch, written_by_a_flag),
        *(written_after_a_reshape_that_copies, transposed_in_place),
        *(written_while_a_slice_is_alive, written_through_a_slice, read_by_pytorch_before_a_write),
        lambda self, x: (y := self.a(x), self.b(y), y),
        lambda self, x: self.b(self.a(x[..., :1, :1])) + x,
        lambda self, x: self.a(x) + x[0, 0, 0],
        lambda self, x: self.a(x) + (x > 0),
        lambda self, x: self.a(x) * x.size(1),
        lambda self, x: self.a(x) * self.b(x.mean((2, 3), keepdim=True)).sigmoid(),
        lambda self, x: self.a(x).stride(),
        lambda self, x: self.a(x).as_strided((5,), (3,)),
        lambda self, x: self.a(x).view(torch.int32).view(torch.float32) + 0,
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


def layouts(self, x):
    return [
        self.a(x),
        self.a(x.contiguous()),
        self.a(x.transpose(1, 3)),
        torch.cat([self.a(x), self.b(x)], 1).exp(),
        self.a(x).chunk(2)[0].contiguous(),
        self.a(x).chunk(2, 1)[1],
        x.transpose(2, 3) + self.a(x),
        F.adaptive_avg_pool2d(self.a(x), 1),
    ]


@pytest.mark.parametrize("weights", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("inputs", [torch.contiguous_format, torch.channels_last], ids=str)
def test_results_have_their_old_strides(inputs, weights):
    model = trained(Net(layouts)).to(memory_format=weights)
    x = torch.randn(2, 8, 8, 8).to(memory_format=inputs)
    fast = optimize(model)
    ours, theirs = [*fast(x), fast.a(x)], [*model(x), model.a(x)]
    assert_agree(ours, theirs)
    assert [y.stride() for y in ours] == [y.stride() for y in theirs]
    run_fast(fast, x)


@BOTH_WAYS
@torch.no_grad()
def test_norms_get_the_layout_in_which_they_are_accurate(way):
    def function(self, x):
        return [norm(self.a(x).abs()) for norm in self.norms]

    norms = nn.ModuleList([nn.GroupNorm(16, 16), nn.BatchNorm2d(16, track_running_stats=False)])
    model = Net(function, a=nn.Conv2d(3, 16, 1), norms=norms).eval()
    page, (fast, _) = torch.ones(1, 3, 400, 400), accelerate(model, way)
    page[..., 50:200:20, 20:-20] = 0
    fast(page)
    exact = [y.float() for y in model.double()(page.double())]
    assert_agree(run_fast(fast, page), exact, 1e-4)


@BOTH_WAYS
@torch.no_grad()
def test_random_numbers_land_where_they_did(way):
    model = Net(lambda self, x: F.dropout(y := self.a(x)) + torch.rand_like(y)).eval()
    x, (fast, _) = torch.randn(2, 8, 6, 7), accelerate(model, way)
    results = []
    for each in (fast, model):
        torch.manual_seed(1)
        results.append([each(x), each(x)])
    assert_agree(*results)


@BOTH_WAYS
@torch.no_grad()
def test_aliases_among_inputs_results_and_weights(way):
    def function(self, x):
        x[1].mul_(2)
        y = self.a(x[0])
        return y, y[:, :2], x[0], self.a.bias

    model = Net(function).eval()
    fast, held = accelerate(model, way)
    x = torch.randn(2, 8, 6, 7)
    for pair in [lambda m: (x.clone(),) * 2, lambda m: (x, m.a.weight.detach())]:
        for _ in range(2):
            y, view, source, bias = ours = fast(inputs := pair(held))
            assert_agree(ours, model(pair(model)))
            assert view.data_ptr() == y.data_ptr()
            assert source is inputs[0]
            assert bias is held.a.bias
