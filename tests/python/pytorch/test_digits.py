"""Training on real data."""

import copy

import pytest
import torch
from sklearn import datasets
from torch import nn

from networks import conv
from tilefold.torch import convert, optimize


def losses(model, images, labels):
    optimiser = torch.optim.SGD(model.parameters(), 0.03, momentum=0.9)
    curve = []
    for x, y in [*zip(images.split(50), labels.split(50), strict=True)] * 4:
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimiser.step()
        curve.append(loss.item())
    return curve


def test_the_loss_curve_and_the_accuracy_are_pytorchs():
    digits = datasets.load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images, dtype=torch.float32)[order, None] / 16
    labels = torch.tensor(digits.target)[order]

    # Smooth functions, since a kink would blow a difference in rounding up into one in the curve.
    theirs = nn.Sequential(
        *(conv(1, 16), nn.BatchNorm2d(16), nn.SiLU(), nn.LocalResponseNorm(3)),
        *(conv(16, 32), nn.BatchNorm2d(32), nn.SiLU(), conv(32, 32, stride=2), nn.SiLU()),
        *(nn.Flatten(), nn.Linear(512, 10)),
    )
    ours = convert(copy.deepcopy(theirs))
    curves = [losses(model, images[:1400], labels[:1400]) for model in (ours, theirs)]
    assert curves[0] == pytest.approx(curves[1], rel=1e-3, abs=1e-4)

    models = optimize(ours.eval()), theirs.eval()
    right = [(model(images[1400:]).argmax(1) == labels[1400:]).sum().item() for model in models]
    assert right[0] == right[1] > 0.97 * len(labels[1400:])
