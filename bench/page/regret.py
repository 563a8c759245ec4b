"""Measures what the planner's choices cost beside the fastest plans, with `tilefold_plans`."""

import re

from .command import NETWORKS, PASSES, Command, Row, batch_of
from .results import Table


def parse(output: str) -> Row:
    pairs = re.findall(r"again: chosen ([\d.]+) ms, fastest ([\d.]+)", output)
    chosen, best = re.findall(r"chosen plans \(\*\) ([\d.]+) ms, best plans ([\d.]+)", output)[0]
    usual, most = re.findall(r"code: median ([\d.]+) ms, most ([\d.]+)", output)[0]
    return {
        "total": float(chosen) / float(best) - 1,
        "worst": max(float(ours) / float(fastest) for ours, fastest in pairs) - 1,
        "planning_ms": float(usual),
        "most_planning_ms": float(most),
    }


def measure(command: Command) -> Table:
    def run(suite: str, *flags: str) -> Row:
        passes = f"--fix-times-per-prb={min(max(PASSES[suite], 2), 10)}"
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
        "against the plan that was fastest in other passes",
        unit="share",
        units={"Planning, median ms": "amount", "Most ms": "amount"},
    )
