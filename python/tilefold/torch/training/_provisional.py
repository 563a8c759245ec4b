"""Keeps a channels-last model so where PyTorch would make a tensor channels-first.

A program may rely on PyTorch's layout, as `view` does, so such a tensor is only provisionally
channels-last. It stays so while it meets functions to which the layout is all one. Any other
function first settles it: it gets channels-first memory, and becomes a plain tensor. No view of it
can exist by then, since making one would have settled it.
"""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._dynamo.callback import callback_handler
from torch._guards import CompileContext
from torch.utils._pytree import tree_leaves

from .._host import FLOATS, is_channels_last, is_observed, is_ordinary, register_at_fork
from ._between import ON_HUGE_PAGES
from ._memory import empty_like, on_huge_pages

_QUERIES = {
    *(getattr(Tensor, name) for name in ("size", "dim", "numel", "is_floating_point", "__len__")),
    *(
        getattr(Tensor, name).__get__
        for name in ("shape", "ndim", "dtype", "device", "is_cpu", "is_cuda", "requires_grad")
    ),
}

# These give a channels-first result for a channels-first input, and the same values in any layout.
_FOLLOWERS = {
    *(getattr(F, name) for name in ("relu", "relu6", "leaky_relu", "prelu", "elu", "gelu", "silu")),
    *(getattr(F, name) for name in ("mish", "hardswish", "hardtanh", "interpolate", "pad")),
    *(
        getattr(owner, name)
        for owner in (torch, Tensor)
        for name in ("relu", "relu_", "sigmoid", "tanh")
    ),
}
_FOLLOWERS_BY_RANK = {
    4: {F.max_pool2d, F.avg_pool2d, F.dropout2d},
    5: {F.max_pool3d, F.avg_pool3d, F.dropout3d},
}
_ARITHMETIC = {
    *(getattr(owner, name) for owner in (torch, Tensor) for name in ("add", "sub", "mul", "div")),
    *(getattr(Tensor, name) for name in ("add_", "sub_", "mul_", "div_")),
}
_CONCATENATIONS = {torch.cat, torch.concat}

_unsettled: "weakref.WeakValueDictionary[int, Tensor]" = weakref.WeakValueDictionary()
register_at_fork(after_in_child=_unsettled.clear)  # Another thread may have held their locks.


class Provisional(Tensor):
    """A tensor that is channels-last until something could tell, and channels-first from then."""

    @classmethod
    @torch._disable_dynamo  # type: ignore[untyped-decorator]
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if function not in _QUERIES:
            tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
            with as_they_are(*tensors):
                if _is_indifferent(function, args, kwargs, tensors):
                    stand_in = ON_HUGE_PAGES.get(function)
                    if stand_in is None or (result := stand_in(*args, **kwargs)) is None:
                        result = function(*args, **kwargs)
                    has_own_layout = result is args[0] or _leads(function, args[0])
                    return result if has_own_layout else provisional(result)
            if any(type(each) is Provisional for each in tensors):
                settle(tensors)
                return function(*args, **kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs)

    def as_subclass(self, cls: Any) -> Any:
        """PyTorch does not pass this to `__torch_function__`."""
        settle(self)
        return self.as_subclass(cls)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A hook on saved tensors may pickle it within `as_they_are`."""
        settle(self)
        return self.__reduce_ex__(protocol)


def provisional(tensor: Tensor) -> Tensor:
    """Marks a new tensor that PyTorch would have made channels-first, and returns it."""
    tensor.__class__ = Provisional
    vars(tensor)["_lock"] = threading.RLock()
    _unsettled[id(tensor)] = tensor
    return tensor


class _CompilerWatch:
    """Dynamo cannot trace a provisional tensor, so all are settled before it compiles anything.

    A function that takes one compiles again for each. So once any function does that while some are
    unsettled, no more are made until Dynamo is reset.
    """

    has_recompiled = False

    def __call__(self, *details: object) -> None:
        tensors = [tensor for each in _unsettled.valuerefs() if (tensor := each()) is not None]
        with torch._C.DisableTorchFunction():
            for tensor in tensors:
                tensor._fix_weakref()  # Autograd may have been its only owner.
        attempt = CompileContext.current_compile_id()
        self.has_recompiled |= bool(tensors and attempt and attempt.frame_compile_id)
        settle(tensors)


def may_be_provisional() -> bool:
    """Whether a layer may give a provisional result."""
    for callback in callback_handler.start_callbacks:
        if isinstance(callback, _CompilerWatch):
            return not callback.has_recompiled
    callback_handler.register_start_callback(_CompilerWatch())
    return True


def is_readable(tensor: Tensor) -> bool:
    """Whether the library can read it, within `as_they_are`."""
    return type(tensor) is Provisional or is_ordinary(tensor)


def as_they_are(*tensors: Tensor | None) -> contextlib.AbstractContextManager[None]:
    """Within this, they act as plain tensors, and no other thread can settle them."""
    marked = [each for each in tensors if type(each) is Provisional]
    return _held(marked) if marked else contextlib.nullcontext()


@contextlib.contextmanager
def _held(tensors: Sequence[Tensor]) -> Iterator[None]:
    with torch._C.DisableTorchFunctionSubclass(), contextlib.ExitStack() as stack:
        for lock in sorted(filter(None, (vars(each).get("_lock") for each in tensors)), key=id):
            stack.enter_context(lock)
        yield


def settle(values: Any) -> None:
    """Gives PyTorch's layout to each provisional tensor in a nest of lists, tuples and dicts."""
    for value in tree_leaves(values):
        with as_they_are(value):
            if type(value) is Provisional:
                _move_to_channels_first(value)


