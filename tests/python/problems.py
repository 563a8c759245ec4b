"""A convolution, plain or transposed, with data for all of its passes."""

from dataclasses import dataclass

import numpy as np

import reference
import tilefold
from reference import channels_last


@dataclass
class Problem:
    x: np.ndarray
    w: np.ndarray
    grad_out: np.ndarray
    options: dict
    transposed: bool

    @classmethod
    def make(cls, rng, values, input_shape, weight_shape, transposed=False, **options):
        problem = cls(
            values(rng, *input_shape), values(rng, *weight_shape), None, options, transposed
        )
        layer = tilefold.ConvTranspose if transposed else tilefold.Conv
        problem.grad_out = values(rng, *layer(problem.w, **options).output_shape(input_shape))
        return problem

    @classmethod
    def random(cls, rng, values, rank, transposed):
        groups = int(rng.choice([1, 1, 2, 9]))
        many, few = rng.choice([1, 1, 2, 3, 8, 19], 2)
        kernel, stride, dilation = rng.integers(1, 4, (3, rank))
        reach = (kernel - 1) * dilation + 1
        padding = rng.integers(0, 4, (rank, 2))
        options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
        if transposed:
            options["output_padding"] = rng.integers(0, np.maximum(stride, dilation))
            smallest = -((reach - padding.sum(1) - 1) // stride) + 1
        elif rng.random() < 0.25:
            options["padding"], smallest = "same", 1
        else:
            smallest = reach - padding.sum(1)
        size = np.maximum(smallest, 1) + rng.integers(0, 6, rank)
        input_shape = (rng.integers(1, 4), groups * (many if transposed else few), *size)
        weight_shape = (groups * many, few, *kernel)
        problem = cls.make(rng, values, input_shape, weight_shape, transposed, **options)
        for name in ("x", "w", "grad_out"):
            if rng.random() < 0.5:
                setattr(problem, name, channels_last(getattr(problem, name)))
        return problem

    def forward(self, bias=None, module=tilefold, **more):
        return self._call(module, "", (self.x, self.w, bias), more)

    def backward_data(self, module=tilefold, **more):
        return self._call(module, "_backward_data", (self.grad_out, self.w, self.x.shape), more)

    def backward_weights(self, module=tilefold, **more):
        return self._call(module, "_backward_weights", (self.grad_out, self.x, self.w.shape), more)

    def gradients(self, **more):
        """Of the data, the weights and the bias."""
        grad_bias = np.full(self.grad_out.shape[1], np.nan, np.float32)
        grad_w = self.backward_weights(bias_out=grad_bias, **more)
        return self.backward_data(**more), grad_w, grad_bias

    def expected_gradients(self):
        grad_bias = self.grad_out.sum((0, *range(2, self.x.ndim)), np.float64)
        return self.backward_data(reference), self.backward_weights(reference), grad_bias

    def _call(self, module, suffix, arguments, more):
        function = getattr(module, ("conv_transpose" if self.transposed else "conv") + suffix)
        return function(*arguments, **{**self.options, **more})
