"""Makes a model's inputs from the command's flags."""

import json
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def dtype_of(given: Any) -> np.dtype[Any]:
    """Of one of a session's inputs, whose type is a text such as "tensor(float)"."""
    name = given.type.removeprefix("tensor(").removesuffix(")")
    if not re.fullmatch(r"float(16)?|double|bool|u?int(8|16|32|64)", name):
        raise ValueError(f"the input {given.name!r} is a {given.type}, which NumPy does not have")
    return np.dtype("float32" if name == "float" else name)


def by_name(flag: str, texts: list[str], names: list[str]) -> dict[str, str]:
    """Splits each NAME=TEXT. A model with one input needs no name."""
    found = {}
    for text in texts:
        name = max((name for name in names if text.startswith(f"{name}=")), key=len, default=None)
        if name is not None:
            found[name] = text[len(name) + 1 :]
        elif len(names) == 1 and "=" not in text:
            found[names[0]] = text
        else:
            raise ValueError(f"{flag} {text!r} must start with NAME=, for one of {names}")
    return found


def sample(given: Any, text: str) -> NDArray[Any]:
    try:
        values = np.load(text) if text.endswith(".npy") else np.array(json.loads(text))
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"{text!r} is neither a .npy file of numbers nor a list such as [[1, 2]]: {error}"
        ) from None
    dtype = dtype_of(given)
    if values.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
        raise ValueError(f"the input {given.name!r} is {dtype}, but {text!r} holds {values.dtype}")
    return np.asarray(values, dtype)


def shape_of(given: Any, text: str | None) -> list[int]:
    if text is not None:
        if not re.fullmatch(r"\d+([x,]\d+)*", text):
            raise ValueError(f"{text!r} is not a shape such as 1x3x224x224")
        return [int(extent) for extent in re.split("[x,]", text)]
    if not all(isinstance(extent, int) for extent in given.shape[1:]):
        raise ValueError(
            f"the input {given.name!r} has the shape {given.shape}, so it needs --shape or --input"
        )
    return [extent if isinstance(extent, int) else 1 for extent in given.shape]


def make_inputs(session: Any, shapes: list[str], samples: list[str]) -> Arrays:
    """An input without a sample gets random floats, or integers that are all 1."""
    names = [given.name for given in session.get_inputs()]
    shape_texts = by_name("--shape", shapes, names)
    sample_texts = by_name("--input", samples, names)
    rng = np.random.default_rng(0)
    inputs = {}
    for given in session.get_inputs():
        if given.name in sample_texts:
            inputs[given.name] = sample(given, sample_texts[given.name])
            continue
        shape, dtype = shape_of(given, shape_texts.get(given.name)), dtype_of(given)
        inputs[given.name] = np.asarray(
            rng.random(shape) if dtype.kind == "f" else np.ones(shape), dtype
        )
    return inputs
