"""Runs `tilefold bench`, and sums what it prints."""

import json
import os
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).parents[2]

# The timed passes in a run: the more, the shorter the suite.
PASSES = {
    "vgg16": 2,
    "unet": 1,
    "resnet18": 10,
    "resnet50": 5,
    "alexnet": 20,
    "mobilenet_v2": 30,
    "unet3d": 1,
    "r3d18": 1,
    "audio": 2,
    "deconv": 3,
}
SUITES = tuple(PASSES)

Row = dict[str, Any]  # A line of `bench --json`.


def batch_of(suite: str) -> str:
    return f"--batch={ROOT / 'bench' / 'suites' / suite}"


def descriptor_of(row: Row) -> str:
    """Without flags and name."""
    return str(row["problem"]).partition('_n"')[0].split()[-1]


def total(rows: Iterable[Row], key: str = "ms") -> float:
    return float(sum(row[key] * row["repeats"] for row in rows))


def ratio(rows: Sequence[Row], key: str = "peer_ms") -> float:
    return total(rows, key) / total(rows)


def medians(runs: Sequence[list[Row]]) -> list[Row]:
    """Each problem's median times over the runs."""
    return [
        {**rows[0], **{key: median(r[key] for r in rows) for key in rows[0] if key.endswith("ms")}}
        for rows in zip(*runs, strict=True)
    ]


@dataclass(frozen=True)
class Command:
    build: Path  # With oneDNN, and with the programs of bench/.
    runs: int
    suites: Sequence[str]

    def output(self, program: str, *arguments: str, isa: str = "") -> str:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("TILEFOLD_")}
        if isa:
            environment["TILEFOLD_ISA"] = isa
        command = [str(self.build / program), *arguments]
        return subprocess.check_output(command, env=environment, text=True)

    def info(self, isa: str = "") -> dict[str, str]:
        lines = self.output("tilefold", "info", isa=isa).splitlines()
        return {line[:10].strip(): line[10:] for line in lines}

    def can_run(self, isa: str) -> bool:
        return not isa or self.info(isa)["isa"].startswith(f"{isa},")

    def bench(self, *arguments: str, passes: int, isa: str = "") -> list[Row]:
        flags = ("bench", "--json", f"--fix-times-per-prb={passes}")
        lines = self.output("tilefold", *flags, *arguments, isa=isa).splitlines()
        rows = [json.loads(line) for line in lines]
        return [{**row, "operations": row.get("gflops", 0) * row["ms"] * 1e6} for row in rows]

    def chosen(self, suites: Iterable[str]) -> list[str]:
        return [suite for suite in suites if suite in self.suites]
