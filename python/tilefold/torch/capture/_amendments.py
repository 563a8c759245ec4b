"""What a backend can add to Dynamo's capture. It cannot choose the settings of `torch.compile`."""

import contextlib
import os
import re
import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource, GlobalStateSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._guards import TracingContext
from torch.fx.experimental.symbolic_shapes import guard_scalar

from ._dynamo import name_of
from ._stock import is_literal

_KEYS = (str, bytes, int)
_EXPRESSION = re.compile(r"[LG]\[[^(]*")  # A place that needs only a frame's locals and globals.
_TABLE = re.compile(r"(\._modules|\._parameters|\._buffers|_hooks\w*('])?|__dict__|'kwargs'])$")
_SETTABLE = {"batch_norm", "local_response_norm", "leaky_relu", "hardtanh", "elu", "dropout"}


def guard_hooks() -> None:
    """By default Dynamo assumes that a module without hooks never gets one."""
    for guard in list(TracingContext.get().guards_context.dynamo_guards):
        is_skipped = guard.create_fn is GuardBuilder.EMPTY_NN_MODULE_HOOKS_DICT
        if is_skipped and guard.name.endswith(("._forward_hooks", "._forward_pre_hooks")):
            install_guard(guard.originating_source.make_guard(GuardBuilder.SEQUENCE_LENGTH))
    registry = InstructionTranslator.current_tx().import_source("torch.nn.modules.module")
    for name in ("_global_forward_hooks", "_global_forward_pre_hooks"):
        install_guard(AttrSource(registry, name).make_guard(GuardBuilder.SEQUENCE_LENGTH))


def past_traced_modes(run: Callable[..., Any]) -> Callable[..., Any]:
    """Some releases trace a function mode into a graph, and run that under it."""
    modes = InstructionTranslator.current_tx().output.torch_function_mode_stack
    if not modes or torch._C._len_torch_function_stack():  # It takes away those that it traces.
        return run

    def run_without_modes(*inputs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            while torch._C._len_torch_function_stack():
                stack.enter_context(torch.overrides._pop_mode_temporarily())
            return run(*inputs)

    return run_without_modes


def guard_containers() -> None:
    """Dynamo compares a tuple of lists with itself, and may miss an OrderedDict's order."""
    output = InstructionTranslator.current_tx().output
    for guard in list(output.guards):
        if guard.create_fn is GuardBuilder.CONSTANT_MATCH and "(" not in guard.name:
            install_guard(guard.originating_source.make_guard(_guard_entries))
    for value in output.side_effects.keepalive:
        source = getattr(output.side_effects.id_to_variable.get(id(value)), "source", None)
        if type(value) is OrderedDict and source is not None and "(" not in name_of(source):
            install_guard(source.make_guard(_guard_entries))


def guard_keys() -> None:
    """Dynamo may forget that a key was missing, as before a `KeyError` or in a `ChainMap`."""
    effects = InstructionTranslator.current_tx().output.side_effects
    for value in effects.keepalive:
        source = getattr(effects.id_to_variable.get(id(value)), "source", None)
        if value is os.environ:
            install_guard(GlobalStateSource().make_guard(_guard_environment))
        if type(value) not in (dict, OrderedDict) or source is None or value is sys.modules:
            continue
        is_setting = _EXPRESSION.fullmatch(name := name_of(source)) and not _TABLE.search(name)
        if is_setting and all(type(key) in _KEYS for key in value):
            install_guard(source.make_guard(_guard_keys))


def _guard_environment(builder: Any, guard: Any) -> None:
    """Dynamo takes all that `os.getenv` reads for constant, since that is the standard library."""
    table, conditions = vars(os.environ)["_data"], ["___environment == ___traced_environment"]
    names = {"___environment": table, "___traced_environment": dict(table)}
    builder.add_python_lambda_leaf_guard_to_root(conditions, conditions, closure_vars=names)


def _guard_keys(builder: Any, guard: Any) -> None:
    conditions = [f"[*{guard.name}] == {[*eval(guard.name, dict(builder.scope))]!r}"]
    builder.add_python_lambda_leaf_guard_to_root(conditions, conditions)


def _guard_entries(builder: Any, guard: Any) -> None:
    """A guard's name is an expression, which needs only the builder's scope if it has no call."""
    value = eval(guard.name, dict(builder.scope))
    has_lists = type(value) is tuple and not is_literal(value)
    if has_lists or (type(value) is OrderedDict and len(value) > 1):
        conditions = [f"repr([*{guard.name}]) == {repr([*value])!r}"]
        builder.add_python_lambda_leaf_guard_to_root(conditions, conditions)


def fix_settings(graph: fx.Graph) -> None:
    """Dynamo may pass a float, such as a norm's `eps`, as a tensor that it reads."""
    for node in list(graph.nodes):
        value = node.meta.get("example_value")
        if node.target != "item" or not isinstance(value, torch.SymFloat):
            continue
        users = [user for user in node.users if getattr(user.target, "__name__", "") in _SETTABLE]
        if users and value.node.hint is not None:
            node.replace_all_uses_with(guard_scalar(value))
            graph.erase_node(node)
