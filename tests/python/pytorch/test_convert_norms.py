"""Converted instance and group norms behave as PyTorch's do, and keep a model channels-last."""

import copy
import itertools
import pickle
import threading

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import tilefold.torch
from networks import assert_agree, operators_of
from test_convert import converted, laid_out, layouts, orders, penalty_gradients, results

LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
PYTORCHS_NORMS = {"aten::native_batch_norm", "aten::native_group_norm", "aten::var_mean"}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def randomised(model):
    for parameter in model.parameters():
        if parameter.dim() == 1:
            nn.init.uniform_(parameter, 0.5, 1.5)
    return model


def last(x):
    return x.contiguous(memory_format=LAST[x.dim()])


def true_strides(tensor):
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.stride()


NORMS = [
    (nn.InstanceNorm1d(6, affine=True), (2, 6, 9)),
    (nn.InstanceNorm2d(6, eps=0.1), (2, 6, 4, 5)),
    (nn.InstanceNorm3d(6, affine=True), (1, 6, 3, 4, 5)),
    (nn.GroupNorm(3, 6), (2, 6, 7)),
    (nn.GroupNorm(1, 6, affine=False), (2, 6, 4, 5)),
    (nn.GroupNorm(6, 6), (2, 6, 3, 4, 5)),
]


@pytest.mark.parametrize(("layer", "shape"), NORMS, ids=str)
def test_outputs_and_gradients(layer, shape):
    ours, x = converted(randomised(layer)), torch.randn(shape)
    assert type(pickle.loads(pickle.dumps(ours))) is getattr(tilefold.torch.nn, type(ours).__name__)
    assert repr(ours) == repr(layer)
    for each in [x] if isinstance(layer, nn.GroupNorm) else [x, x[0]]:
        assert_agree(results(ours, each), results(layer, each))
        used = operators_of(lambda each=each: results(ours, each)) & PYTORCHS_NORMS
        assert used == ({"aten::native_group_norm"} if isinstance(layer, nn.GroupNorm) else set())
        with torch.no_grad():
            assert_agree(ours(each), layer(each))
    if x.dim() > 3:
        assert_agree(results(ours, last(x)), results(layer, x))
        assert not operators_of(lambda: results(ours, last(x))) & PYTORCHS_NORMS


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_channels_first_group_norm_is_pytorchs(dtype):
    layer, x = randomised(nn.GroupNorm(2, 4)), torch.randn(2, 4, 5, 6).to(dtype)
    assert_agree(results(converted(layer), x), results(layer, x), 0)


@pytest.mark.parametrize(("layer", "shape"), NORMS, ids=str)
def test_layouts_are_pytorchs(layer, shape):
    each = orders(len(shape))
    for of_x, of_grad in itertools.product(each, [*each[:2], None]):
        x = laid_out(torch.randn(shape), of_x)
        assert layouts(converted(layer), x, of_grad) == layouts(layer, x, of_grad), of_x


@pytest.mark.parametrize("layer", [nn.InstanceNorm2d(4, affine=True), nn.GroupNorm(2, 4)], ids=str)
class TestEitherNorm:
    def test_a_large_mean(self, layer):
        x = 3e4 + torch.randn(2, 4, 30, 30) / 50
        exact = results(copy.deepcopy(layer).double(), x.double())
        for each in (x, last(x)):
            assert_agree(results(converted(layer), each), tuple(t.float() for t in exact), 2e-6)

    @pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
    def test_16_bits(self, layer, dtype):
        x = torch.randn(2, 4, 5, 6).to(dtype)
        for each in (layer, copy.deepcopy(layer).to(dtype)):
            for autocasts in (False, True):
                with torch.autocast("cpu", dtype, autocasts):
                    ours = converted(each)
                    assert_agree(results(ours, last(x)), results(each, x), 3e-2)
                    assert not operators_of(lambda ours=ours: ours(last(x))) & PYTORCHS_NORMS

    @pytest.mark.parametrize(
        "x",
        [
            torch.ones(2, 6, 3, 3),
            torch.ones(1, 4, 1, 1),
            torch.ones(4),
            torch.randn(3, 4),
            torch.ones(0, 4, 3, 3),
            torch.randn(2, 4, 3, 3, dtype=torch.float64),
            torch.ones(2, 4, 3, 3, dtype=torch.int32),
            torch._neg_view(torch.randn(2, 4, 3, 3)),
            torch._efficientzerotensor(2, 4, 3, 3),
        ],
    )
    def test_unusual_inputs_fare_as_in_pytorch(self, layer, x):
        def outcome(model):
            try:
                return (model(x) + 1,)
            except (RuntimeError, ValueError, IndexError) as error:
                return (repr(error),)

        assert_agree(outcome(converted(layer)), outcome(layer))

    @pytest.mark.parametrize(
        "use",
        [
            penalty_gradients,
            lambda model, x: torch.func.grad(lambda x: model(x).sin().sum())(x),
            lambda model, x: torch.autograd.functional.jacobian(model, x, vectorize=True),
            lambda model, x: torch.fx.symbolic_trace(model)(x).contiguous(),
            lambda model, x: results(torch.compile(model, backend="aot_eager", fullgraph=True), x),
            lambda model, x: tilefold.torch.optimize(model.eval())(x),
        ],
    )
    def test_transformations(self, layer, use):
        model = randomised(nn.Sequential(nn.Conv2d(2, 4, 1, bias=False), layer, nn.Tanh()))
        x = torch.randn(2, 2, 3, 3)
        assert_agree(use(converted(model), last(x)), use(model, x.clone()), 2e-4)

    @pytest.mark.parametrize("backend", ["aot_eager", "tilefold"])
    def test_compilers_keep_the_operator(self, layer, backend):
        model = layer if backend == "tilefold" else converted(layer)
        fast, x = torch.compile(model, backend=backend), last(torch.randn(2, 4, 3, 3))
        assert_agree(results(fast, x), results(layer, x))
        assert not operators_of(lambda: results(fast, x)) & PYTORCHS_NORMS
        assert true_strides(fast(x)) == layer(x).stride()


