"""Reads and writes bench/results, which has one file of measurements for each CPU.

A file holds a record for each section that was measured on its CPU. A record is a table of figures
together with all that a reader needs to judge them, so pages can be written from the files alone.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "bench" / "results"
FORMAT = 1

X86_NUMBERS = ("vendor_id", "cpu family", "model")
ARM_NUMBERS = ("CPU implementer", "CPU architecture", "CPU part")

LOSS = 0.95  # A ratio that is closer to 1 is within the noise.

# A ratio is a peer's time over Tilefold's, and a factor is any other quotient. A share is shown as
# a percentage. An amount is a time, a size or a count, whose label names its unit.
Unit = Literal["ratio", "factor", "share", "amount"]
Figures = dict[str, dict[str, float]]  # [row][column]


class Loss(TypedDict):
    """A single problem on which Tilefold is slower than its peer."""

    problem: str
    case: str
    plan: str
    ms: float
    ratio: float


@dataclass(frozen=True)
class Table:
    """What one section measured."""

    figures: Figures
    method: str
    peers: list[str] = field(default_factory=list)  # Each with its version.
    unit: Unit = "ratio"
    units: dict[str, Unit] = field(default_factory=dict)  # Rows and columns with another unit.
    worst: list[Loss] = field(default_factory=list)

    def unit_of(self, row: str, column: str) -> Unit:
        return self.units.get(row) or self.units.get(column) or self.unit


class Commit(NamedTuple):
    hash: str
    date: str  # In UTC, so that dates sort as text.


@dataclass(frozen=True)
class Record:
    cpu: str
    commit: Commit
    machine: str
    table: Table


Records = dict[str, list[Record]]  # Those of each section, with the latest commit first.


def read(path: Path) -> dict[str, Any]:
    try:
        file = dict(json.loads(path.read_bytes()))
    except ValueError as error:
        sys.exit(f"{path} is not JSON: {error}")
    if file.get("format") != FORMAT:
        sys.exit(f"{path} is in format {file.get('format')}, but this tool reads format {FORMAT}")
    return file


def load(directory: Path = RESULTS) -> Records:
    records: Records = {}
    for file in map(read, sorted(directory.glob("*.json"))):
        for section, fields in file["sections"].items():
            commit = Commit(fields.pop("commit"), fields.pop("date"))
            record = Record(file["name"], commit, fields.pop("machine"), Table(**fields))
            records.setdefault(section, []).append(record)
    for of_section in records.values():
        of_section.sort(key=lambda record: record.commit.date, reverse=True)
    return records


def commit_of(revision: str | None, checkout: Path = ROOT) -> Commit | None:
    """The commit under which to record figures. Without one, it says why they will not be."""

    def git(*arguments: str) -> subprocess.CompletedProcess[str]:
        environment = {**os.environ, "TZ": "UTC"}
        command = ["git", "-C", str(checkout), *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    # Recording changes these itself, and they have no bearing on speed.
    outputs = (":!README.md", ":!docs", ":!bench/results")
    layout = ("--format=%h %cd", "--date=format-local:%Y-%m-%dT%H:%M:%SZ")
    if revision is None:
        reason = "no --commit says what was built"
    elif not shutil.which("git"):
        reason = "git is not installed"
    elif (log := git("log", "-1", *layout, revision, "--")).returncode != 0:
        reason = log.stderr.strip()
    elif revision == "HEAD" and git("status", "--porcelain", "-uno", "--", *outputs).stdout:
        reason = "the checkout has changes that are not committed"
    else:
        return Commit(*log.stdout.split())
    print(f"The figures will not be recorded: {reason}", file=sys.stderr)
    return None


def file_of_cpu(cpuinfo: dict[str, str], directory: Path) -> tuple[Path, dict[str, Any]]:
    """Finds the file by the CPU's numbers, since a virtual machine often hides its name."""
    is_arm = "CPU implementer" in cpuinfo
    vendor, family, model = map(cpuinfo.__getitem__, ARM_NUMBERS if is_arm else X86_NUMBERS)
    cpu = f"{vendor}, family {family}, model {model}"
    for path in directory.glob("*.json"):
        if (file := read(path))["cpu"] == cpu:
            return path, file
    name = re.sub(r"\((R|TM)\)| Processor", "", cpuinfo.get("model name", f"Arm {model}"))
    path = directory / f"{vendor.lower()}-{family}-{model}.json"
    return path, {"format": FORMAT, "name": name, "cpu": cpu, "sections": {}}


def save(section: str, table: Table, commit: Commit, build: str, directory: Path = RESULTS) -> None:
    """Replaces one section in this CPU's file. `build` is what is known of caches and compiler."""
    cpuinfo = dict(re.findall(r"(.+?)\t*: (.*)", Path("/proc/cpuinfo").read_text()))
    path, file = file_of_cpu(cpuinfo, directory)
    kind = "virtual cores" if "hypervisor" in cpuinfo.get("flags", "") else "cores"
    machine = f"{len(os.sched_getaffinity(0))} {kind}" + (f", {build}" if build else "")
    fields = {"commit": commit.hash, "date": commit.date, "machine": machine, **asdict(table)}
    file["sections"][section] = {key: value for key, value in fields.items() if value}
    path.write_text(text_of(file), encoding="utf-8")


def text_of(file: dict[str, Any]) -> str:
    """JSON with four digits to a figure, and each row of figures on one line."""
    rounded = json.loads(json.dumps(file), parse_float=lambda text: float(f"{float(text):.4g}"))
    text = json.dumps(rounded, indent=2, ensure_ascii=False)
    innermost = r"\{[^{}\[\]]*\}|\[[^{}\[\]]*\]"
    return (
        re.sub(innermost, lambda m: re.sub(r"\n *", "", m[0].replace(",\n", ", \n")), text) + "\n"
    )
