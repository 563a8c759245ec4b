"""The rules for operations that move elements and compute none: views, copies and casts."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..._types import PadMode
from ..._value import Value, as_entries
from ..capture._graph import Node
from ..capture._operations import CASTING
from ._builder import Builder, Extent, Rule, Unsupported, require

_PAD_MODES: dict[str, PadMode] = {
    "constant": "zero",
    "reflect": "reflect",
    "replicate": "replicate",
}


def _axis(dim: object, rank: int) -> int:
    if type(dim) is not int:
        raise Unsupported("its dimension is not a plain number")
    return dim % max(rank, 1)


def _along(x: Value, axis: int, index: object) -> Value:
    return x[(*[slice(None)] * axis, index)]


def _listed(entries: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """PyTorch takes a shape or a list of axes as one argument, spread out, or by name."""
    entries += tuple(keywords.values())
    return entries[0] if len(entries) == 1 else entries


def _same(b: Builder, input: Node, *options: Any, **keywords: Any) -> Value:
    """The options can only choose the result's dtype and layout, which are known."""
    b.seen |= {each for each in (*options, *keywords.values()) if isinstance(each, Node)}
    return b.value(input, b.result.dtype)


def _reshape(b: Builder, input: Node, *entries: Any, **keywords: Any) -> Value:
    return b.value(input).reshape(b.sizes(_listed(entries, keywords)))


def _flatten(b: Builder, input: Node, start_dim: int = 0, end_dim: int = -1) -> Value:
    first, last = (_axis(dim, b.rank(input)) for dim in (start_dim, end_dim))
    shape = b.shape(input)
    merged: Any = math.prod(shape[first : last + 1])
    return b.value(input).reshape([*shape[:first], merged, *shape[last + 1 :]])


def _unflatten(b: Builder, input: Node, dim: int, sizes: Any) -> Value:
    axis, shape = _axis(dim, b.rank(input)), b.shape(input)
    return b.value(input).reshape([*shape[:axis], *b.sizes(sizes), *shape[axis + 1 :]])


def _squeeze(b: Builder, input: Node, *dims: Any, **keywords: Any) -> Value:
    """Dynamo guards which of the sizes are 1."""
    example = b.example(input)
    named = as_entries(_listed(dims, keywords)) if dims or keywords else range(len(example.shape))
    axes = {_axis(dim, len(example.shape)) for dim in named}
    kept = [axis for axis, size in enumerate(example.shape) if size != 1 or axis not in axes]
    return b.value(input).reshape([b.extent(input, axis) for axis in kept])


def _unsqueeze(b: Builder, input: Node, dim: int) -> Value:
    axis, shape = _axis(dim, b.rank(input) + 1), b.shape(input)
    return b.value(input, b.result.dtype).reshape([*shape[:axis], 1, *shape[axis:]])


def _permute(b: Builder, input: Node, *dims: Any, **keywords: Any) -> Value:
    axes = [_axis(dim, b.rank(input)) for dim in as_entries(_listed(dims, keywords))]
    return b.value(input).transpose(axes)


def _transpose(b: Builder, input: Node, dim0: int, dim1: int) -> Value:
    first, second = (_axis(dim, b.rank(input)) for dim in (dim0, dim1))
    swaps = {first: second, second: first}
    return b.value(input).transpose([swaps.get(axis, axis) for axis in range(b.rank(input))])


def _movedim(b: Builder, input: Node, source: int, destination: int) -> Value:
    axes = [*range(b.rank(input))]
    axes.insert(_axis(destination, len(axes)), axes.pop(_axis(source, len(axes))))
    return b.value(input).transpose(axes)


def _expand(b: Builder, input: Node, sizes: Sequence[Extent]) -> Value:
    """Each axis of size 1 is padded with copies of itself."""
    added = len(sizes) - b.rank(input)
    x = b.value(input).reshape([*[1] * added, *b.shape(input)])
    pairs = zip((*[1] * added, *b.example(input).shape), b.result.shape, sizes, strict=True)
    widths = [(0, size - 1 if old != new else 0) for old, new, size in pairs]
    return b.net.pad(x, widths, "replicate")


def _getitem(b: Builder, input: Node, index: Any) -> Value:
    if input.name in PARTS:
        require(type(index) is int and index >= 0, "it takes several parts")
        b.seen.add(input)
        return PARTS[input.name](b, index, *input.args, **input.kwargs)

    def entry(item: object) -> object:
        if isinstance(item, slice):
            start, stop = (end if end is None else b.size(end) for end in (item.start, item.stop))
            return slice(start, stop, item.step)
        require(item is None or item is ... or type(item) is int, "its index is not a plain one")
        return item

    return b.value(input)[tuple(map(entry, index if type(index) is tuple else (index,)))]


def _narrow(b: Builder, input: Node, dim: int, start: Any, length: Any) -> Value:
    axis = _axis(dim, b.rank(input))
    rest = _along(b.value(input), axis, slice(b.size(start), None))
    return _along(rest, axis, slice(b.size(length)))


def _select(b: Builder, input: Node, dim: int, index: int) -> Value:
    return _along(b.value(input), _axis(dim, b.rank(input)), index)


def _chunk(b: Builder, place: int, input: Node, chunks: int, dim: int = 0) -> Value:
    require(type(chunks) is int, "the number of its parts is computed")
    axis = _axis(dim, b.rank(input))
    length = (b.extent(input, axis) + (chunks - 1)) // chunks
    return _along(b.value(input), axis, slice(length * place, length * (place + 1)))


