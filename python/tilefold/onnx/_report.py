"""Reads the file in which the provider says what became of each node."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from ._plugin import get_ep_name
from ._session import InferenceSession


class Verdict(NamedTuple):
    operator: str
    node: str
    island: str  # Empty for a node that is left to ONNX Runtime.
    reason: str  # Why it is left.


def reported_session(
    model: str | bytes, options: Any = None, **settings: str
) -> tuple[Any, list[Verdict]]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "report")
        provider = get_ep_name(), {**settings, "report": str(path)}
        session = InferenceSession(model, options, [provider], enable_fallback=0)
        fields = path.read_bytes().decode(errors="replace").split("\0")
    # A node is offered again if ONNX Runtime expands a function, and has the last word then.
    verdicts = (Verdict(*fields[at : at + 4]) for at in range(0, len(fields) - 1, 4))
    return session, list({verdict[:2]: verdict for verdict in verdicts}.values())
