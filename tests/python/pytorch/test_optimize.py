"""What `optimize` takes, and what its result is like."""

import copy
import inspect
import io
import pickle
from collections import OrderedDict

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tilefold
from networks import (
    Net,
    assert_agree,
    check,
    classifier,
    conv,
    operators_of,
    reasons,
    taken,
    trained,
)
from tilefold.torch import optimize, report


def test_a_classifier_at_any_size():
    fast = check(classifier(), (1, 3, 20, 20), (3, 3, 9, 31), (1, 3, 64, 64))
    block = ["conv2d + batch_norm + relu", "conv2d + batch_norm + add + relu"]
    stem = ["conv2d + relu", "local_response_norm", "max_pool2d"]
    assert taken(fast) == [*stem, *block, *block, "adaptive_avg_pool2d", "linear"]
    assert [(entry.module, entry.operation) for entry in report(fast).left] == [("7", "flatten")]
    assert "2 conv2d + batch_norm + relu (4.first.0, 5.first.0)" in str(report(fast))
    used = operators_of(lambda: fast(torch.ones(1, 3, 8, 8)))
    assert not [
        name for name in used if any(word in name for word in ("conv", "pool", "mm", "relu"))
    ]


LAYERS = [
    (nn.Conv1d(8, 6, 4, 2, 3, 2, 2), 1),
    (nn.Conv2d(8, 6, (2, 4), padding="same", bias=False), 2),
    (nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect", groups=8), 2),
    (nn.Conv3d(8, 6, 3, padding="valid"), 3),
    (nn.ConvTranspose1d(8, 6, 4, 2, 1), 1),
    (nn.ConvTranspose2d(8, 6, 3, 2, 1, 1, groups=2), 2),
    (nn.ConvTranspose3d(8, 6, 2, 2, dilation=2, bias=False), 3),
    (nn.MaxPool1d(3, 1, dilation=2), 1),
    (nn.MaxPool2d(3, 2, 1, ceil_mode=True), 2),
    (nn.AvgPool2d((3, 2), 2, 1, ceil_mode=True), 2),
    (nn.AvgPool3d(3, 2, 1, count_include_pad=False), 3),
    (nn.AdaptiveMaxPool2d((1, 1)), 2),
    (nn.AdaptiveAvgPool3d(1), 3),
]


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize(("layer", "axes"), LAYERS, ids=str)
def test_each_layer_takes_a_batch_norm(layer, axes):
    norm = getattr(nn, f"BatchNorm{axes}d")(getattr(layer, "out_channels", 8))
    (fused,) = taken(check(nn.Sequential(layer, norm, nn.ReLU()), (2, 8, *(6, 7, 8)[:axes])))
    assert fused.endswith("d + batch_norm + relu")


@pytest.mark.parametrize("shape", [(8,), (3, 8), (2, 3, 8), (2, 1, 3, 8), (2, 3, 2, 3, 8)], ids=str)
def test_linear_layers_of_any_rank(shape):
    def function(self, x):
        return self.b(F.gelu(self.a(x.transpose(0, -2) if self.swaps else x))) * self.scale

    model = Net(function, a=nn.Linear(8, 20), b=nn.Linear(20, 8), scale=nn.Parameter(torch.rand(8)))
    model.swaps = len(shape) > 2
    assert taken(check(model, shape)) == ["linear + gelu", "linear + mul"]


def test_a_batch_norm_follows_the_second_axis_of_a_linear_layer():
    fast = check(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)), (4, 8))
    assert taken(fast) == ["linear + batch_norm"]
    check(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)), (4, 8, 8))
    check(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(3)), (4, 3, 8))


PER_CHANNEL = torch.linspace(0.5, 2, 8).reshape(8, 1, 1)
FUSIBLE = [
    *(nn.ReLU6(), nn.LeakyReLU(0.2, True), nn.ELU(0.7), nn.GELU(), nn.GELU("tanh"), nn.SiLU(True)),
    *(nn.Mish(), nn.Hardswish(), nn.Hardsigmoid(), nn.Sigmoid(), nn.Tanh(), nn.Hardtanh(-0.3, 0.2)),
    *(nn.PReLU(), nn.PReLU(8), nn.BatchNorm2d(8, affine=False), torch.relu_),
    lambda y: y.clamp(max=0.1),
    lambda y: torch.clip(y, -0.1, 0.1),
    lambda y: 2 * y - 1,
    lambda y: y.relu() * 2 + 1,
    lambda y: (PER_CHANNEL * y - PER_CHANNEL[None]) / PER_CHANNEL,
    lambda y: y.tanh().mul_(PER_CHANNEL).add(PER_CHANNEL) / 3,
]