def _split(b: Builder, place: int, input: Node, *options: Any, **keywords: Any) -> Value:
    """Its forms have different names for the sizes."""
    dim = options[1] if len(options) > 1 else keywords.pop("dim", 0)
    given = _listed(options[:1], keywords)
    is_single = type(given) is int or (isinstance(given, Node) and given.is_integer)
    lengths = b.sizes(given)
    start = lengths[0] * place if is_single else sum(lengths[:place], 0)
    stop = start + lengths[0 if is_single else place]
    return _along(b.value(input), _axis(dim, b.rank(input)), slice(start, stop))


def _cat(b: Builder, tensors: Sequence[Node], dim: int = 0) -> Value:
    return b.net.concat([b.value(each, b.result.dtype) for each in _tensors(tensors)], dim)


def _stack(b: Builder, tensors: Sequence[Node], dim: int = 0) -> Value:
    return b.net.concat([_unsqueeze(b, each, dim) for each in _tensors(tensors)], dim)


def _tensors(tensors: object) -> Sequence[Node]:
    if not isinstance(tensors, (tuple, list)):
        raise Unsupported("its tensors come from another call as a list")
    return tensors


def _pad(
    b: Builder, input: Node, pad: Any, mode: str = "constant", value: float | None = None
) -> Value:
    require(value is None or value == 0, "it pads with another value than 0")
    x, sizes = b.value(input), b.sizes(pad)
    widths = [*zip(sizes[::2], sizes[1::2], strict=True)][::-1]
    is_plain = all(isinstance(size, int) and size >= 0 for size in sizes)
    if mode != "circular":
        return b.net.pad(x, widths, _PAD_MODES[mode]) if widths else x
    require(is_plain, "its circular padding may crop")
    for axis, (before, after) in enumerate(widths, b.rank(input) - len(widths)):
        ends = (slice(-before, None) if before else None), slice(None), after and slice(after)
        x = b.net.concat([_along(x, axis, part) for part in ends if part], axis)
    return x


def _flip(b: Builder, input: Node, *dims: Any, **keywords: Any) -> Value:
    axes = {_axis(dim, b.rank(input)) for dim in as_entries(_listed(dims, keywords))}
    steps = (-1 if axis in axes else 1 for axis in range(b.rank(input)))
    return b.value(input)[tuple(slice(None, None, step) for step in steps)]


def _roll(b: Builder, input: Node, shifts: Any, dims: Any = ()) -> Value:
    require(as_entries(dims), "it rolls all the elements")
    x = b.value(input)
    for shift, dim in zip(b.sizes(shifts), as_entries(dims), strict=True):
        axis = _axis(dim, b.rank(input))
        cut = -shift % b.extent(input, axis)
        x = b.net.concat([_along(x, axis, slice(cut, None)), _along(x, axis, slice(cut))], axis)
    return x


def _pixel_shuffle(b: Builder, input: Node, upscale_factor: int) -> Value:
    require(b.rank(input) == 4, f"its input has {b.rank(input)} dimensions")
    return b.net.pixel_shuffle(b.value(input), upscale_factor)


def _pixel_unshuffle(b: Builder, input: Node, downscale_factor: int) -> Value:
    require(type(downscale_factor) is int, "its factor is computed")
    (*leading, channels, height, width), factor = b.shape(input), downscale_factor
    height, width = height // factor, width // factor
    x = b.value(input).reshape(-1, height, factor, width, factor).transpose(0, 2, 4, 1, 3)
    return x.reshape([*leading, channels * factor**2, height, width])


# Each gives one part of a call that returns several, by the part's place and the call's arguments.
PARTS: dict[str, Callable[..., Value]] = {
    "chunk": _chunk,
    "split": _split,
    "unbind": lambda b, place, input, dim=0: _select(b, input, dim, place),
}

# The views whose elements may have gaps between them, or share a place.
SPARSE_VIEWS: dict[str, Rule] = {
    "getitem": _getitem,
    "narrow": _narrow,
    "select": _select,
    "expand": lambda b, input, *sizes, **named: _expand(b, input, b.sizes(_listed(sizes, named))),
    "expand_as": lambda b, input, other: _expand(b, input, b.shape(other)),
}

RULES: dict[str, Rule] = {
    **SPARSE_VIEWS,
    **dict.fromkeys(("contiguous", "clone", "detach"), _same),
    **dict.fromkeys(CASTING, _same),
    **dict.fromkeys(("view", "reshape"), _reshape),
    **dict.fromkeys(
        ("view_as", "reshape_as"), lambda b, input, other: b.value(input).reshape(b.shape(other))
    ),
    **dict.fromkeys(("flatten", "ravel"), _flatten),
    **dict.fromkeys(("cat", "concat", "concatenate"), _cat),
    **dict.fromkeys(("transpose", "swapaxes", "swapdims"), _transpose),
    **dict.fromkeys(("t", "T"), lambda b, input, name="": b.value(input).transpose()),
    "mT": lambda b, input, name="": _transpose(b, input, -2, -1),
    "unflatten": _unflatten,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "permute": _permute,
    "movedim": _movedim,
    "stack": _stack,
    "pad": _pad,
    "flip": _flip,
    "roll": _roll,
    "pixel_shuffle": _pixel_shuffle,
    "pixel_unshuffle": _pixel_unshuffle,
}
