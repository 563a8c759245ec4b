"""Each translation against PyTorch, and which calls end up in which network."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from networks import Net, check, conv, native_calls, taken, trained
from tilefold.torch import optimize, report

INF, NAN = float("inf"), float("nan")


@torch.no_grad()
def assert_translated(cases, inputs, tolerance=2e-5, **children):
    """Each case takes the model and the input. All of them must be one network."""

    def function(self, x):
        assert x.shape[:2] == leading  # Dynamo is slow to reason about many symbols at once.
        return [2 * case(self, x) for case in cases]  # A view would be left to PyTorch.

    leading = tuple(inputs[0].shape[:2])
    model = trained(Net(function, **children or {"a": nn.Identity()}))
    fast = optimize(model)
    for x in inputs:
        results = zip(fast(x), model(x), strict=True)
        assert not report(fast).left
        assert native_calls(fast, x) == 1
        for index, (ours, theirs) in enumerate(results):
            torch.testing.assert_close(
                ours,
                theirs,
                rtol=tolerance,
                atol=tolerance,
                equal_nan=True,
                msg=lambda text, index=index: f"Case {index}: {text}",
            )
            assert telling_strides(ours) == telling_strides(theirs), f"case {index}"


def telling_strides(tensor):
    return [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


def parameter(*shape):
    return nn.Parameter(torch.randn(shape))


def test_arithmetic_and_activations():
    cases = [
        *(lambda m, x, f=f: f(x) for f in (F.relu, F.relu6, F.selu, F.hardsigmoid, F.softplus)),
        *(lambda m, x, f=f: f(x) for f in (torch.sigmoid, torch.tanh, torch.abs, torch.square)),
        *(lambda m, x, f=f: f(x) for f in (torch.sqrt, torch.rsqrt, torch.exp, torch.log)),
        *(lambda m, x, f=f: f(x) for f in (torch.round, torch.neg, torch.reciprocal)),
        *(lambda m, x, f=f: f(x) for f in (torch.erf, torch.sin, torch.cos)),
        *(lambda m, x, p=p: x**p for p in (-2, -1, -0.5, 0.5, 1.5, 2, 3, 5)),
        lambda m, x: F.gelu(y := x.clamp(-9, 9)) + F.gelu(y, approximate="tanh") * F.mish(y),
        lambda m, x: F.silu(y := torch.clip(x, -9, 9)) + F.hardswish(y),
        lambda m, x: F.leaky_relu(x, -0.2) + F.elu(x, 0.7) + F.hardtanh(x, -0.3, 0.2),
        lambda m, x: F.softplus(x, 2, 30),
        lambda m, x: F.prelu(x, m.gains) + F.prelu(x, m.gains[:1]),
        lambda m, x: F.glu(x, 1),
        lambda m, x: x.clamp(max=0.1) + x.clamp_min(-1) * x.clamp_max(2),
        lambda m, x: x.clamp(x[:1], m.gains[:, None]),
        lambda m, x: torch.maximum(x, x.flip(0)) - torch.min(x[:, :1], x),
        lambda m, x: (1 - x) * (3 / x) + torch.rsub(x, 2) / 7,
        lambda m, x: torch.add(x, x[0], alpha=-3).sub(2, alpha=2).true_divide(x[0, 0, 0]),
        lambda m, x: torch.addcmul(x, x[:1], m.gains[:, None], value=0.5),
        lambda m, x: x * torch.arange(4)[:, None] + torch.ones((), dtype=torch.float64),
        lambda m, x: x * x[:, :1].expand_as(x),
        lambda m, x: (x + 1).mul_(x).relu_().sub_(1).div_(2).clamp_(0, 3),
        lambda m, x: F.hardswish(F.dropout(x.clamp(-9, 9), training=False), inplace=True),
    ]
    special = torch.randn(3, 4, 9)
    special[0, :] = torch.tensor([NAN, INF, -INF, 0, -0.0, 0.5, 1.5, -30, 30])
    assert_translated(cases, [special, torch.randn(3, 4, 35)], gains=parameter(4))


def test_mixed_dtypes():
    cases = [
        lambda m, x: x.half() + x.bfloat16(),
        lambda m, x: x.bfloat16() * x,
        lambda m, x: x[0, 0] - x.to(torch.bfloat16),
        lambda m, x: x.bfloat16().add_(x),
        lambda m, x: 3 / x.half(),
        lambda m, x: (x * 1e5).half().float(),
        lambda m, x: torch.cat([x.half(), x]),
        lambda m, x: x.half().type_as(x).softmax(1, dtype=torch.bfloat16),
        lambda m, x: x.bfloat16().sum(1, dtype=torch.float32),
    ]
    assert_translated(cases, [torch.randn(3, 5)], 2**-7)
    assert_translated([lambda m, x: (x * 3).bfloat16().float() + 1], [torch.randn(3, 5)], 1e-7)


def test_rearranging():
    cases = [
        lambda m, x: x.view(x.size(0), -1).view_as(x).reshape(*x.shape[:2], -1),
        lambda m, x: x.flatten(1, 2).unflatten(1, (2, -1)).ravel(),
        lambda m, x: x[:, None].squeeze(1).unsqueeze(-1).squeeze((0, -1)),
        lambda m, x: x.permute(3, 0, -2, 1).transpose(0, -1).movedim(1, 3).contiguous(),
        lambda m, x: x[0, 1].t() + x[1, 0].T + x.mT[0, 0],
        lambda m, x: x[1:, ..., ::2][:, -1, None, -3:99],
        lambda m, x: x[0, 1, 2, -1].reshape(1, 1).squeeze(),
        lambda m, x: x[..., : x.shape[3] // 2].narrow(2, -3, 2).select(1, -2),
        lambda m, x: torch.cat(x.chunk(3, 1)[::-1], -3),
        lambda m, x: torch.stack(x.split([1, 2, 1], 1)[::2], dim=-1),
        lambda m, x: torch.concat([*torch.split(x, 3, dim=1), x.unbind(1)[2][:, None]], axis=1),
        lambda m, x: torch.cat([m.token.expand(len(x), -1, *x.shape[2:]), x], 1),
        lambda m, x: x.flip(1, -1).roll((1, -9), (0, 1)).clone(),
        lambda m, x: F.pad(x, (1, -2, 0, x.shape[2] - 1, 1, 0)),
        lambda m, x: F.pad(x, (3, 0, 1, 2), "reflect"),
        lambda m, x: F.pad(x, (9, 1, -1, 2), "replicate"),
        lambda m, x: F.pad(x, (2, 0, 1, 3), "circular"),
        lambda m, x: F.pixel_unshuffle(F.pixel_shuffle(x, 2).flip(2), 2),
    ]
    inputs = [torch.randn(2, 4, 5, 8), torch.randn(2, 4, 8, 11)]
    assert_translated(cases, inputs, 0, token=parameter(1, 2, 1, 1))


def test_layouts_that_dynamo_guesses_wrongly():
    cases = [
        lambda m, x: m.conv(F.pad(x, (1, 1, 1, 1), "reflect")).transpose(2, 3),
        lambda m, x: x.roll(1, 2).chunk(2)[1],
        lambda m, x: m.norm(x.flatten(2)),
        lambda m, x: F.dropout(F.group_norm(x[:1].flatten(2).reshape(1, 8, 4, 3) / 2, 2), 0, False),
        lambda m, x: F.max_pool1d(x.flatten(2), 2),
        lambda m, x: F.interpolate(x[0], scale_factor=2),
    ]
    x = torch.randn(2, 8, 3, 4).to(memory_format=torch.channels_last)
    assert_translated(cases, [x], conv=conv(), norm=nn.BatchNorm1d(8))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_norms_and_sums(layout):
    norms = nn.ModuleList(
        [
            nn.BatchNorm2d(6, affine=False),
            nn.InstanceNorm2d(6),
            nn.InstanceNorm2d(6, affine=True, track_running_stats=True),
            nn.GroupNorm(2, 6, eps=0.1),
            nn.LayerNorm(5),
            nn.RMSNorm(5),
        ]
    )
    for weight in norms.parameters():
        weight.data.normal_()
    cases = [
        *(lambda m, x, index=index: m.norms[index](x) for index in range(len(norms))),
        lambda m, x: F.layer_norm(x, x.shape[1:]),
        lambda m, x: F.softmax(x, 1) + x.softmax(-2),
        lambda m, x: x.sum() + x.mean((0, 1)) + torch.sum(x, axis=(0, -1), keepdims=True),
        lambda m, x: F.normalize(x) * x.norm(2, (2, 3), True) + torch.linalg.vector_norm(x),
        lambda m, x: x.var(1, keepdim=True) + x.std((1, 2), correction=0, keepdim=True),
    ]
    inputs = [torch.randn(2, 6, height, 5).to(memory_format=layout) for height in (3, 20)]
    assert_translated(cases, inputs, norms=norms)


def test_resizing_and_adaptive_pooling():
    cases = [
        lambda m, x: F.interpolate(x, scale_factor=2),
        lambda m, x: F.interpolate(x, (x.shape[2] + 3, 4), mode="nearest-exact"),
        lambda m, x: F.interpolate(x, scale_factor=(1.7, 0.6), mode="bilinear"),
        lambda m, x: F.interpolate(x, None, 1.5, "bilinear", recompute_scale_factor=True),
        lambda m, x: F.interpolate(x[0], 7, None, "linear", True),
        lambda m, x: F.interpolate(x[None], 3, mode="trilinear"),
        lambda m, x: F.adaptive_avg_pool2d(x, (3, 7)),
        lambda m, x: F.adaptive_max_pool2d(x, (None, 2)),
        lambda m, x: F.adaptive_avg_pool2d(F.interpolate(x, 6), (3, 1)),
    ]
    assert_translated(cases, [torch.randn(2, 3, 5, 6), torch.randn(2, 3, 9, 13)])


def test_products_and_attention():
    cases = [
        lambda m, x: x @ m.matrix,
        lambda m, x: m.matrix.T @ x.mT,
        lambda m, x: torch.bmm(x[0], x[1].mT) + torch.mm(x[0, 0], x[0, 1].T),
        lambda m, x: x @ x[0, 0, 0] + x[0, 0, 1] @ x.mT + x[0, 0, 0] @ x[0, 0, 1],
        lambda m, x: F.scaled_dot_product_attention(x, x[:, :, 1:], x[:, :, :-1]),
        lambda m, x: F.scaled_dot_product_attention(x[0], x[1], x[1, ..., :3], scale=0.2),
    ]
    assert_translated(
        cases, [torch.randn(2, 3, 5, 8), torch.randn(2, 3, 70, 8)], matrix=parameter(8, 4)
    )


LEFT = [
    (lambda y: y.div(2, rounding_mode="floor") * 0, "rounds its quotient"),
    (lambda y: y * torch.ones(7, dtype=torch.float64), "not all plain"),
    (lambda y: y * y.size(2), "takes a size"),
    (lambda y: y.clamp(0.1, -0.1), "wrong way round"),
    (lambda y: F.conv2d(y, y), "weights depend on the input"),
    (lambda y: F.batch_norm(y, None, None, training=True), "own statistics"),
    (lambda y: F.avg_pool2d(y, 2, divisor_override=3), "divisor"),
    (lambda y: F.pad(y, (1, 1), value=2), "another value"),
    (lambda y: F.interpolate(y, 9, mode="bicubic"), "'bicubic'"),
    (lambda y: F.scaled_dot_product_attention(y, y, y, is_causal=True), "mask"),
    (lambda y: y[None, None] + 1, "more than 5 dimensions"),
    (lambda y: y[:, [0, 2]], "index is not a plain one"),
    (lambda y: y.sum().softmax(0), "softmax"),  # The library refuses this one.
    (lambda y: y[:, 1:], "a view that the caller or PyTorch gets"),
]


def test_what_is_left():
    def function(self, x):
        y = self.a(x)
        return [case(y) for case, _ in LEFT]

    fast = check(Net(function), in_pytorch=True)
    reasons = "\n".join(entry.reason for entry in report(fast).left)
    assert [reason for _, reason in LEFT if reason not in reasons] == []


def test_a_cheap_call_between_pytorchs_is_left():
    fast = check(Net(lambda self, x: self.a(x).cumsum(1).tanh().cumsum(2)), (1, 8, 2, 1))
    assert taken(fast) == ["conv2d"]
    assert report(fast).left[1].reason == "it is far from any layer"


def test_pytorchs_calls_go_before_or_after_a_network_where_they_can():
    def function(self, x):
        y = self.a(x)
        first = y.amax(1)
        return first, self.b(y.relu() + x.cumsum(1)).amin(1)

    fast = check(Net(function))
    assert [entry.operation for entry in report(fast).left] == ["cumsum", "amax", "amin"]
    assert native_calls(fast, torch.ones(2, 8, 6, 7)) == 1


def test_a_result_is_a_view_where_it_was_one():
    def function(self, x):
        y, z = self.a(x), self.b(x)
        return x.flatten(2), y, y.transpose(2, 3), z[:, ::2], self.a(z).flatten(1)

    model, x = Net(function).eval(), torch.randn(2, 8, 6, 7)
    fast = optimize(model)
    ours = fast(x)
    assert [y.stride() for y in ours] == [y.stride() for y in model(x)]
    assert (ours[0].data_ptr(), ours[1].data_ptr()) == (x.data_ptr(), ours[2].data_ptr())
    assert [entry.operation for entry in report(fast).left] == ["flatten", "transpose", "getitem"]


def test_numbers_that_come_with_the_call():
    class Cropping(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = conv()

        def forward(self, x, start):
            total = 0
            total += self.conv(x)[..., start:].relu()
            return total

    model, x = Cropping().eval(), torch.randn(2, 8, 4, 9)
    fast = optimize(model)
    for start in (2, 5, -2, -4):
        torch.testing.assert_close(fast(x, start), model(x, start))
        assert not report(fast).left


def test_sizes_that_do_not_fit_raise_pytorchs_error():
    model = Net(lambda self, x: self.a(x).view(-1, 5).relu()).eval()
    fast = optimize(model)
    fast(torch.ones(2, 8, 5, 3))
    with pytest.raises(RuntimeError, match="is invalid for input of size 192"):
        fast(torch.ones(2, 8, 4, 3))


def test_more_inputs_and_outputs_than_a_network_has(monkeypatch):
    monkeypatch.setattr("tilefold._native.MAX_INPUTS", 3)
    monkeypatch.setattr("tilefold._native.MAX_OUTPUTS", 3)
    for function in (
        lambda self, x: [self.a(x) for _ in range(4)],
        lambda self, x: self.a(x) + self.a(x.floor()) + self.a(x.sign()) + self.a(x.sign()),
    ):
        fast = check(Net(function), (1, 8, 1, 1))
        assert "".join(taken(fast)).count("conv2d") == 4
        assert native_calls(fast, torch.ones(1, 8, 1, 1)) == 2
