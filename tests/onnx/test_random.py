"""Seeded random graphs against the CPU provider. TILEFOLD_TEST_EFFORT multiplies their number."""

import itertools
import os
from typing import NamedTuple

import numpy as np
import pytest

from graphs import END, Graph, check, left

COUNT = round(60 * float(os.environ.get("TILEFOLD_TEST_EFFORT", "1")))


class Image(NamedTuple):
    name: str
    channels: int
    grid: int  # Images on one grid have the same extents.
    least: int  # No spatial extent is smaller.


class RandomGraph(Graph):
    """Each `draw_` method adds a few nodes after an image. Only Atan is not ours."""

    def __init__(self, seed):
        super().__init__(seed, [11, 13, 17, 19, 21][seed % 5])
        self.axes = self.pick(1, 2, 2, 3)
        self.least = (24, 12, 7)[self.axes - 1]
        self.is_dynamic = self.pick(True, True, False)
        self.channels = self.pick(3, 8, 20)
        self.grids = itertools.count(1)
        extents = ["n", *"dhw"[: self.axes]] if self.is_dynamic else self.extents(0)
        x = self.input([extents[0], self.channels, *extents[1:]])
        self.images = [Image(x, self.channels, 0, self.least)]
        draws = [getattr(self, name) for name in dir(self) if name.startswith("draw_")]
        for _ in range(self.rng.integers(3, 14)):
            self.images.append(self.pick(*draws)(self.pick(*self.images[-3:])))

    def extents(self, call):
        return [1 + call, *(self.least + (call + axis) % 3 for axis in range(self.axes))]

    def call(self, number):
        batch, *spatial = self.extents(number if self.is_dynamic else 0)
        return [self.normal(batch, self.channels, *spatial)]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def each_axis(self, *choices):
        return [self.pick(*choices) for _ in range(self.axes)]

    def for_channels(self, x):
        return self.normal(x.channels, *[1] * self.axes)

    def with_axes(self, operator, x, axes, since, **attributes):
        if self.opset >= since:
            return operator(x, axes, **attributes)
        return operator(x, axes=axes, **attributes)

    def moved(self, name, channels, least):
        return Image(name, channels, next(self.grids), least)

    def partner(self, x):
        return self.pick(*(image for image in self.images if image.grid == x.grid))

    def window(self, x):
        kernel = self.each_axis(1, 2, 3) if x.least >= 3 else [1] * self.axes
        strides = [min(self.pick(1, 1, 2), extent) for extent in kernel]
        mode = self.pick("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        attributes = {"kernel_shape": kernel, "strides": strides, "auto_pad": mode}
        if mode == "NOTSET":
            attributes["pads"] = [int(self.rng.integers(extent)) for extent in kernel * 2]
        return attributes, max((x.least - 3) // max(strides) + 1, 1)

    def draw_conv(self, x):
        attributes, least = self.window(x)
        groups = self.pick(1, 1, x.channels)
        outputs = groups * (self.pick(4, 16, 18) if groups == 1 else self.pick(1, 2))
        weights = self.weights(outputs, x.channels // groups, *attributes["kernel_shape"])
        bias = self.pick([], [self.normal(outputs)])
        y = self.Conv(x.name, weights, *bias, group=groups, **attributes)
        return self.moved(y, outputs, least)

    def draw_dilated_conv(self, x):
        dilations = self.each_axis(1, 1, 2)
        y = self.conv(x.name, x.channels, 16, self.axes, dilations=dilations, pads=dilations * 2)
        return x._replace(name=y, channels=16)

    def draw_transposed_conv(self, x):
        strides = self.each_axis(1, 2) if x.least < self.least else [1] * self.axes
        extra = [int(self.rng.integers(stride)) for stride in strides]
        padding = self.pick(
            {"pads": self.each_axis(0, 1) + self.each_axis(0, 1), "output_padding": extra},
            {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER", "VALID")},
        )
        weights = self.weights(x.channels, 6, *self.each_axis(3, 4))
        y = self.ConvTranspose(x.name, weights, self.normal(6), strides=strides, **padding)
        return self.moved(y, 6, x.least)

    def draw_pool(self, x):
        attributes, least = self.window(x)
        if self.pick(True, False):
            rounds_up = attributes["auto_pad"] == "NOTSET" and not any(attributes["pads"])
            y = self.MaxPool(x.name, ceil_mode=int(rounds_up), **attributes)
        else:
            counts = 1 if attributes["auto_pad"].startswith("SAME") else self.pick(0, 1)
            y = self.AveragePool(x.name, count_include_pad=counts, **attributes)
        return self.moved(y, x.channels, least)

    def draw_activation(self, x):
        y = self.pick(
            *(self.Relu, self.LeakyRelu, self.Tanh, self.Elu, self.Selu, self.Softsign, self.Neg),
            *(self.Sin, self.Softplus, self.Identity),
            lambda x: self.Clip(x, -1.0, 2.0),
            lambda x: self.Sub(1.0, x),
            lambda x: self.Mul(x, self.Sigmoid(x)),
            lambda x: self.Mul(x, self.Tanh(self.Softplus(x))),
            lambda x: self.Mul(self.Mul(x, self.Add(self.Erf(self.Div(x, 2**0.5)), 1.0)), 0.5),
            lambda name: self.PRelu(name, self.for_channels(x)),
            lambda name: self.Sub(self.for_channels(x), name),
        )(x.name)
        return x._replace(name=y)

    def draw_foreign(self, x):
        return x._replace(name=self.Atan(x.name))

    def draw_merge(self, x):
        other = self.partner(x)
        if other.channels == x.channels and self.pick(True, False):
            return x._replace(name=self.pick(self.Add, self.Max, self.Mean)(other.name, x.name))
        y = self.Concat(x.name, other.name, axis=self.pick(1, -1 - self.axes))
        return x._replace(name=y, channels=x.channels + other.channels)

    def draw_gate(self, x):
        spatial = list(range(-self.axes, 0))
        pooled = self.pick(
            self.GlobalAveragePool,
            self.GlobalMaxPool,
            lambda x: self.with_axes(self.ReduceMean, x, spatial, 18),
            lambda x: self.with_axes(self.ReduceMax, x, spatial, 18),
        )(x.name)
        return x._replace(name=self.Mul(self.Sigmoid(pooled), x.name))

    def draw_norm(self, x):
        def affine():
            return self.normal(x.channels), self.normal(x.channels)

        def in_pieces():
            axes = self.pick([1], list(range(2, 2 + self.axes)))
            deviation = self.Sub(x.name, self.with_axes(self.ReduceMean, x.name, axes, 18))
            variance = self.with_axes(self.ReduceMean, self.Pow(deviation, 2.0), axes, 18)
            return self.Div(deviation, self.Sqrt(self.Add(variance, 0.1)))

        def in_groups():
            groups = 2 - x.channels % 2
            grouped = self.Reshape(x.name, [0, groups, -1])
            scale, shift = self.normal(2, groups)
            normed = self.InstanceNormalization(grouped, scale, shift, epsilon=0.1)
            return self.Reshape(normed, self.Shape(x.name))

        y = self.pick(
            lambda: self.BatchNormalization(x.name, *affine(), affine()[0], 1 + affine()[0] ** 2),
            lambda: self.InstanceNormalization(x.name, *affine(), epsilon=0.1),
            lambda: self.Softmax(x.name, axis=self.pick(1, -1)),
            in_pieces,
            in_groups,
        )()
        return x._replace(name=y)

    def draw_split(self, x):
        if x.channels < 2:
            return self.draw_activation(x)
        parts = [x.channels // 2, x.channels - x.channels // 2]
        given = ([parts], {}) if self.opset >= 13 else ([], {"split": parts})
        first, second = self.Split(x.name, *given[0], axis=1, outputs=2, **given[1])
        self.images.append(x._replace(name=first, channels=parts[0]))
        return x._replace(name=second, channels=parts[1])

    def draw_slice(self, x):
        start, stop, step = self.pick((0, END, 2), (-1, -END, -1), (x.least // 2, END, 1))
        y = self.Slice(x.name, [start], [stop], [self.pick(2, -1)], [step])
        return self.moved(y, x.channels, (x.least + 1) // 2)

    def draw_pad(self, x):
        amounts = (0, 1, 2) if x.least > 2 else (0,)
        pads = [0, 0, *self.each_axis(*amounts), 0, 0, *self.each_axis(*amounts)]
        y = self.Pad(x.name, pads, mode=self.pick("constant", "reflect", "edge"))
        return self.moved(y, x.channels, x.least)

    def draw_resize(self, x):
        modes = {
            "mode": self.pick("nearest", "linear") if self.axes > 1 else "nearest",
            "nearest_mode": self.pick("floor", "ceil", "round_prefer_floor"),
            "coordinate_transformation_mode": self.pick("asymmetric", "half_pixel"),
        }
        nothing = np.zeros(0, np.float32) if self.opset < 13 else ""
        if x.least < self.least and self.pick(True, False):
            y = self.Resize(x.name, nothing, [1.0, 1.0, *[2.0] * self.axes], **modes)
            return self.moved(y, x.channels, 2 * x.least)
        other = self.pick(*self.images)
        kept = self.Slice(self.Shape(x.name), [0], [2])
        spatial = self.Gather(self.Shape(other.name), list(range(2, 2 + self.axes)))
        sizes = self.Concat(kept, spatial, axis=0)
        y = self.Resize(x.name, nothing, nothing, sizes, **modes)
        return other._replace(name=y, channels=x.channels)

    def draw_tokens(self, x):
        shape = self.Shape(x.name)
        tokens = self.Transpose(self.Reshape(x.name, [0, 0, -1]), perm=[0, 2, 1])
        mixed = self.Transpose(self.MatMul(tokens, self.weights(8, x.channels).T), perm=[0, 2, 1])
        spatial = self.Gather(shape, list(range(2, 2 + self.axes)))
        batch = self.with_axes(self.Unsqueeze, self.Gather(shape, 0), [0], 13)
        y = self.Reshape(mixed, self.Concat(batch, [self.pick(8, -1)], spatial, axis=0))
        return x._replace(name=y, channels=8)


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_graph(seed):
    graph = RandomGraph(seed)
    used = {name for node in graph.nodes for name in node.input}
    outputs = {image.name for image in graph.images[1:] if image.name not in used}
    model = graph.model(*sorted(outputs | {graph.pick(*graph.images[1:]).name}))
    calls = graph.call(0), graph.call(1)
    assert set(left(check(model, *calls, optimises=seed % 2 == 0, tolerance=1e-4))) <= {"Atan"}
