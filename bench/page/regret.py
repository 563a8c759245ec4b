"""Measures what the planner's choices cost beside the fastest plans, with `tilefold_plans`."""

import re

from .command import NETWORKS, PASSES, Command, Row, batch_of
from .results import Table


def parse(output: str) -> Row:
    problems: list[list[float]] = []  # The times of each one's plans, with the chosen one first.
    for mark, ms in re.findall(r"^([* ]) +([\d.]+) ms", output, re.MULTILINE):
        if mark == "*":
            problems.append([])
        problems[-1].append(float(ms))
    chosen, best = re.findall(r"chosen plans \(\*\) ([\d.]+) ms, best plans ([\d.]+)", output)[0]
    usual, most = re.findall(r"code: median ([\d.]+) ms, most ([\d.]+)", output)[0]
    return {
        "total": float(chosen) / float(best) - 1,
        "worst": max(times[0] / min(times) for times in problems) - 1,
        "planning_ms": float(usual),
        "most_planning_ms": float(most),
    }


def measure(command: Command) -> Table:
    def run(suite: str, *flags: str) -> Row:
        passes = f"--fix-times-per-prb={max(PASSES[suite], 5)}"
        return parse(command.output(passes, *flags, batch_of(suite), program="plans"))

    figures = {}
    for suite in command.chosen(NETWORKS):
        warm, in_sequence = run(suite), run(suite, "--in-sequence")
        figures[suite] = {
            "Regret": warm["total"],
            "On the worst layer": warm["worst"],
            "Regret in sequence": in_sequence["total"],
            "On its worst layer": in_sequence["worst"],
            "Planning, median ms": warm["planning_ms"],
            "Most ms": warm["most_planning_ms"],
        }
    return Table(
        figures,
        "each plan's best pass",
        unit="share",
        units={"Planning, median ms": "amount", "Most ms": "amount"},
    )
