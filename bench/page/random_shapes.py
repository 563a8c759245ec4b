"""The summary of bench/shapes.py."""

import json
import subprocess
import sys

from .command import ROOT, Command, Row
from .markdown import table


def measure(command: Command) -> Row:
    script = [sys.executable, str(ROOT / "bench" / "shapes.py"), str(command.build / "tilefold")]
    return dict(json.loads(subprocess.check_output([*script, "--json"])))


def render(summary: Row) -> str:
    figures = {
        "Problems": str(summary["problems"]),
        "Over 50 µs": str(summary["over_50_us"]),
        "Their median ratio": f"{summary['median_ratio']:.2f}",
        "At 0.95 or more": f"{summary['share_reaching_0.95']:.1%}",
        "Under 0.8": str(summary["under_0.8"]),
    }
    return table(list(figures), [list(figures.values())], labels=0)
