"""torch.compile with Tilefold's backend, and with another around Tilefold's operators."""

import copy
import gc
import logging
import weakref

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import tilefold.torch
from networks import Net, Residual, assert_agree, classifier, operators_of, trained

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Branching(Residual):
    def forward(self, x):
        y = self.first(x)
        return self.second(y if y.sum() > 0 else -y).view(x.shape)


@torch.no_grad()
def test_graph_breaks_sizes_and_modules_of_one_class(caplog):
    caplog.set_level(logging.INFO, "tilefold.torch")
    model = trained(nn.Sequential(Branching(), Branching()))
    fast = torch.compile(
        model, backend="tilefold", dynamic=True, options={"max_packed_bytes": 1 << 20}
    )
    for shape in [(2, 8, 6, 6), (3, 8, 7, 9), (2, 8, 5, 4)]:
        x = torch.randn(shape)
        assert_agree(fast(x), model(x))
    assert "conv2d + batch_norm + relu" in caplog.text
    model[1].second[1].eps = 1.0
    assert_agree(fast(x), model(x))
    assert not [name for name in operators_of(lambda: fast(x)) if "conv" in name or "norm" in name]


@torch.no_grad()
def test_weights_that_change_or_go():
    model, x = trained(Residual()), torch.randn(2, 8, 6, 6)
    fast = torch.compile(model, backend="tilefold")
    for change in [
        lambda: None,
        lambda: model.first[0].weight[1, 2].add_(1),
        lambda: model.second[0].weight.data.mul_(2),
        lambda: model.train()(x) is model.eval(),
    ]:
        change()
        for _ in range(2):
            assert_agree(fast(x), model(x))
    weight = weakref.ref(model.first[0].weight)
    model.first[0].weight = nn.Parameter(torch.randn(8, 8, 3, 3))
    assert_agree(fast(x), model(x))
    gc.collect()
    assert weight() is None


def gradients(model, x):
    return torch.autograd.grad(model(x).square().sum(), list(model.parameters()))


@pytest.mark.parametrize("backend", ["tilefold", "aot_eager"])
def test_training(backend):
    model, x = classifier()[:5].train(), torch.randn(2, 3, 8, 8)
    ours = copy.deepcopy(model)
    fast = torch.compile(
        ours if backend == "tilefold" else tilefold.torch.convert(ours),
        backend=backend,
        fullgraph=True,
    )
    assert_agree(gradients(fast, x), gradients(model, x), 1e-4)
    assert_agree(ours.state_dict(), model.state_dict())
    assert {"tilefold::convolution_weight_gradients", "tilefold::lrn_gradient"} <= operators_of(
        lambda: gradients(fast, x)
    )


def test_a_graph_that_cannot_be_rewritten():
    def function(self, x):
        with torch.autocast("cpu", enabled=False), torch.no_grad():
            self.norm.running_mean.add_(1)
            return self.norm(checkpoint(self.a, x, use_reentrant=False))

    model, x = trained(Net(function)), torch.randn(2, 8, 5, 5)
    fast = torch.compile(copy.deepcopy(model), backend="tilefold")
    with torch.no_grad():
        for _ in range(3):
            assert_agree(fast(x), model(x))


@pytest.mark.parametrize(
    ("function", "strict"),
    [
        (tilefold.torch.optimize, True),
        (tilefold.torch.optimize, False),
        (tilefold.torch.convert, False),
    ],
)
@pytest.mark.filterwarnings("ignore:Unable to find the path of the module")
def test_an_export_has_only_pytorchs_operators(function, strict):
    residual, x = trained(Residual()), torch.randn(2, 8, 5, 5)
    for model in (residual, residual.first, residual.first[0]) if strict else [residual]:
        exported = torch.export.export(function(copy.deepcopy(model)), (x,), strict=strict)
        assert "ops.tilefold" not in exported.graph_module.code
        assert exported.state_dict.keys() == model.state_dict().keys()
        assert_agree(exported.module()(x), model(x), 0)


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # opcheck itself reads it.
def test_the_operators_keep_the_rules_of_torch_library():
    x, w, bias = (
        torch.randn(shape, requires_grad=True) for shape in [(2, 3, 6, 6), (4, 3, 3, 3), 4]
    )
    options = [1, 2], [1, 1], [1, 1], False, [0, 0], 1, True
    torch.library.opcheck(torch.ops.tilefold.convolution.default, (x, w, bias, *options))
    torch.library.opcheck(torch.ops.tilefold.lrn.default, (x, 3, 0.1, 0.75, 1.0))


def test_an_unknown_option():
    with pytest.raises(Exception, match="the only option is 'max_packed_bytes'"):
        torch.compile(Residual(), backend="tilefold", options={"tile": 4})(torch.ones(2, 8, 3, 3))
