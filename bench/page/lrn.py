"""Local response normalisation, beside oneDNN and a copy."""

from .command import Command, Row, batch_of, medians, ratio
from .markdown import table

LINES = {
    "Channels-last, forward": ("--tag=axb", "--dir=FWD_D"),
    "Channels-last, backward": ("--tag=axb", "--dir=BWD_D"),
    "Channels-first, forward": ("--tag=abx", "--dir=FWD_D"),
    "Channels-first, backward": ("--tag=abx", "--dir=BWD_D"),
}


def measure(command: Command) -> dict[str, list[Row]]:
    def run(flags: tuple[str, str]) -> list[Row]:
        return command.bench("--vs=onednn", *flags, batch_of("lrn"), passes=10)

    return {label: medians([run(f) for _ in range(command.runs)]) for label, f in LINES.items()}


def render(lines: dict[str, list[Row]]) -> str:
    def cell(row: Row) -> str:
        return f"{ratio([row]):.2f}, {ratio([row], 'copy_ms'):.0%}"

    names = [row["name"].removeprefix("lrn:") for row in next(iter(lines.values()))]
    return table(["", *names], ([label, *map(cell, rows)] for label, rows in lines.items()))
