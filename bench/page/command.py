"""Runs the programs of one build, and sums the times that `tilefold bench` prints."""

import json
import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from .results import ROOT

# The suites of convolutions, and the timed passes in a run of each. Short suites get more passes.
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
NETWORKS = tuple(PASSES)

# The suites whose gradients are measured, and the batches of those that do not keep their own.
BATCHES = {"vgg16": 2, "resnet50": 2, "mobilenet_v2": 8}
TRAINED = (*BATCHES, "unet3d", "deconv")

Row = dict[str, Any]  # A line of `bench --json`, which describes one problem.


def batch_of(suite: str) -> str:
    return f"--batch={ROOT / 'bench' / 'suites' / suite}"


def descriptor_of(row: Row) -> str:
    """The problem without its flags and its name."""
    return str(row["problem"]).partition('_n"')[0].split()[-1]


def total(rows: Iterable[Row], key: str = "ms") -> float:
    """The sum over a suite, in which a layer counts as often as its network has it."""
    return float(sum(row[key] * row["repeats"] for row in rows))


def ratio(rows: Sequence[Row], key: str = "peer_ms") -> float:
    return total(rows, key) / total(rows)


def medians(runs: Sequence[list[Row]]) -> list[Row]:
    """Each problem's median times over the runs."""
    return [
        {**rows[0], **{key: median(r[key] for r in rows) for key in rows[0] if key.endswith("ms")}}
        for rows in zip(*runs, strict=True)
    ]


def best_passes(runs: Sequence[list[Row]]) -> list[Row]:
    """Each problem's shortest time in any run."""
    return [{**rows[0], "ms": min(r["min_ms"] for r in rows)} for rows in zip(*runs, strict=True)]


@dataclass(frozen=True)
class Command:
    """A build's `tilefold`, and how much to measure with it."""

    path: Path
    runs: int
    suites: Sequence[str] = ()  # If there are any, the others are left out.

    @property
    def method(self) -> str:
        return f"median of {self.runs} runs" if self.runs > 1 else "one run"

    def program(self, name: str) -> Path:
        """A program of bench/ in the same build."""
        return self.path.parent / "bench" / f"tilefold_{name}"

    def output(self, *arguments: str, program: str = "", isa: str = "") -> str:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("TILEFOLD_")}
        if isa:
            environment["TILEFOLD_ISA"] = isa
        path = self.program(program) if program else self.path
        return subprocess.check_output([path, *arguments], env=environment, text=True)

    def info(self, isa: str = "") -> dict[str, str]:
        return {line[:10].strip(): line[10:] for line in self.output("info", isa=isa).splitlines()}

    def can_run(self, isa: str) -> bool:
        return not isa or self.info(isa)["isa"].startswith(f"{isa},")

    def describe(self) -> str:
        """The caches that the library sees, and the compiler if CMake's files are there."""
        facts = [self.info()["caches"]]
        for settings in sorted(self.path.parent.glob("CMakeFiles/*/CMakeCXXCompiler.cmake"))[-1:]:
            words = re.findall(r'CMAKE_CXX_COMPILER_(?:ID|VERSION) "(.*)"', settings.read_text())
            facts.append(" ".join(words).replace("GNU", "GCC"))
        return ", ".join(facts)

    def bench(self, *arguments: str, passes: int, isa: str = "") -> list[Row]:
        flags = ("bench", "--json", f"--fix-times-per-prb={passes}")
        rows = map(json.loads, self.output(*flags, *arguments, isa=isa).splitlines())
        return [{**row, "operations": row.get("gflops", 0) * row["ms"] * 1e6} for row in rows]

    def onednn(self) -> str:
        """The peer's name and version."""
        return str(self.bench("--vs=onednn", "ic1oc1iw1kw1", passes=1)[0]["peer"])

    def chosen(self, suites: Iterable[str]) -> list[str]:
        return [suite for suite in suites if suite in self.suites or not self.suites]
