"""Signal handlers run during a model's long calls, on PyTorch's threads."""

import time

import pytest
import torch
from torch import nn

import tilefold.torch
from test_signals import handling, interrupt

pytestmark = pytest.mark.skipif(tilefold.isa() == "interpreter", reason="the calls are too long")


def test_ctrl_c_stops_a_converted_layer():
    torch.set_num_threads(2)
    layer = tilefold.torch.convert(nn.Conv1d(16, 16, 1 << 16))
    small = torch.randn(1, 16, 1 << 16)
    wanted = layer(small)
    start = time.process_time()
    interrupt(lambda: layer(torch.ones(1, 16, 1 << 19)))  # 2^43 multiplications take minutes.
    assert time.process_time() - start < 20
    assert torch.equal(layer(small), wanted)


@torch.no_grad()
def test_a_handler_may_run_the_model_that_it_interrupts():
    torch.set_num_threads(2)
    layers = [nn.Conv1d(64, 64, 8, dilation=2, padding=7) for _ in range(16)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight)
    model = tilefold.torch.optimize(nn.Sequential(*layers).eval())
    small, large = torch.randn(1, 64, 2_000), torch.randn(1, 64, 40_000)
    wanted, nested = (model(small), model(large)), []
    with handling(lambda: nested.append(model(small))):
        result = model(large)
    assert torch.equal(result, wanted[1])
    assert torch.equal(nested[0], wanted[0])
