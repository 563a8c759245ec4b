"""Random mixes of layers, aliases and in-place operations."""

import random

import torch
import torch.nn.functional as F
from torch import nn

from networks import Net, check, conv, taken

# Each takes the model and two earlier values, and gives another of the same shape.
LAYERS = [
    lambda m, x, y: m.a(x),
    lambda m, x, y: m.b(x),
    lambda m, x, y: m.linear(x),
    lambda m, x, y: F.max_pool2d(x, 3, 1, 1),
]
OTHERS = [
    lambda m, x, y: m.norm(x),
    lambda m, x, y: x.relu(),
    lambda m, x, y: F.leaky_relu(x, 0.5, inplace=True),
    lambda m, x, y: x.mul_(0.7),
    lambda m, x, y: x + y,
    lambda m, x, y: y - x,
    lambda m, x, y: x * y.sigmoid(),
    lambda m, x, y: x + y.mean((2, 3), keepdim=True),
    lambda m, x, y: x.add_(y.clone()),
    lambda m, x, y: y.sub_(m.b(x)),
    lambda m, x, y: x.__iadd__(m.a(y)),
    lambda m, x, y: x[:],
    lambda m, x, y: x.transpose(2, 3),
    lambda m, x, y: x.contiguous(),
    lambda m, x, y: x.flatten(1).reshape(x.shape),
    lambda m, x, y: x.contiguous().view(-1).view_as(x),
    lambda m, x, y: F.dropout(x, training=False),
    lambda m, x, y: torch.cat([x[:, :4], y[:, 4:]], 1),
    lambda m, x, y: F.group_norm(x, 2) + F.layer_norm(y, (5,)),
    lambda m, x, y: x.softmax(1) @ y,
    lambda m, x, y: F.pad(x[..., 1:], (0, 1, 0, 0), "replicate"),
    lambda m, x, y: F.interpolate(x, scale_factor=2)[:, :, 2:7, :5],
    lambda m, x, y: torch.stack(x.chunk(2, 1), 2).flatten(1, 2),
    lambda m, x, y: (x[:, :4].tanh_(), x)[1],
    lambda m, x, y: x - y.amax(1, keepdim=True),  # These two are left to PyTorch.
    lambda m, x, y: x.cumsum(2),
]


def random_model(rng):
    def earlier(count):
        return count - 1 if rng.random() < 0.6 else rng.randrange(count)

    steps = [
        (
            rng.choice(LAYERS if i == 1 or rng.random() < 0.35 else OTHERS),
            earlier(i),
            rng.randrange(i),
        )
        for i in range(1, rng.randrange(3, 12))
    ]
    results = [len(steps), *rng.sample(range(len(steps)), rng.randrange(2))]

    def function(model, x):
        values = [x.clone()]  # No graph is taken that writes to its input.
        for step, first, second in steps:
            values.append(step(model, values[first], values[second]))
        return [values[index] for index in results]

    b, linear = nn.Conv2d(8, 8, 1), nn.Linear(5, 5)
    return Net(function, a=conv(), b=b, linear=linear, norm=nn.BatchNorm2d(8))


def test_they_agree():
    rng = random.Random(0)
    fused = 0
    for _ in range(16):
        fast = check(random_model(rng), (2, 8, 5, 5))
        fused += any("+" in operation for operation in taken(fast))
    assert fused > 0
