"""What `optimize` takes, and what its result is like."""

import copy
import inspect
import io
import pickle
import re
from collections import OrderedDict
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tilefold
from networks import (
    BOTH_WAYS,
    Net,
    Residual,
    accelerate,
    assert_agree,
    check,
    classifier,
    conv,
    operators_of,
    reasons,
    run_fast,
    taken,
    trained,
)
from tilefold.torch import optimize, report


def test_a_classifier_at_any_size():
    fast = check(classifier(), (1, 3, 20, 20), (3, 3, 9, 31), (1, 3, 64, 64))
    block = ["conv2d + batch_norm + relu", "conv2d + batch_norm + add + relu"]
    stem = ["conv2d + relu", "local_response_norm", "max_pool2d"]
    assert taken(fast) == [*stem, *block, *block, "adaptive_avg_pool2d", "flatten", "linear"]
    assert not report(fast).left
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
    *_, fused = taken(check(nn.Sequential(layer, norm, nn.ReLU()), (2, 8, *(6, 7, 8)[:axes])))
    assert fused.endswith("d + batch_norm + relu")


@pytest.mark.parametrize("shape", [(8,), (3, 8), (2, 1, 3, 8), (2, 3, 2, 3, 8)], ids=str)
def test_linear_layers_of_any_rank(shape):
    def function(self, x):
        return self.b(F.gelu(self.a(x.transpose(0, -2) if self.swaps else x))) * self.scale

    model = Net(function, a=nn.Linear(8, 20), b=nn.Linear(20, 8), scale=nn.Parameter(torch.rand(8)))
    model.swaps = len(shape) > 2
    assert taken(check(model, shape))[-2:] == ["linear + gelu", "linear + mul"]


def test_a_batch_norm_follows_the_second_axis_of_a_linear_layer():
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))
    assert taken(check(model, (4, 8))) == ["linear + batch_norm"]
    assert taken(check(model, (4, 8, 8))) == ["linear + batch_norm"]


def test_more_operations_than_a_step_can_take():
    def function(self, x):
        y = self.a(x)
        for _ in range(130):
            y = y.tanh() * 1.5
        return y

    model, x = Net(function).eval(), torch.randn(1, 8, 1, 1)
    fast = optimize(model)
    assert_agree(fast(x), model(x))
    assert not report(fast).left


def test_assertions():
    def function(self, x):
        torch._assert(x.shape[0] == 2, "the batch is not 2")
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


def address(tensor):
    return torch._C._data_address(tensor)  # Unlike data_ptr, it is no access for writing.


def test_the_copy_shares_memory_until_either_is_written():
    model, x = trained(Residual()), torch.randn(1, 8, 4, 4)
    fast = optimize(model)
    expected = fast(x)
    tensors = ([*each.parameters(), *each.buffers()] for each in (model, fast))
    assert all(address(a) == address(b) for a, b in zip(*tensors, strict=True))

    weight = model.second[0].weight.detach().clone()
    model.first[0].weight.detach().numpy().fill(0)
    assert torch.equal(fast(x), expected)
    fast.second[0].weight.mul_(2)
    assert not torch.equal(fast(x), expected)
    assert torch.equal(model.second[0].weight, weight)


def test_memory_that_others_can_write_is_copied():
    def in_numpys_memory(weight):
        weight.data = torch.from_numpy(array := weight.detach().numpy().copy())
        return array

    x = torch.randn(1, 8, 4, 4)
    for take in [
        lambda weight: weight.detach().numpy(),
        lambda weight: torch.from_dlpack(weight.requires_grad_(False)),
        lambda weight: weight.data[:],
        lambda weight: weight.data.share_memory_(),
        in_numpys_memory,
    ]:
        model = conv().eval()
        alias = take(model.weight)
        fast = optimize(model)
        expected = fast(x)
        alias += 1
        assert torch.equal(fast(x), expected)
        assert torch.equal(model.weight, fast.weight + 1)


def test_a_copy_of_a_copy_hides_no_write_from_it():
    fast, x = optimize(conv(bias=False).eval()), torch.randn(1, 8, 4, 4)
    y = fast(x)
    fast.weight.data.mul_(2)
    second = optimize(fast)
    assert torch.equal(fast(x), y * 2)
    assert torch.equal(second(x), y * 2)


def saved_and_loaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def test_copies():
    fast, x = optimize(trained(Residual())), torch.randn(1, 8, 1, 1)
    expected = fast(x)
    ways = copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), saved_and_loaded, optimize
    others = [duplicate(fast) for duplicate in ways]
    nn.init.zeros_(fast.first[0].weight)
    for other in others:
        assert torch.equal(other(x), expected)
        assert taken(other) == taken(fast)


def test_a_pickle_names_only_what_is_public():
    fast = optimize(trained(Residual()))
    fast(torch.randn(1, 8, 1, 1))
    names = re.findall(rb"ctilefold[\w.]*\n\w+", pickle.dumps(fast, protocol=2))
    assert names == [b"ctilefold.torch\nForward"]
    with pytest.raises(ValueError, match="format 4"):
        fast.forward.__setstate__(fast.forward.__getstate__() | {"version": 4})


