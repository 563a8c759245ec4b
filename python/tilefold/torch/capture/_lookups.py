"""Keeps facts about the names that captured code looks up, where Dynamo would guard nothing.

It forgets most names that were missing, as in `getattr(config, "gain", 1)` or under a `try`.
"""

import builtins
import contextlib
import enum
from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch._dynamo.symbolic_convert import InstructionTranslatorBase as Translator
from torch._dynamo.variables import UnspecializedNNModuleVariable

from ._dynamo import ARGUMENTS, name_of, replaced
from ._facts import Facts


@contextlib.contextmanager
def keeping_lookups(facts: Facts) -> Iterator[None]:
    def load_attr(tx: Any, name: Any) -> None:
        _keep(facts, tx, tx.stack[-1], getattr(name, "argval", name))

    def load_builtin(tx: Any, instruction: Any) -> None:
        facts.keep_missing(instruction.argval, tx.f_globals)

    def call_function(tx: Any, function: Any, args: list[Any], kwargs: Any) -> None:
        if len(args) > 1 and _is_lookup(function) and args[1].is_python_constant():
            _keep(facts, tx, args[0], args[1].as_python_constant())

    with contextlib.ExitStack() as stack:
        stack.enter_context(_before("_load_attr", load_attr))
        stack.enter_context(_before("load_builtin", load_builtin))
        stack.enter_context(_before("call_function", call_function))
        yield


def _before(name: str, action: Any) -> contextlib.AbstractContextManager[None]:
    original = vars(Translator)[name]

    def method(*args: Any) -> Any:
        action(*args)
        return original(*args)

    return replaced(Translator, name, method)


def _is_lookup(function: Any) -> bool:
    if not function.is_python_constant():
        return False
    value = function.as_python_constant()
    return value is builtins.getattr or value is builtins.hasattr


def _keep(facts: Facts, tx: Any, variable: Any, name: str) -> None:
    """A module's attributes are guarded, and an argument is another object in the next call."""
    source = getattr(variable, "source", None)
    if source is None or isinstance(variable, UnspecializedNNModuleVariable):
        return
    if (place := name_of(source)).startswith(ARGUMENTS):
        return
    try:
        owner = eval(place, {"L": tx.output.local_scope, "G": tx.output.global_scope})
    except Exception:  # Only Dynamo's own guards can spell some places.
        return
    classes = (owner if isinstance(owner, type) else type(owner)).__mro__
    tables = [vars(each) for each in (owner, *classes) if hasattr(each, "__dict__")]
    if not any(name in table for table in tables):
        facts.keep_missing(name, *tables)
    elif isinstance(owner, Tensor) and name == "grad":  # Older releases take these for constants.
        facts.keep_attributes(owner, name)
    elif isinstance(owner, (Tensor, enum.Enum)) and name in vars(owner):
        facts.keep_entries(vars(owner), name)
