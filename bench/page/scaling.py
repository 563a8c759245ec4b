"""Time and memory at ten times the batch, and at ten times the image's area."""

import math
import re

from .command import PASSES, Command, Row, batch_of, descriptor_of, medians, total
from .markdown import table
from .ratios import Grid

SUITES = ("vgg16", "resnet50", "mobilenet_v2")


def enlarged(row: Row) -> str:
    """The output's size follows from the input's."""
    descriptor = re.sub(r"oh\d+", "", descriptor_of(row))
    descriptor = re.sub(r"(?<=ih)\d+", lambda m: str(round(int(m[0]) * math.sqrt(10))), descriptor)
    return f'{descriptor}_n"larger*{row["repeats"]}"'


def run(command: Command, suite: str) -> dict[str, list[Row]]:
    usual = command.bench(batch_of(suite), passes=PASSES[suite])
    passes = max(PASSES[suite] // 10, 1)
    return {
        "Usual": usual,
        "Batch 10": command.bench("--mb=10", batch_of(suite), passes=passes),
        "10 times the area": command.bench(*map(enlarged, usual), passes=passes),
    }


def measure(command: Command) -> Grid:
    grid = {}
    for suite in command.chosen(SUITES):
        runs = [run(command, suite) for _ in range(command.runs)]
        grid[suite] = {size: medians([r[size] for r in runs]) for size in runs[0]}
    return grid


def render(grid: Grid) -> str:
    lines = (
        [
            suite,
            size,
            *(
                f"{total(rows, key) / total(sizes['Usual'], key):.1f}"
                for key in ("operations", "ms")
            ),
            f"{max(row['scratch_bytes'] for row in rows) / 2**20:.1f}",
            f"{total(rows, 'packed_bytes') / 2**20:.0f}",
        ]
        for suite, sizes in grid.items()
        for size, rows in sizes.items()
    )
    head = ["Suite", "Size", "Work", "Time", "Most scratch, MiB", "Transformed weights, MiB"]
    return table(head, lines, labels=2)