def test_pickles_in_format_1():
    """The first release wrote the file, with `max_packed_bytes` of 12345 and of 0."""
    saved = torch.load(Path(__file__).parent / "pickles" / "format-1.pt", weights_only=False)
    with torch.no_grad():
        for model in (saved["optimized"], saved_and_loaded(saved["optimized"]), saved["converted"]):
            model(saved["x"])
            is_converted = model is saved["converted"]  # Its linear layer is PyTorch's.
            assert_agree(run_fast(model, saved["x"], in_pytorch=is_converted), saved["y"])
        assert "aten::_convolution" not in operators_of(lambda: saved["converted"](saved["x"]))
    assert taken(saved["optimized"])[0] == "conv2d + batch_norm + relu"
    states = (saved[name].forward.__getstate__() for name in ("optimized", "without_winograd"))
    assert [state["algorithm"] for state in states] == ["auto", "direct"]


def test_pickles_in_format_2():
    """The file has a model that was optimised by default, and with `max_packed_bytes` of 0."""
    saved = torch.load(Path(__file__).parent / "pickles" / "format-2.pt", weights_only=False)
    for name, algorithm in ("optimized", "auto"), ("without_winograd", "direct"):
        assert_agree(saved[name](saved["x"]), saved["y"])
        assert taken(saved[name]) == ["conv2d + batch_norm + relu"]
        assert saved[name].forward.__getstate__()["algorithm"] == algorithm


def test_a_converted_model():
    model = trained(nn.Sequential(conv(padding_mode="reflect"), nn.ReLU(), nn.LocalResponseNorm(3)))
    fast = check(tilefold.torch.convert(model))
    assert taken(fast) == ["pad", "conv2d + relu", "local_response_norm"]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 3e-2), (torch.float16, 4e-3)])
def test_16_bit_models(dtype, tolerance):
    model, x = classifier().to(dtype), torch.randn(2, 3, 8, 8, dtype=dtype)
    fast = optimize(model)
    assert_agree(fast(x), model.float()(x.float()).to(dtype), tolerance)
    assert len(taken(fast)) == 10


@BOTH_WAYS
@pytest.mark.parametrize(
    ("dtype", "weight", "gain", "value"),
    [
        (torch.float16, 1e-2, 1e-6, 3e4),
        (torch.float16, 1e3, 1e3, 1e-3),
        (torch.float32, 1e-25, 1e-20, 1e30),
        (torch.float32, 1e25, 1e20, 1e-30),
    ],
)
@torch.no_grad()
def test_folding_stays_in_range(way, dtype, weight, gain, value):
    model = Net(lambda self, x: self.a(x) * gain, a=nn.Conv2d(2, 2, 1, bias=False)).to(dtype).eval()
    model.a.weight.fill_(weight)
    x, (fast, _) = torch.full((1, 2, 1, 1), value, dtype=dtype), accelerate(model, way)
    fast(x)
    assert_agree(run_fast(fast, x), model(x), 2e-3 if dtype is torch.float16 else 2e-6)


def test_what_pytorch_must_run():
    model, x = trained(nn.Sequential(conv(), nn.ReLU(), conv())), torch.randn(2, 8, 6, 6)
    fast = optimize(model)
    assert_agree(fast(x[:0]), model(x[:0]))
    assert_agree(fast(x[0]), model(x[0]))
    assert "its input has 3 dimensions" in reasons(fast)
    with torch.autocast("cpu"):
        assert_agree(fast(x), model(x), 0)
    assert_agree(torch.vmap(fast)(x[None]), model(x)[None])
    assert_agree(torch.fx.symbolic_trace(fast)(x), model(x))
    for bad in (x[:, :5], x.double()):
        with pytest.raises(RuntimeError):
            fast(bad)
    assert_agree(fast(x), model(x))
    assert taken(fast) == ["conv2d + relu", "conv2d"]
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


def test_the_largest_parts_that_dynamo_captures_are_taken():
    fast = check(Detector())
    assert taken(fast) == ["conv2d + batch_norm + relu", "conv2d", "conv2d"]
    assert [entry.operation for entry in report(fast).left] == ["Detector.forward", "ReLU"]
    assert "Dynamo cannot capture it" in reasons(fast)


class Optional(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = conv()

    def forward(self, x, mask=None):
        x = x if torch.is_tensor(x) else x[0]
        return self.conv(x).relu() if mask is None else self.conv(x) * mask


def test_any_arguments():
    model, x = Optional().eval(), torch.randn(1, 8, 5, 5)
    fast = optimize(model)
    assert_agree(fast(x=x, mask=None), model(x))
    assert taken(fast) == ["conv2d + relu"]
    assert_agree(fast([x], x), model(x, x))
    assert taken(fast) == ["conv2d + mul"]


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
@pytest.mark.parametrize("norm", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_computed_weights(norm):
    model = nn.Sequential(norm(conv()), nn.ReLU(), conv())
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_()
    fast = check(model)
    for step in range(4):
        for each in (model, fast):
            next(each[0].parameters()).data.add_(step)
        with torch.no_grad():
            assert_agree(run_fast(fast, x := torch.randn(2, 8, 6, 7)), model(x))


def test_winograd_can_be_turned_off():
    """Only Winograd's algorithm gives other bits than the direct one."""
    model, x = conv(64, 64, bias=False).eval(), torch.randn(1, 64, 48, 48)
    direct = tilefold.conv(x, model.weight.detach(), padding=1, algorithm="direct")
    assert not torch.equal(optimize(model)(x), torch.as_tensor(direct))
    limited = optimize(model, max_packed_bytes=0)
    for fast in (limited, saved_and_loaded(limited)):
        assert torch.equal(fast(x), torch.as_tensor(direct))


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
    with pytest.raises(ValueError, match="call it first"):
        report(optimize(conv().eval()))
