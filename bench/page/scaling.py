"""Measures time and memory at ten times the batch, and at ten times the image's area."""

import math
import re

from .command import PASSES, Command, Row, batch_of, descriptor_of, medians, total
from .results import Table

SUITES = ("vgg16", "resnet50", "mobilenet_v2")


def enlarged(row: Row) -> str:
    """The problem with ten times the area. Its output's size is left to follow from that."""
    descriptor = re.sub(r"oh\d+", "", descriptor_of(row))
    descriptor = re.sub(r"(?<=ih)\d+", lambda m: str(round(int(m[0]) * math.sqrt(10))), descriptor)
    return f'{descriptor}_n"larger*{row["repeats"]}"'


def run(command: Command, suite: str) -> dict[str, list[Row]]:
    usual = command.bench(batch_of(suite), passes=PASSES[suite])
    passes = max(PASSES[suite] // 10, 1)
    return {
        "usual": usual,
        "batch 10": command.bench("--mb=10", batch_of(suite), passes=passes),
        "10 times the area": command.bench(*map(enlarged, usual), passes=passes),
    }


def measure(command: Command) -> Table:
    figures = {}
    for suite in command.chosen(SUITES):
        runs = [run(command, suite) for _ in range(command.runs)]
        sizes = {size: medians([each[size] for each in runs]) for size in runs[0]}
        for size, rows in sizes.items():
            figures[f"{suite}, {size}"] = {
                "Work": total(rows, "operations") / total(sizes["usual"], "operations"),
                "Time": total(rows) / total(sizes["usual"]),
                "Most scratch, MiB": max(row["scratch_bytes"] for row in rows) / 2**20,
                "Transformed weights, MiB": total(rows, "packed_bytes") / 2**20,
            }
    return Table(figures, command.method, unit="amount")
