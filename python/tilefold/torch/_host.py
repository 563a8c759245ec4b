"""What the rest needs to know of PyTorch's state."""

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from .. import _native

if torch.__version__ < "2.5":
    raise ImportError(f"tilefold.torch needs PyTorch 2.5 or later, but found {torch.__version__}")

_native.attach_host_threads(torch._C.__file__)

FLOATS = {getattr(torch, name): _native.TYPES[name] for name in ("float32", "bfloat16", "float16")}

PLAIN_TENSORS = (Tensor, torch.nn.Parameter)

_tracing_state = getattr(torch._C, "_get_tracing_state", bool)  # torch.jit is being removed.
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_transformed = torch._C._are_functorch_transforms_active
_is_any_autocast_on = torch._C._is_any_autocast_enabled


def is_observed() -> bool:
    """Whether something must see PyTorch's own operators: a tracer, vmap or forward-mode AD."""
    return (
        _tracing_state() or _dispatch_modes() or _is_transformed() or forward_ad._current_level >= 0
    )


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
    """Whether PyTorch's convolution would give a channels-last result for this input or weight."""
    strides = tensor.stride()
    return len(strides) > 3 and 0 < strides[1] < strides[2] and strides[1] <= strides[-1]


def memory_format(rank: int, channels_last: bool) -> torch.memory_format:
    if not channels_last:
        return torch.contiguous_format
    return torch.channels_last if rank == 4 else torch.channels_last_3d
