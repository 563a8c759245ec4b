"""What was taken, what was left, and why."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable


@dataclasses.dataclass(frozen=True)
class Entry:
    module: str  # Its path in the model.
    operation: str
    reason: str | None = None  # Why it is left to PyTorch.


class Report:
    """`taken` has an entry for each of Tilefold's steps, and `left` for all that PyTorch runs."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        entries = list(entries)
        self.taken = [entry for entry in entries if entry.reason is None]
        self.left = [entry for entry in entries if entry.reason is not None]

    def __repr__(self) -> str:
        return "\n".join(["Taken:", *_lines(self.taken), "Left to PyTorch:", *_lines(self.left)])


def _lines(entries: list[Entry]) -> list[str]:
    alike = defaultdict(list)
    for entry in entries:
        alike[entry.operation, entry.reason].append(entry.module or "the model")
    lines = []
    for (operation, reason), modules in alike.items():
        places = ", ".join(modules[:2]) + (", ..." if len(modules) > 2 else "")
        lines.append(f"{len(modules):5} {operation} ({places})" + (f": {reason}" if reason else ""))
    return lines or ["    nothing"]
