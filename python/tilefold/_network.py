"""Whole networks: a graph of operations that runs as fused steps."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

from . import _dtypes, _native, _options, _pool
from ._types import (
    Algorithm,
    Array,
    Convention,
    Coordinates,
    DType,
    ExplicitPadding,
    KernelSize,
    Operand,
    Padding,
    PadMode,
    PerAxis,
    ResizeMode,
    Scale,
    ShuffleOrder,
    ZeroPoint,
)
from ._value import Extent, Value, as_entries, axis_number, size_number, value_number

Outs = Array | Sequence[Array] | None


@dataclasses.dataclass(frozen=True)
class Step:
    """One pass over memory, and the nodes that are fused into it."""

    label: str  # That of its main node.
    operations: str  # Such as "conv + batch_norm + relu".
    plan: str
    nodes: tuple[Value, ...]
    seconds: float  # It is 0 unless the step was timed.

    def __str__(self) -> str:
        label = f"{self.label}: " if self.label else ""
        time = f", {self.seconds * 1e3:.3g} ms" if self.seconds else ""
        return f"{label}{self.operations} ({self.plan}){time}"


class Network:
    """A graph of operations that runs as fused steps, at any batch and image size.

    Each method that adds a node takes earlier values, copies any arrays, and returns a `Value`.
    Options mean what they mean in the functions of the same names. The first call fixes the graph,
    and many threads may then call it at once.
    """

    __module__ = "tilefold"

    def __init__(self) -> None:
        self._native = _native.Network()

    def __call__(self, *inputs: Array, out: Outs = None) -> Any:
        """Return the output, or a tuple if there are several. `out` has an array for each.

        A new array has the first input's layout if it has as many axes, and is otherwise C-ordered.
        """
        results = self._native.run(inputs, out)
        return results[0] if len(results) == 1 else tuple(results)

    def prepare(self, *inputs: Array, out: Outs = None) -> None:
        """Plan, pack and generate code for a call with these shapes and strides."""
        self._native.prepare(inputs, out)

    def output_shapes(self, *inputs: Array) -> list[tuple[int, ...]]:
        """Check every node's shapes, and give each output's. This does not fix the graph."""
        return self._native.output_shapes(inputs)

    def steps(self, *inputs: Array, out: Outs = None) -> list[Step]:
        """Give the steps of such a call without running it."""
        return [self._step(*step) for step in self._native.steps(inputs, out)]

    def profile(self, *inputs: Array, out: Outs = None) -> list[Step]:
        """Run the call once, and give its steps with the time of each."""
        return [self._step(*step) for step in self._native.profile(inputs, out)]

    def label(self, text: str) -> None:
        """Label the nodes that are added from now on, for errors and steps."""
        if not isinstance(text, str):
            raise TypeError(f"network: a label must be a string, but is {text!r}")
        self._native.label(text)

    def input(self, ndim: int, dtype: DType = "float32") -> Value:
        """Calls take their inputs in the order in which they were added."""
        rank = _options.integer("ndim", ndim, "network", bits=32)
        return self._value(self._native.input(rank, _dtypes.parse(dtype, "network")[0]))

    def constant(self, array: Operand) -> Value:
        return self._value(self._native.constant(array))

    def output(self, x: Value) -> None:
        """Calls give their outputs in the order in which they were added."""
        self._native.output(value_number(x))

    def conv(
        self,
        x: Value,
        w: Array,
        bias: Array | None = None,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        algorithm: Algorithm = "auto",
        input_scale: Scale | None = None,
        input_zero_point: ZeroPoint | None = None,
        weight_scale: Scale | None = None,
    ) -> Value:
        """int8 weights give float32, which `convert` may quantise again."""
        options = _options.conv(stride, padding, dilation, groups, algorithm)
        scales = input_scale, input_zero_point, weight_scale
        return self._value(self._native.conv(value_number(x), w, bias, options, *scales))

    def conv_transpose(
        self,
        x: Value,
        w: Array,
        bias: Array | None = None,
        *,
        stride: PerAxis = 1,
        padding: ExplicitPadding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        algorithm: Algorithm = "auto",
        output_padding: PerAxis = 0,
        input_scale: Scale | None = None,
        input_zero_point: ZeroPoint | None = None,
        weight_scale: Scale | None = None,
    ) -> Value:
        options = _options.conv(stride, padding, dilation, groups, algorithm, True, output_padding)
        scales = input_scale, input_zero_point, weight_scale
        return self._value(self._native.conv(value_number(x), w, bias, options, *scales))

    def linear(self, x: Value, w: Array, bias: Array | None = None) -> Value:
        """Take (..., I) to (..., O), with w of shape (O, I)."""
        return self._value(self._native.linear(value_number(x), w, bias))

    def max_pool(
        self,
        x: Value,
        kernel_size: KernelSize,
        *,
        stride: PerAxis | None = None,
        padding: ExplicitPadding = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
    ) -> Value:
        options = _pool.parse("max", kernel_size, stride, padding, dilation, ceil_mode)
        return self._value(self._native.pool(value_number(x), options))

    def avg_pool(
        self,
        x: Value,
        kernel_size: KernelSize,
        *,
        stride: PerAxis | None = None,
        padding: ExplicitPadding = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> Value:
        kind = _pool.average(count_include_pad)
        options = _pool.parse(kind, kernel_size, stride, padding, dilation, ceil_mode)
        return self._value(self._native.pool(value_number(x), options))

    def lrn(
        self,
        x: Value,
        size: int,
        *,
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
        within_channel: bool = False,
        convention: Convention = "pytorch",
    ) -> Value:
        options = _options.lrn(size, alpha, beta, k, within_channel, convention)
        return self._value(self._native.lrn(value_number(x), options))

    def softmax(self, x: Value, axis: int = -1) -> Value:
        return self._value(self._native.softmax(value_number(x), axis_number(axis)))

    def convert(
        self,
        x: Value,
        dtype: DType,
        *,
        input_scale: Scale | None = None,
        input_zero_point: ZeroPoint | None = None,
        output_scale: Scale | None = None,
        output_zero_point: ZeroPoint | None = None,
        axis: int = 1,
    ) -> Value:
        """Change the type or the quantisation, as `reorder` does."""
        kind, _ = _dtypes.parse(dtype, "convert")
        scales = input_scale, input_zero_point, output_scale, output_zero_point
        return self._value(self._native.convert(value_number(x), kind, axis_number(axis), *scales))

    def batch_norm(
        self,
        x: Value,
        mean: Array,
        variance: Array,
        scale: Array | None = None,
        shift: Array | None = None,
        *,
        epsilon: float = 1e-5,
    ) -> Value:
        """(x - mean) / sqrt(variance + epsilon) * scale + shift, each given for each channel."""
        return self._norm("batch", x, scale, shift, epsilon, mean=mean, variance=variance)

    def instance_norm(
        self,
        x: Value,
        scale: Array | None = None,
        shift: Array | None = None,
        *,
        epsilon: float = 1e-5,
    ) -> Value:
        """As `batch_norm`, with the mean and the variance of each sample's channel."""
        return self._norm("instance", x, scale, shift, epsilon)

    def group_norm(
        self,
        x: Value,
        groups: int,
        scale: Array | None = None,
        shift: Array | None = None,
        *,
        epsilon: float = 1e-5,
    ) -> Value:
        """As `batch_norm`, with the mean and the variance of each sample's group of channels."""
        count = _options.integer("groups", groups, "norm")
        return self._norm("group", x, scale, shift, epsilon, groups=count)

    def layer_norm(
        self,
        x: Value,
        scale: Array | None = None,
        shift: Array | None = None,
        *,
        axis: PerAxis = -1,
        epsilon: float = 1e-5,
    ) -> Value:
        """Normalise over one axis or several neighbours, whose shape the scale and shift have."""
        return self._norm("layer", x, scale, shift, epsilon, **_neighbours(axis))

    def rms_norm(
        self,
        x: Value,
        scale: Array | None = None,
        shift: Array | None = None,
        *,
        axis: PerAxis = -1,
        epsilon: float = 1e-5,
    ) -> Value:
        """As `layer_norm`, but the mean is taken to be 0."""
        return self._norm("rms", x, scale, shift, epsilon, **_neighbours(axis))

    def sum(self, x: Value, axis: PerAxis, *, keepdims: bool = False) -> Value:
        keeps_axes = _options.flag("keepdims", keepdims, "sum")
        return self._value(self._native.sum(value_number(x), _axes(axis), keeps_axes))

    def mean(self, x: Value, axis: PerAxis, *, keepdims: bool = False) -> Value:
        keeps_axes = _options.flag("keepdims", keepdims, "mean")
        return self._value(self._native.mean(value_number(x), _axes(axis), keeps_axes))

    def resize(
        self,
        x: Value,
        *,
        scale: float | Sequence[float] = (),
        size: Extent | Sequence[Extent] = (),
        mode: ResizeMode = "nearest",
        coordinates: Coordinates = "pytorch",
    ) -> Value:
        """Give either `scale` or `size`: one for all spatial axes, or one for each."""
        number = self._native.resize(
            value_number(x),
            [_options.real("scale", each, "resize") for each in as_entries(scale)],
            [size_number("size", each) for each in as_entries(size)],
            _options.choice("mode", mode, _native.RESIZE_MODES, "resize"),
            _options.choice("coordinates", coordinates, _native.COORDINATES, "resize"),
        )
        return self._value(number)

    def concat(self, parts: Iterable[Value], axis: int = 1) -> Value:
        numbers = [*map(value_number, as_entries(parts))]
        return self._value(self._native.concat(numbers, axis_number(axis)))

    def split(self, x: Value, count: int, axis: int = 1) -> list[Value]:
        """Cut an axis into parts that differ in length by one at most, the longer ones first."""
        parts = _options.integer("count", count, "split", bits=32)
        return [*map(self._value, self._native.split(value_number(x), parts, axis_number(axis)))]

    def pad(
        self, x: Value, widths: Sequence[tuple[Extent, Extent]], mode: PadMode = "zero"
    ) -> Value:
        """`widths` has a (before, after) pair for each of the last axes. A negative one crops."""
        pairs = [*map(as_entries, as_entries(widths))]
        if any(len(pair) != 2 for pair in pairs):
            raise ValueError(f"pad: widths must be a list of (before, after) pairs, not {widths!r}")
        before, after = ([size_number("widths", pair[side]) for pair in pairs] for side in (0, 1))
        kind = _options.choice("mode", mode, _native.PAD_MODES, "pad")
        return self._value(self._native.pad(value_number(x), before, after, kind))

    def pixel_shuffle(self, x: Value, factor: int, order: ShuffleOrder = "channels_first") -> Value:
        """Make each spatial axis `factor` times as long. The default order is PyTorch's."""
        times = _options.integer("factor", factor, "pixel_shuffle")
        kind = _options.choice("order", order, _native.SHUFFLE_ORDERS, "pixel_shuffle")
        return self._value(self._native.pixel_shuffle(value_number(x), times, kind))

    def _norm(
        self,
        kind: str,
        x: Value,
        scale: Array | None,
        shift: Array | None,
        epsilon: float,
        **options: Any,
    ) -> Value:
        arguments = scale, shift, _options.real("epsilon", epsilon, "norm")
        number = self._native.norm(value_number(x), _native.NORMS[kind], *arguments, **options)
        return self._value(number)

    def _value(self, number: int) -> Value:
        return Value(self._native, number)

    def _step(self, label: str, names: str, plan: str, nodes: list[int], seconds: float) -> Step:
        return Step(label, names, plan, tuple(map(self._value, nodes)), seconds)


def _axes(axis: SupportsIndex | Sequence[SupportsIndex]) -> list[int]:
    return [*map(axis_number, as_entries(axis))]


def _neighbours(axis: PerAxis) -> dict[str, int]:
    axes = _axes(axis)
    if not axes or axes != [*range(axes[0], axes[0] + len(axes))] or axes[0] < 0 <= axes[-1]:
        raise ValueError(f"norm: axis must be neighbours in order, such as (1, 2), but is {axis!r}")
    return {"axis": axes[0], "axis_count": len(axes)}
