"""What is known of PyTorch's operations, by name. One that is missing is treated with caution."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import torch

_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()

# Their results describe a tensor, whatever its layout, and are not one.
DESCRIBING = {*"size Size shape dim ndim numel dtype device".split()}

# They make a new tensor, whose values are the same in every layout but for the last digit.
INDIFFERENT = {
    *_OPERATORS,
    *"eq ne lt le gt ge where masked_fill div rsub neg abs square sqrt rsqrt reciprocal".split(),
    *"exp log log1p sin cos erf sign floor round clamp clip clamp_min clamp_max addcmul".split(),
    *"maximum minimum relu relu6 leaky_relu prelu hardtanh elu selu celu gelu silu mish".split(),
    *"softplus hardswish hardsigmoid sigmoid tanh glu clone cat concat stack roll flip".split(),
    *"interpolate pad pixel_shuffle pixel_unshuffle mean sum amax amin batch_norm".split(),
    *"layer_norm softmax log_softmax zeros_like ones_like new_zeros new_ones".split(),
    *"true_divide concatenate".split(),
}

# They make a new tensor too, and may add up in another way in another layout.
_SUMMING = {
    *"group_norm instance_norm rms_norm local_response_norm normalize weight_norm".split(),
    *"norm linalg_norm linalg_vector_norm var std linear matmul bmm mm mv dot".split(),
    *"min max scaled_dot_product_attention".split(),
    *(
        f"{name}{axes}d"
        for name in "conv conv_transpose max_pool avg_pool".split()
        + "adaptive_max_pool adaptive_avg_pool".split()
        for axes in (1, 2, 3)
    ),
}

ALLOCATING = {*INDIFFERENT, *_SUMMING, *"repeat arange linspace zeros ones full eye".split()}

# Whether they return a view or a copy depends on the strides.
RESHAPING = {*"view view_as reshape reshape_as flatten ravel contiguous".split()}

# They return their input if it has the dtype, and otherwise a new tensor with its layout.
CASTING = {"to", "float", "half", "bfloat16", "type_as"}

# They may return a view, and have the same values in every layout.
VIEWING = {
    *RESHAPING,
    *"getitem permute transpose t movedim chunk split unbind narrow select unflatten".split(),
    *"squeeze unsqueeze expand expand_as detach swapaxes swapdims T mT".split(),
    *CASTING,
}

# In place, they change which memory a tensor is, or how it is laid over it.
RESTRIDING = {
    *"resize resize_as set as_strided squeeze unsqueeze transpose t swapaxes swapdims".split()
}

# They write to their statistics or their weight, though their names do not say so.
_UPDATING = {
    "batch_norm": "training",
    "instance_norm": "use_input_stats",
    "embedding": "max_norm",
    "embedding_bag": "max_norm",
}
_ALWAYS_UPDATING = ("native_batch_norm", "batch_norm_", "fused_moving_avg", "rrelu_with_noise")

# Dynamo may spell these attributes as operators.
_ATTRIBUTES = {torch.ops.aten.numpy_T: "T", torch.ops.aten.mT: "mT"}

_IN_PLACE_OPERATORS = {f"i{name}" for name in (*_OPERATORS, "div", "matmul")}


def identify(function: Callable[..., Any], keywords: dict[str, Any]) -> tuple[str, bool]:
    """The operation's name, empty unless it is PyTorch's, and whether it works in place."""
    name = getattr(function, "__name__", "")
    home = getattr(function, "__module__", None) or "torch"  # Tensor's methods have none.
    is_operator = isinstance(function, (torch._ops.OperatorBase, torch._ops.OpOverloadPacket))
    if is_operator:
        return _ATTRIBUTES.get(function, ""), False
    if home.partition(".")[0] not in ("torch", operator.add.__module__, "math"):
        return "", False
    return parse_name(name, keywords)


def parse_name(name: str, keywords: dict[str, Any]) -> tuple[str, bool]:
    bare = name.strip("_")
    if bare in _IN_PLACE_OPERATORS:
        return bare[1:], True
    is_suffixed = name.endswith("_") and not name.endswith("__") and bare not in ("and", "or")
    return bare, is_suffixed or bare == "setitem" or bool(keywords.get("inplace"))


def by_keyword(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Spells a call of torch.nn.functional's Python in one way: all but the input by name."""
    if not inspect.isfunction(function) or function.__module__ != "torch.nn.functional":
        return args, kwargs
    signature = inspect.signature(function)
    if any(each.kind is not each.POSITIONAL_OR_KEYWORD for each in signature.parameters.values()):
        return args, kwargs
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    (_, first), *others = bound.arguments.items()
    return (first,), dict(others)


def may_write_to_any_argument(function: Any, name: str, keywords: dict[str, Any]) -> bool:
    if isinstance(function, torch._ops.OpOverloadPacket):
        overloads = [getattr(function, overload) for overload in function.overloads()]
        return any(overload._schema.is_mutable for overload in overloads)
    if isinstance(function, torch._ops.OpOverload):
        return function._schema.is_mutable
    if name in _UPDATING:
        has_state = keywords.get("running_mean", True) is not None
        return has_state and bool(keywords.get(_UPDATING[name], True))
    return not name or name.startswith(_ALWAYS_UPDATING)