def test_running_statistics_are_left_to_pytorch():
    layer, x = nn.InstanceNorm2d(4, track_running_stats=True), torch.randn(2, 4, 3, 3)
    ours = converted(layer)
    assert_agree(ours(x), layer(x), 0)
    assert_agree(ours.eval()(x + 1), layer.eval()(x + 1), 0)


class UNet(nn.Module):
    def __init__(self, norm):
        super().__init__()

        def level(inputs, *rest):
            return nn.Sequential(nn.Conv3d(inputs, 4, 3, padding=1, bias=False), norm(), *rest)

        self.top = level(1, nn.Dropout(0.0), nn.LeakyReLU(inplace=True))
        self.bottom = nn.Sequential(nn.MaxPool3d(2), level(4, nn.PReLU()), level(4))
        self.up = nn.Upsample(scale_factor=2)
        self.merge = level(8, nn.ReLU(True), nn.Conv3d(4, 2, 1))

    def forward(self, x):
        skip = self.top(x)
        y = self.up(self.bottom(skip))
        y += skip
        return self.merge(torch.cat([skip, F.silu(y)], 1))


@pytest.mark.parametrize("norm", [lambda: nn.InstanceNorm3d(4), lambda: nn.GroupNorm(2, 4)])
@pytest.mark.parametrize("batch", [1, 2])  # At 1, PyTorch's convolutions are channels-first too.
def test_a_u_net_stays_channels_last(norm, batch):
    model, x = randomised(UNet(norm)).to(memory_format=LAST[5]), torch.randn(batch, 1, 4, 6, 8)
    ours, seen = converted(model), []
    for layer in ours.modules():
        layer.register_forward_hook(lambda _, __, y: seen.append(y))
    for each in (ours, model):
        each(x).tanh().sum().backward()
    for found, wanted in zip(ours.parameters(), model.parameters(), strict=True):
        assert_agree(found.grad, wanted.grad, 1e-4)
        assert found.grad.stride() == found.stride()
    with torch.autocast("cpu", torch.bfloat16):
        y = ours(x)
        assert {true_strides(each)[1] for each in seen} == {1}
        assert_agree((y,), (model(x),), 5e-2)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, grad):
        return -grad


def write_through_a_view(y):
    y.view(-1)[::3] = 0
    return y


