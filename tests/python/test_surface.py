"""What programs rely on must never change. After an addition, run this file to record it."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import pytest

import tilefold
from tilefold._network import Step
from tilefold.torch.inference._report import Entry

RECORDS = Path(__file__).with_name("surface")
MODULES = ["tilefold", "tilefold.onnx", "tilefold.torch"]


def parameters(function):
    """Names, kinds and defaults, without the annotations."""
    if hasattr(function, "__nb_signature__"):
        ((text, _, defaults),) = function.__nb_signature__
        text = re.sub(r": [^,=)]+?( ?[,=)])", r"\1", text[text.index("(") : text.index(" ->")])
        return re.sub(r" = \\(\d+)", lambda match: f"={defaults[int(match[1])]!r}", text)
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(bare))


def members(name, kind):
    for member in dir(kind):
        if not member.startswith("_") or member in ("__init__", "__call__"):
            value = getattr(kind, member)
            yield f"{name}.{member}" + (parameters(value) if callable(value) else "")


def surface(module_name):
    module = importlib.import_module(module_name)
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from (f"{name}.{layer}" for layer in value.__all__)
        elif name == "Report":  # Only `report` makes one.
            yield from (f"Report.{attribute}" for attribute in vars(value([])))
            yield from (f"Entry.{field.name}" for field in dataclasses.fields(Entry))
        elif name == "Forward":  # Only a pickle names it.
            yield name
        elif name == "Value":  # Only a network makes these.
            yield from (line for line in members(name, value) if "__init__" not in line)
            yield from (f"Step.{field.name}" for field in dataclasses.fields(Step))
        elif inspect.isclass(value):
            yield from members(name, value)
        else:
            yield name + (parameters(value) if callable(value) else "")


@pytest.mark.parametrize("module_name", MODULES)
def test_names_and_signatures_are_as_recorded(module_name):
    assert list(surface(module_name)) == (RECORDS / f"{module_name}.txt").read_text().splitlines()


def test_no_other_name_looks_public():
    names = {name for name in dir(tilefold) if name[0] != "_"}
    assert names <= {*tilefold.__all__, "onnx", "torch"}


if __name__ == "__main__":
    for module_name in MODULES:
        (RECORDS / f"{module_name}.txt").write_text("\n".join(surface(module_name)) + "\n")
