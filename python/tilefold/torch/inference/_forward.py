"""What replaces a module's `forward`: a graph where that is right, and else its own code."""

import sys
from collections.abc import Callable
from typing import Any

from torch import nn
from torch.compiler import is_compiling

from ..._types import Algorithm
from .._host import is_plain_execution
from ..capture._calls import OwnForward
from ..capture._capture import MISS
from ..capture._dynamo import export_as_plain, traced_as
from ..capture._stock import is_stock_layer
from ._runners import GraphRunner, Interrupted, LayerRunner

_VERSION = 3  # Of the pickled state.
_MODULE_GLOBALS = vars(nn.modules.module)


def _own_code(forward: "Forward", /, *args: Any, **kwargs: Any) -> Any:
    return type(forward._module).forward(forward._module, *args, **kwargs)


def _calling_module() -> nn.Module | None:
    """The one whose `__call__` has called this function's caller. An attribute is not told."""
    frame = sys._getframe(1).f_back
    return frame.f_locals.get("self") if frame and frame.f_globals is _MODULE_GLOBALS else None


class Forward(OwnForward):
    """The `forward` of a module that `optimize` has copied. Only a pickle needs its name."""

    __module__ = "tilefold.torch"

    # Every module has one, so that its own code, when that runs, still calls fast children.
    _module: nn.Module
    _algorithm: Algorithm
    _runner: GraphRunner | LayerRunner | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Graphs are captured anew."""
        return state_of(self._module, self._algorithm)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _VERSION:
            raise ValueError(
                f"the model was pickled in Tilefold's format {state['version']}, but this release "
                f"reads only those up to {_VERSION}; upgrade Tilefold"
            )
        self._module = state["module"]
        if state["version"] == 2:
            self._algorithm = algorithm_for(state["bytes_per_share"])
        else:
            self._algorithm = state["algorithm"]

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """The module's own forward, under the name by which `inspect.signature` finds it."""
        return type(self._module).forward.__get__(self._module)

    @property
    def __code__(self) -> Any:
        """torch.export asks for it."""
        return self.__wrapped__.__code__

    @traced_as(_own_code)
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        module = self._module
        caller = None if is_compiling() else _calling_module()
        if caller is not module and caller is not None and forward_of(caller) is self:
            caller.forward = forward_for(caller, self._algorithm)  # It is a shallow copy.
            return caller.forward(*args, **kwargs)
        if not is_plain_execution() or module.training:
            return type(module).forward(module, *args, **kwargs)
        runner = self._runner
        if runner is None:
            kind = LayerRunner if is_stock_layer(module) else GraphRunner
            runner = self._runner = kind(module, self._algorithm)
        try:
            if (result := runner(args, kwargs)) is not MISS:
                return result
        except Interrupted:
            pass
        try:
            return type(module).forward(module, *args, **kwargs)
        except Exception:
            runner.forget_failure(args, kwargs)
            raise


def algorithm_for(max_packed_bytes: float | None) -> Algorithm:
    """A network stores no transformed weights, so only a limit of 0 means anything."""
    return "direct" if max_packed_bytes == 0 else "auto"


def state_of(module: nn.Module, algorithm: Algorithm) -> dict[str, Any]:
    return {"version": _VERSION, "module": module, "algorithm": algorithm}


def forward_for(module: nn.Module, algorithm: Algorithm) -> Forward:
    forward = Forward()
    forward.__setstate__(state_of(module, algorithm))
    return forward


def forward_of(module: nn.Module) -> Forward | None:
    forward = vars(module).get("forward")
    return forward if isinstance(forward, Forward) else None


export_as_plain(lambda value: isinstance(value, nn.Module) and forward_of(value) is not None)