@pytest.mark.parametrize("follower", FUSIBLE)
def test_what_is_fused(follower):
    fast = check(Net(lambda self, x: self.follower(self.a(x)), a=conv(), follower=follower))
    assert not report(fast).left


@pytest.mark.parametrize(
    ("follower", "reason"),
    [
        (lambda y: 1 - y, "second operand"),
        (lambda y: PER_CHANNEL / (y.sigmoid() + 1), "second operand"),
        (lambda y: y.add(1, alpha=2), "further arguments"),
        (lambda y: y.mul(9).div(2, rounding_mode="floor") * 0, "further arguments"),
        (lambda y: y * torch.arange(7.0), "does not go by channel"),
        (lambda y: y * PER_CHANNEL[None, None], "does not go by channel"),
        (lambda y: y * PER_CHANNEL.double(), "not plain float32"),
        (lambda y: y.clamp(PER_CHANNEL), "not numbers"),
        (lambda y: y * y, "another user"),
        (nn.BatchNorm2d(8, track_running_stats=False), "own statistics"),
        (nn.InstanceNorm2d(8), "no such operation"),
        (nn.AdaptiveAvgPool2d(2), "only if it is global"),
        (nn.AvgPool2d(2, divisor_override=3), "divisor"),
        (lambda y: F.conv2d(y, y), "depend on the input"),
    ],
)
def test_what_is_left(follower, reason):
    fast = check(Net(lambda self, x: self.follower(self.a(x)), a=conv(), follower=follower))
    assert reason in reasons(fast)
    assert len(taken(fast)) == 1


def test_assertions():
    def function(self, x):
        torch._assert(x.shape[0] == 2, f"the batch is {x.shape[0]}")
        y = self.a(x)
        torch._assert(y.ndim == 4, f"the rank is {y.ndim}")
        return self.norm(y)

    fast = check(Net(function))
    assert taken(fast) == ["conv2d + batch_norm"]
    with pytest.raises(AssertionError, match="the batch is"):
        fast(torch.ones(1, 8, 3, 3))


def test_values_that_are_not_finite():
    model, x = nn.Sequential(conv(), nn.ReLU(), nn.MaxPool2d(2)).eval(), torch.randn(1, 8, 24, 24)
    x[0, 0, 3, 3], x[0, 1, 15, 15] = torch.nan, torch.inf
    torch.testing.assert_close(optimize(model)(x), model(x), equal_nan=True)


def test_the_original_is_left_alone_and_is_not_followed():
    model, x = classifier(), torch.randn(1, 3, 8, 8)
    state, expected, seed = copy.deepcopy(model.state_dict()), model(x), torch.get_rng_state()
    fast = optimize(model)
    assert_agree(model.state_dict(), state, 0)
    assert torch.equal(torch.get_rng_state(), seed)
    assert all(p.requires_grad for p in model.parameters())
    assert all("forward" not in vars(module) for module in model.modules())
    nn.init.zeros_(model[0].weight)
    assert_agree(fast(x), expected)
    assert type(fast) is type(model)
    assert inspect.signature(fast.forward) == inspect.signature(model.forward)


def saved_and_loaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), saved_and_loaded, optimize],
)
def test_copies(duplicate):
    fast, x = optimize(classifier()), torch.randn(1, 3, 8, 8)
    expected, other = fast(x), duplicate(fast)
    nn.init.zeros_(fast[0].weight)
    assert torch.equal(other(x), expected)
    assert taken(other) == taken(fast)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.load_state_dict(classifier().state_dict()),
        lambda model: model.load_state_dict(classifier().state_dict(), assign=True),
        lambda model: model[4].first[1].running_mean[3].add_(1),
        lambda model: model[0].weight.data.mul_(2),
        lambda model: model.half().float(),
        lambda model: setattr(model, "9", nn.Identity()),
        lambda model: model.append(nn.Tanh()),
        lambda model: setattr(model[2], "alpha", 3),
        lambda model: model[4].register_forward_hook(lambda module, inputs, y: -y),
        lambda model: model[8].train(),
        lambda model: model.train(),
    ],
)
def test_it_follows_changes_to_itself(change):
    model, x = classifier(), torch.randn(2, 3, 8, 8)
    with torch.inference_mode():
        fast = optimize(model)
    results = []
    with torch.no_grad():
        fast(x)
        for each in (fast, model):
            torch.manual_seed(1)
            change(each)
            results.append(each(x))
    assert_agree(*results)


