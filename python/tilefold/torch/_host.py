"""What the rest needs to know of PyTorch's state."""

import os

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from .. import _native

if torch.__version__ < "2.5":
    raise ImportError(f"tilefold.torch needs PyTorch 2.5 or later, but found {torch.__version__}")

_native.attach_host_threads(torch._C.__file__)

FLOATS = {getattr(torch, name): _native.TYPES[name] for name in ("float32", "bfloat16", "float16")}

PLAIN_TENSORS = (Tensor, torch.nn.Parameter)

register_at_fork = getattr(os, "register_at_fork", lambda **_: None)  # Windows has no forks.

_tracing_state = getattr(torch._C, "_get_tracing_state", bool)  # torch.jit is being removed.
_dispatch_modes = torch._C._len_torch_dispatch_stack
_has_function_mode = torch._C._is_torch_function_mode_enabled
_is_key_included = torch._C._dispatch_tls_is_dispatch_key_included
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
_is_transformed = torch._C._are_functorch_transforms_active
_is_any_autocast_on = torch._C._is_any_autocast_enabled


def is_observed() -> bool:
    """Whether something must see PyTorch's operators: a tracer, a mode, vmap or forward-mode AD."""
    return (
        _tracing_state()
        or _dispatch_modes()
        or _is_key_included(_PRE_DISPATCH)  # Those modes have a stack of their own.
        or (_has_function_mode() and not _modes_only_set_a_device())
        or _is_transformed()
        or has_tangents()
    )


def is_observed_in_graph() -> bool:
    """The same while a compiler traces, in terms that Dynamo guards. An export counts too."""
    has_function_mode = torch._C._len_torch_function_stack() > 0  # 2.5 cannot trace which it is.
    return _is_exporting() or has_function_mode or _is_transformed() or has_tangents()


def _is_exporting() -> bool:
    """`torch.compiler.is_exporting` is newer than PyTorch 2.5."""
    from torch._dynamo.symbolic_convert import tls

    tracer = getattr(tls, "current_tx", None)
    return tracer is None or tracer.export


# As `torch.compiler.assume_constant_result` does, which takes a second to import Dynamo.
vars(_is_exporting)["_dynamo_marked_constant"] = True


def has_tangents() -> bool:
    """Whether forward-mode AD is on."""
    return forward_ad._current_level >= 0


def _modes_only_set_a_device() -> bool:
    """`torch.set_default_device` works by a function mode, which leaves layers alone."""
    return all(type(mode) is DeviceContext for mode in _get_current_function_mode_stack())


def is_plain_execution() -> bool:
    return not (
        is_compiling()
        or is_observed()
        or (_is_any_autocast_on() and torch.is_autocast_enabled("cpu"))
    )


def is_dense(tensor: Tensor) -> bool:
    """Strided memory on the CPU. Subclasses are not, since they give operators other meanings."""
    return (
        type(tensor) in PLAIN_TENSORS
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not tensor.is_nested
    )


def is_ordinary(tensor: Tensor) -> bool:
    return is_dense(tensor) and tensor.dtype in FLOATS


def is_channels_last(tensor: Tensor) -> bool:
    """Whether PyTorch's operators take it for `channels_last` or `channels_last_3d`."""
    return 4 <= tensor.dim() <= 5 and has_channels_innermost(tensor)


def has_channels_innermost(tensor: Tensor) -> bool:
    """Whether its axes nest as N, *spatial, C. As in PyTorch, strides that cannot tell mean no."""
    strides = tensor.stride()
    if not 0 < strides[1] <= strides[-1]:
        return False
    shape = tensor.shape
    span = strides[1] * shape[1]
    for axis in range(len(strides) - 1, 1, -1):
        if not 0 < span <= strides[axis]:
            return False
        span = strides[axis] * shape[axis]
    return strides[1] < span <= strides[0] and shape[0] > 0