def in_threads(y):
    views = []
    threads = [threading.Thread(target=lambda: views.append(y.view(-1))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({view.data_ptr() for view in views}) == 1
    return sum(views)


def under(context):
    def use(y):
        with context():
            y.view(-1)
        return y

    return use


def hooked(y):
    layer = nn.ReLU()
    layer.register_full_backward_hook(lambda *_: None)
    return layer(y)


def pickled_for_backward(y):
    with torch.autograd.graph.saved_tensors_hooks(pickle.dumps, pickle.loads):
        return F.gelu(y)


def settled_after_a_checkpoint(y):
    norm = converted(nn.GroupNorm(2, 4))
    z = checkpoint(lambda y: norm(y.tanh()), y, use_reentrant=False)
    return z + y.view(-1)[0]


OTHER = torch.randn(2, 4, 6, 6)
PROGRAMS = [
    lambda y: y,
    lambda y: F.relu(y, inplace=True),
    lambda y: F.max_pool2d(y, 2).tanh() * y.view(2, 4, -1)[..., :9].view(2, 4, 3, 3),
    lambda y: F.pad(F.interpolate(y, scale_factor=2), (1, 1, 1, 1), "reflect"),
    lambda y: F.dropout(y, 0.5),
    lambda y: F.dropout2d(y, 0.5),
    lambda y: F.avg_pool3d(y, 2),
    lambda y: y + last(OTHER),
    lambda y: last(OTHER) + y,
    lambda y: OTHER * y,
    lambda y: last(OTHER)[:1] * y,
    lambda y: OTHER[:, :, :1, :1] * y,
    lambda y: last(OTHER).add_(y),
    lambda y: 2 - y * 3,
    lambda y: y * OTHER.double(),
    lambda y: torch.cat([last(OTHER), y], 1),
    lambda y: torch.stack([y, y]),
    lambda y: converted(nn.Conv2d(4, 4, 3))(y),
    lambda y: converted(nn.Conv2d(4, 4, 3)).to(memory_format=LAST[4])(y),
    lambda y: converted(nn.GroupNorm(2, 4))(y),
    lambda y: converted(nn.LocalResponseNorm(3))(y),
    lambda y: checkpoint(F.gelu, y, use_reentrant=False),
    settled_after_a_checkpoint,
    pickled_for_backward,
    lambda y: y.as_subclass(torch.Tensor).view(2, -1),
    Reversal.apply,
    write_through_a_view,
    in_threads,
    under(torch.inference_mode),
    under(lambda: FlopCounterMode(display=False)),
    hooked,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_no_program_can_tell_a_provisional_layout(program):
    def observe(norm):
        torch.manual_seed(0)
        x = last(torch.randn(2, 4, 6, 6)).requires_grad_()
        z = program(norm(x))
        (grad,) = torch.autograd.grad(z.sin().sum(), x)
        return z.stride(), grad.stride(), str(type(z)), z, grad

    layer = nn.InstanceNorm2d(4)
    assert_agree(observe(converted(layer)), observe(layer))


@pytest.mark.parametrize(
    "program",
    [
        nn.ReLU(),
        nn.ReLU(True),
        nn.LeakyReLU(0.2),
        nn.LeakyReLU(0.2, True),
        lambda y: torch.cat([y, y * 2], 1),
    ],
    ids=["relu", "relu_", "leaky_relu", "leaky_relu_", "cat"],
)
def test_large_results_between_layers(program):
    layer, x = converted(nn.InstanceNorm2d(16)), last(torch.randn(1, 16, 256, 256))

    def observe(between):
        z = program(between(layer(x.requires_grad_())))
        grad = last(torch.linspace(-1, 1, z.numel()).view(z.shape)).requires_grad_()
        (first,) = torch.autograd.grad(z, x, grad, retain_graph=True)
        (again,) = torch.autograd.grad(z, x, grad, create_graph=True)
        (second,) = torch.autograd.grad(again, grad, x)
        return z.grad_fn.name(), (z.stride(), z, first, again, second)

    (ours, actual), (theirs, expected) = observe(lambda y: y), observe(torch.Tensor.contiguous)
    assert ours.startswith(("_Rectifier", "_Concatenation"))
    assert theirs != ours
    assert_agree(actual, expected)


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpoints(is_reentrant):
    def gradient(norm):
        def block(x):
            return norm(F.relu(norm(x))).view(1, -1).sin()

        x = last((torch.arange(1 << 20) % 11.0).square().view(1, 16, 256, 256)).requires_grad_()
        checkpoint(block, x, use_reentrant=is_reentrant).sum().backward()
        return x.grad

    layer = nn.InstanceNorm2d(16)
    assert_agree(gradient(converted(layer)), gradient(layer), 1e-4)


def test_optimising_a_model_does_not_slow_training():
    layer, x = converted(nn.InstanceNorm2d(4)), last(torch.randn(2, 4, 6, 6)).requires_grad_()
    for _ in range(2):
        y = layer(x)
        tilefold.torch.optimize(UNet(nn.Identity).eval())(torch.ones(1, 1, 2, 2, 2))
    assert true_strides(layer(x))[1] == 1
    assert y.is_contiguous()


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # Dynamo asks any input for it.
def test_a_compiled_function_takes_a_norms_result():
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    flatten = torch.compile(lambda y: y.relu_().view(2, -1), backend=backend, fullgraph=True)
    layer, x = nn.InstanceNorm2d(4), last(torch.randn(2, 4, 6, 6)).requires_grad_()
    for _ in range(4):
        assert_agree(flatten(converted(layer)(x)), layer(x).relu().view(2, -1))
    assert len(graphs) <= 2
