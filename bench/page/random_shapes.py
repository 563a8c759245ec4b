"""Runs bench/shapes.py, and makes a table of its summary."""

import json
import subprocess
import sys

from .command import Command
from .results import LOSS, ROOT, Loss, Table


def measure(command: Command) -> Table:
    script = [sys.executable, str(ROOT / "bench" / "shapes.py"), str(command.path), "--json"]
    summary = json.loads(subprocess.check_output(script))
    figures = {
        "Problems": summary["problems"],
        "Over 50 µs": summary["over_50_us"],
        "Their median ratio": summary["median_ratio"],
        "At 0.95 or more": summary["share_reaching_0.95"],
        "Under 0.8": summary["under_0.8"],
    }
    worst = []
    for row in summary["worst"]:
        flags, _, problem = row["problem"].rpartition(" ")
        plan, ms, ratio = row["plan"], row["ms"], row["ratio"]
        if ratio < LOSS:
            worst.append(Loss(problem=problem, case=f"`{flags}`", plan=plan, ms=ms, ratio=ratio))
    return Table(
        {"All": figures},
        "each side's best pass",
        [command.onednn()],
        "amount",
        {"Their median ratio": "ratio", "At 0.95 or more": "share"},
        worst,
    )
