"""What is known of PyTorch's operations, by name. One that is missing is treated with caution."""

import operator
from collections.abc import Callable
from typing import Any

BINARY_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
COMPARISONS = "eq ne lt le gt ge".split()

# Their results describe a tensor, and are not one.
DESCRIBING = {*"size shape dim ndim numel dtype device".split()}

# They make a new tensor, in the memory format of their arguments.
FORMAT_KEEPING = {
    *BINARY_OPERATORS,
    *COMPARISONS,
    *"div rsub neg abs square sqrt rsqrt exp log sin cos erf clamp clip maximum minimum".split(),
    *"relu relu6 leaky_relu prelu hardtanh elu selu celu gelu silu mish softplus".split(),
    *"hardswish hardsigmoid sigmoid tanh clone cat concat interpolate".split(),
    *"batch_norm group_norm local_response_norm".split(),
    *(
        f"{name}{axes}d"
        for name in ("conv", "conv_transpose", "max_pool", "avg_pool", "adaptive_avg_pool")
        for axes in (2, 3)
    ),
} - {"matmul"}

# They make one new tensor, which shares no memory with their arguments.
ALLOCATING = {
    *FORMAT_KEEPING,
    *"conv1d conv_transpose1d max_pool1d avg_pool1d adaptive_avg_pool1d".split(),
    *"linear matmul bmm scaled_dot_product_attention embedding softmax log_softmax glu".split(),
    *"layer_norm rms_norm instance_norm normalize mean sum amax argmax stack roll pad".split(),
    *"pixel_shuffle pixel_unshuffle grid_sample zeros_like ones_like new_zeros new_ones".split(),
}

# Whether they return a view or a copy depends on the strides.
VIEWING_IF_POSSIBLE = {*"reshape reshape_as flatten ravel contiguous".split()}

# Their results depend on the strides in some other way.
READING_STRIDES = {
    *"stride is_contiguous dim_order as_strided storage_offset data_ptr untyped_storage".split(),
    *"view_as_complex resize resize_as set numpy".split(),
}

_IN_PLACE_OPERATORS = {f"i{name}" for name in (*BINARY_OPERATORS, "div")}


def identify(function: Callable[..., Any], keywords: dict[str, Any]) -> tuple[str, bool]:
    """The operation's name, empty unless it is PyTorch's, and whether it works in place."""
    name = getattr(function, "__name__", "")
    home = getattr(function, "__module__", None) or "torch"  # Tensor's methods have none.
    is_pytorch = home.partition(".")[0] == "torch" and not home.startswith("torch._ops")
    if not is_pytorch and home != operator.add.__module__:
        return "", False
    return parse_name(name, keywords)


def parse_name(name: str, keywords: dict[str, Any]) -> tuple[str, bool]:
    bare = name.strip("_")
    if bare in _IN_PLACE_OPERATORS:
        return bare[1:], True
    is_suffixed = name.endswith("_") and not name.endswith("__") and bare not in ("and", "or")
    return bare, is_suffixed or bare == "setitem" or bool(keywords.get("inplace"))
