"""Sets Dynamo up so that it does what Python would, or else refuses.

By default it takes liberties, which are listed here. Nothing stays changed after a capture.
"""

import contextlib
import gc
import logging
import random
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch._dynamo
import torch.fx.experimental._config
from torch import Tensor
from torch._dynamo import mutation_guard, output_graph, variables
from torch._dynamo.convert_frame import compile_lock
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.side_effects import SideEffects
from torch._guards import Source
from torch._subclasses import FakeTensor

from .._host import register_at_fork
from ._graph import Unfit
from ._translation import example_of

ARGUMENTS = ("L['args']", "L['kwargs']")  # How Dynamo's names for those of a capture start.

LOCK = compile_lock
GUARDS_LOCK = threading.RLock()  # It covers a mutex that Dynamo holds while it checks guards.

# A child would find either taken for ever. The one that is registered last is taken first.
for _lock in (GUARDS_LOCK, LOCK):
    register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )

# A release of PyTorch that lacks one of these lacks the behaviour too.
_SETTINGS = {
    "trace_numpy": False,  # It would compute with PyTorch, and draw from PyTorch's generator.
    "skip_nnmodule_hook_guards": False,
    "skip_tensor_guards_with_matching_dict_tags": False,
    "skip_no_tensor_aliasing_guards_on_parameters": False,
    "assume_dunder_attributes_remain_unchanged": False,
    "specialize_float": True,
    "automatic_dynamic_shapes": False,  # It remembers the calls of other models.
    "optimize_ddp": False,
    "suppress_errors": False,
    "run_gc_after_compile": False,
    "invalidate_compile_context_weakrefs": True,  # PyTorch could not swap the weights.
}
_MOST_TERMS = 150
_SESSION = "_compile_session_context"
_LOGGERS = ("torch._dynamo", "torch._subclasses", "torch.fx")


@contextlib.contextmanager
def strictly(has_whole_numbers: bool, has_drawn: Callable[[], bool]) -> Iterator[None]:
    """For a holder of `LOCK`. Whole numbers are constants unless there are some in the call."""
    config = torch._dynamo.config
    settings = {name: value for name, value in _SETTINGS.items() if hasattr(config, name)}
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        enter(config.patch(**settings, specialize_int=not has_whole_numbers))
        # Or the graph of a square image would serve no other.
        enter(torch.fx.experimental._config.patch(use_duck_shape=False))
        enter(_denying_compilation())
        enter(_refusing_caches())
        # It rewinds both generators when it ends, so other threads would draw their numbers twice.
        enter(_only_if(has_drawn, random, "setstate"))
        enter(_only_if(lambda: False, torch.random, "set_rng_state"))
        enter(_choosing_no_kernel())
        # A refusal is no error here, and goes in the report.
        enter(_only_if(lambda: False, torch._dynamo.utils, "warn_once"))
        if gc.isenabled():  # It would take a tenth of the time, and find little.
            stack.callback(gc.enable)
            gc.disable()
        for name in _LOGGERS:
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


def name_of(source: Source) -> str:
    """How Dynamo spells the place of a value, such as "L['args'][0]"."""
    return source.make_guard(GuardBuilder.TYPE_MATCH).name


def export_as_plain(is_ours: Callable[[Any], bool]) -> None:
    """Older releases cannot export a module that has a `forward` of its own. These they now can."""
    original = mutation_guard.is_dynamic_nn_module

    def is_dynamic_nn_module(obj: Any, is_export: bool) -> bool:
        return not (is_export and is_ours(obj)) and original(obj, is_export)

    if not hasattr(torch._dynamo.config, "install_free_tensors_for_export"):
        for home in (mutation_guard, output_graph):
            vars(home)["is_dynamic_nn_module"] = is_dynamic_nn_module


def limiting_sizes(give_up: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Calls that if a condition on sizes grows so long that each step would take seconds."""
    original, checked = output_graph.OutputGraph.create_proxy, 0

    def create_proxy(output: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal checked
        new, checked = output.shape_env.guards[checked:], len(output.shape_env.guards)
        if any(_terms(guard.expr) > _MOST_TERMS for guard in new):
            give_up()
        return original(output, *args, **kwargs)

    return replaced(output_graph.OutputGraph, "create_proxy", create_proxy)


def noting_stores(note: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Calls that when the code sets an attribute of a module that it did not make."""
    original = SideEffects.store_attr

    def store_attr(effects: Any, owner: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(owner, variables.UnspecializedNNModuleVariable) and owner.source is not None:
            note()
        original(effects, owner, *args, **kwargs)

    return replaced(SideEffects, "store_attr", store_attr)


def _terms(expression: Any) -> int:
    return 1 + sum(map(_terms, expression.args))


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def traced_as(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """Dynamo will trace `function` where it meets a call of the decorated one."""

    def decorate(original: Any) -> Any:
        original._torchdynamo_inline = function
        return original

    return decorate


@contextlib.contextmanager
def _denying_compilation() -> Iterator[None]:
    """Code that asks `torch.compiler.is_compiling()` must take the branch that it always takes."""
    table = variables.torch.tracing_state_functions
    answers = table() if callable(table) else table
    original = dict(answers)
    answers.update({question: False for question, answer in original.items() if answer})
    try:
        with contextlib.ExitStack() as stack:
            if hasattr(torch.compiler, _SESSION):  # It may say yes to all other threads too.
                stack.enter_context(replaced(torch.compiler, _SESSION, contextlib.nullcontext))
            yield
    finally:
        answers.update(original)


def _refusing_caches() -> contextlib.AbstractContextManager[None]:
    """It would call the function behind a `functools.cache` anew."""
    kind = variables.functions.WrapperUserFunctionVariable
    original = kind.call_function

    def call_function(variable: Any, *arguments: Any) -> Any:
        wrapper = variable.wrapper_obj
        if hasattr(wrapper, "cache_info") and not wrapper.__module__.startswith("torch."):
            raise Unfit(f"it calls {wrapper.__name__}, which has a cache")
        return original(variable, *arguments)

    return replaced(kind, "call_function", call_function)


def _choosing_no_kernel() -> contextlib.AbstractContextManager[None]:
    """To know a convolution's layout, it would guard the sizes by which PyTorch picks a kernel."""
    original = torch._C._select_conv_backend

    def select(input: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Any:
        examples = example_of(input), example_of(weight)
        is_contiguous = all(each and list(each.order) == sorted(each.order) for each in examples)
        if isinstance(input, FakeTensor) and (input.dim() == 4 or is_contiguous):
            return torch._C._ConvBackend.Mkldnn  # Then all give the layout that this one does.
        return original(input, weight, *args, **kwargs)

    return replaced(torch._C, "_select_conv_backend", select)


def _only_if(
    condition: Callable[[], bool], owner: Any, name: str
) -> contextlib.AbstractContextManager[None]:
    """Other threads may always call that function."""
    original, thread = getattr(owner, name), threading.get_ident()

    def function(*args: Any, **kwargs: Any) -> None:
        if threading.get_ident() != thread or condition():
            original(*args, **kwargs)

    return replaced(owner, name, function)