def settling(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, but none of its results is provisional."""

    def run(*inputs: Any) -> Any:
        results = function(*inputs)
        settle(results)
        return results

    return run


def _move_to_channels_first(tensor: Tensor) -> None:
    """Its history and its version stay. No mode or transform sees this, as no value changes."""
    with (
        torch.inference_mode(False),
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch._C._DisableFuncTorch(),
    ):
        tensor.data = on_huge_pages(empty_like(tensor, False)).copy_(tensor.detach())
    tensor.__class__ = Tensor
    vars(tensor).pop("_lock", None)
    _unsettled.pop(id(tensor), None)


def _is_indifferent(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    tensors: Sequence[Tensor],
) -> bool:
    """Whether the call may have its tensors as they are, and PyTorch's layout for it is known."""
    if not (args and tensors and all(map(is_readable, tensors))) or "out" in kwargs:
        return False
    if is_observed() or not (torch.is_grad_enabled() and any(t.requires_grad for t in tensors)):
        return False
    first = tensors[0]
    if function in _CONCATENATIONS:
        return any(type(each) is Provisional for each in tensors)
    if first is not args[0]:
        return False
    if function in _ARITHMETIC:
        other = args[1] if len(args) > 1 else None
        return (type(first) is Provisional or _leads(function, first)) and _fits(other, first)
    if type(first) is not Provisional:
        return False
    if function is Tensor.to:  # As autocast calls it.
        return (
            len(args) == 2 and not kwargs and isinstance(args[1], torch.dtype) and args[1] in FLOATS
        )
    if function is F.dropout:  # Its random numbers follow the order in memory.
        return kwargs["p"] == 0 or not kwargs["training"]
    return function in _FOLLOWERS or function in _FOLLOWERS_BY_RANK[first.dim()]


def _leads(function: Callable[..., Any], first: Tensor) -> bool:
    """Whether it is a channels-last first operand of arithmetic, which sets the result's layout."""
    return function in _ARITHMETIC and type(first) is not Provisional and is_channels_last(first)


def _fits(other: object, first: Tensor) -> bool:
    """Whether arithmetic on the two gives real numbers of the first one's shape."""
    if not isinstance(other, Tensor):
        return type(other) in (int, float)
    pairs = zip(reversed(other.shape), reversed(first.shape), strict=False)
    return other.dim() <= first.dim() and all(extent in (1, whole) for extent, whole in pairs)
