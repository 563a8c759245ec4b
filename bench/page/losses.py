"""The worst cases among the other sections' measurements."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .command import Row, ratio
from .markdown import milliseconds, table
from .peers import ratios_of

LOSS = 0.95  # Anything closer is noise.
SHORTEST_MS = 0.05
MOST_LISTED = 10


class Loss(NamedTuple):
    ratio: float
    what: str
    how: str
    plan: str
    ms: float


def cells(results: dict[str, Any]) -> Iterator[tuple[str, str, list[Row]]]:
    for section in ("forward", "training", "types"):
        for line, suites in results.get(section, {}).items():
            for suite, rows in suites.items():
                yield line, suite, rows
    for line, rows in results.get("lrn", {}).items():
        yield line, "lrn", rows


def of_suites(results: dict[str, Any]) -> str:
    found = [(ratio(rows), suite, line) for line, suite, rows in cells(results)]
    for suite, rows in results.get("peers", {}).items():
        found += [(value, suite, f"Against {peer}") for peer, value in ratios_of(rows).items()]
    lines = [[suite, how, f"{value:.2f}"] for value, suite, how in sorted(found) if value < LOSS]
    return table(["Suite", "Case", "Ratio"], lines, labels=2) if lines else "None was measured."


def listed(losses: list[Loss]) -> str:
    worst: dict[str, Loss] = {}
    for loss in sorted(losses):
        if loss.ratio < LOSS and loss.ms > SHORTEST_MS:
            worst.setdefault(loss.what, loss)
    lines = [
        [f"`{loss.what}`", loss.how, loss.plan, milliseconds(loss.ms), f"{loss.ratio:#.2g}"]
        for loss in list(worst.values())[:MOST_LISTED]
    ]
    head = ["Problem", "Case", "Plan", "ms", "Ratio"]
    return table(head, lines, labels=3) if lines else "None was measured."


def of_layers(results: dict[str, Any]) -> str:
    return listed(
        [
            Loss(ratio([row]), row["name"].partition("*")[0], line, row["plan"], row["ms"])
            for line, _, rows in cells(results)
            for row in rows
        ]
    )


def of_shapes(results: dict[str, Any]) -> str:
    losses = []
    for row in results.get("shapes", {}).get("worst", []):
        *flags, descriptor = row["problem"].split()
        losses.append(
            Loss(row["ratio"], descriptor, f"`{' '.join(flags)}`", row["plan"], row["ms"])
        )
    return listed(losses)