def test_a_module_that_always_changes_is_not_always_packed():
    traced = []
    model = Net(lambda self, x: traced.append(type(x) is not torch.Tensor) or self.a(x) * self.step)
    model.step, x = 1, torch.randn(1, 8, 5, 5)
    fast = optimize(model.eval())
    for step in [1, 2, 3, 4, 5, 6, 6, 6]:
        fast.step = step
        assert_agree(fast(x), model.a(x) * step)
    assert traced == [True] * 3 + [False] * 3 + [True]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 3e-2), (torch.float16, 4e-3)])
def test_16_bit_models(dtype, tolerance):
    model, x = classifier().to(dtype), torch.randn(2, 3, 8, 8, dtype=dtype)
    fast = optimize(model)
    assert_agree(fast(x), model.float()(x.float()).to(dtype), tolerance)
    assert len(taken(fast)) == 9


def test_what_pytorch_must_run():
    model, x = trained(nn.Sequential(conv(), nn.ReLU(), conv())), torch.randn(2, 8, 6, 6)
    fast = optimize(model)
    assert_agree(fast(x[:0]), model(x[:0]))
    assert_agree(fast(x[0]), model(x[0]))
    assert "3 dimensions, not 4" in reasons(fast)
    with torch.autocast("cpu"):
        assert_agree(fast(x), model(x), 0)
    assert_agree(torch.vmap(fast)(x[None]), model(x)[None])
    assert_agree(torch.fx.symbolic_trace(fast)(x), model(x))
    for bad in (x[:, :5], x.double()):
        with pytest.raises(RuntimeError):
            fast(bad)
    assert_agree(optimize(model.double())(x.double()), model(x.double()), 0)


def test_an_input_that_needs_a_gradient_gets_it():
    model, x = classifier(), torch.randn(1, 3, 8, 8, requires_grad=True)
    ours, theirs = (torch.autograd.grad(m(x).sum(), x) for m in (optimize(model), model))
    assert_agree(ours, theirs)


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = Net(lambda self, x: OrderedDict(p=self.norm(self.a(x)).relu(), q=self.b(x)))
        self.head, self.activation = conv(), nn.ReLU()

    def forward(self, x):
        levels = [self.activation(self.head(y)) for y in self.backbone(x).values()]
        return [y.view(-1, self.head.out_channels) for y in levels if y.sum() > 0]


def test_the_largest_traceable_parts_are_taken():
    fast = check(Detector())
    assert taken(fast) == ["conv2d + batch_norm + relu", "conv2d", "conv2d"]
    assert [entry.operation for entry in report(fast).left] == ["Detector.forward", "ReLU"]
    assert "needs a size or a value" in reasons(fast)


class Optional(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = conv()

    def forward(self, x, mask=None):
        x = x if torch.is_tensor(x) else x[0]
        return self.conv(x).relu() if mask is None else self.conv(x) * mask


def test_other_arguments_than_the_traced_ones():
    model, x = Optional().eval(), torch.randn(1, 8, 5, 5)
    fast = optimize(model)
    assert_agree(fast(x=x, mask=None), model(x))
    assert taken(fast) == ["conv2d + relu"]
    assert_agree(fast(x, x), model(x, x))
    assert_agree(fast([x]), model(x))
    assert taken(fast) == ["conv2d"]


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
@pytest.mark.parametrize("norm", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_computed_weights(norm):
    model = nn.Sequential(norm(conv()), nn.ReLU(), conv())
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_()
    assert taken(check(model))


def test_the_limit_on_packed_weights():
    model, x = conv(64, 64, bias=False).eval(), torch.randint(-4, 5, (1, 64, 48, 48)).float()
    model.weight.data.copy_(torch.randint(-4, 5, model.weight.shape))
    exact = model.double()(x.double()).float()
    assert not torch.equal(optimize(model.float())(x), exact), "Winograd should have rounded"
    assert torch.equal(optimize(model, max_packed_bytes=0)(x), exact)


def test_errors():
    with pytest.raises(ValueError, match="training mode"):
        optimize(conv())
    with pytest.raises(ValueError, match="optimize: max_packed_bytes must not be negative"):
        optimize(conv().eval(), max_packed_bytes=-1)
    for function in (optimize, tilefold.torch.convert):
        with pytest.raises(TypeError, match=r"must be a torch\.nn\.Module"):
            function(torch.relu)
    with pytest.raises(ValueError, match="no result of optimize"):
        report(conv())
