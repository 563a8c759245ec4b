#!/usr/bin/env python3
"""Train a small network to remove noise from images, with Tilefold's gradients and plain NumPy."""

import math

import numpy as np
from numpy.typing import NDArray

import tilefold

STEPS = 200
BATCH, SIZE, CHANNELS = 8, 24, 16
NOISE = 0.5
LEARNING_RATE, MOMENTUM = 0.02, 0.9

Floats = NDArray[np.float32]
rng = np.random.default_rng(0)


def make_batch() -> tuple[Floats, Floats]:
    """Waves of random direction and length, with noise and without."""
    rows, columns = np.mgrid[:SIZE, :SIZE]
    down, across, phase = rng.uniform(-1, 1, (3, BATCH, 1, 1, 1))
    clean = np.sin(0.6 * (down * rows + across * columns) + math.pi * phase)
    return rng.normal(clean, NOISE).astype(np.float32), clean.astype(np.float32)


class Network:
    """A strided convolution, ReLU and LRN, then a transposed convolution back to the full size."""

    def __init__(self) -> None:
        # Each layer has weights of shape (CHANNELS, 1, 6, 6), since one is transposed.
        self.w1, self.w2 = 0.05 * rng.standard_normal((2, CHANNELS, 1, 6, 6), np.float32)
        self.b1, self.b2 = np.zeros(CHANNELS, np.float32), np.zeros(1, np.float32)
        self.parameters = [self.w1, self.b1, self.w2, self.b2]
        self.down = tilefold.Conv(self.w1, self.b1, stride=2, padding=2, post_ops=["relu"])
        self.up = tilefold.ConvTranspose(self.w2, self.b2, stride=2, padding=2)

    def loss_and_gradients(self, x: Floats, target: Floats) -> tuple[float, list[Floats]]:
        """The mean squared error, and its gradient for each of `parameters`."""
        self.down.set_weights(self.w1, self.b1)
        self.up.set_weights(self.w2, self.b2)
        hidden = self.down(x)
        normalised = tilefold.lrn(hidden, 5, alpha=0.1)
        error = self.up(normalised) - target

        grad_b1, grad_b2 = np.empty_like(self.b1), np.empty_like(self.b2)
        grad = error * np.float32(2 / error.size)
        grad_w2 = tilefold.conv_transpose_backward_weights(
            grad, normalised, self.w2.shape, stride=2, padding=2, bias_out=grad_b2
        )
        grad = tilefold.conv_transpose_backward_data(
            grad, self.w2, normalised.shape, stride=2, padding=2
        )
        grad = tilefold.lrn_backward(grad, hidden, 5, alpha=0.1)
        grad *= hidden > 0  # The derivative of the fused ReLU.
        grad_w1 = tilefold.conv_backward_weights(
            grad, x, self.w1.shape, stride=2, padding=2, bias_out=grad_b1
        )
        return float(np.mean(error**2)), [grad_w1, grad_b1, grad_w2, grad_b2]


def main() -> None:
    network = Network()
    velocities = [np.zeros_like(parameter) for parameter in network.parameters]
    for step in range(STEPS + 1):
        loss, gradients = network.loss_and_gradients(*make_batch())
        for parameter, velocity, grad in zip(
            network.parameters, velocities, gradients, strict=True
        ):
            velocity[...] = MOMENTUM * velocity + grad
            parameter -= LEARNING_RATE * velocity
        if step % 25 == 0:
            print(f"step {step:3}  loss {loss:.4f}")


if __name__ == "__main__":
    main()
