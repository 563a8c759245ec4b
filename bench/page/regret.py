"""What the planner's choices cost beside the best plans, from `tilefold_plans`."""

import re

from .command import PASSES, SUITES, Command, Row, batch_of
from .markdown import table


def parse(output: str) -> Row:
    problems: list[list[float]] = []  # The times of each one's plans, the chosen one first.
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


def measure(command: Command) -> dict[str, Row]:
    def run(suite: str, *flags: str) -> Row:
        passes = f"--fix-times-per-prb={max(PASSES[suite], 5)}"
        return parse(command.output("bench/tilefold_plans", passes, *flags, batch_of(suite)))

    return {
        suite: {**run(suite), "in_sequence": run(suite, "--in-sequence")}
        for suite in command.chosen(SUITES)
    }


def render(suites: dict[str, Row]) -> str:
    lines = [
        ("Regret in total", "{total:.0%}"),
        ("On the worst layer", "{worst:.0%}"),
        ("In sequence: in total", "{in_sequence[total]:.0%}"),
        ("On the worst layer", "{in_sequence[worst]:.0%}"),
        ("Planning a layer: median ms", "{planning_ms:.2f}"),
        ("Most ms", "{most_planning_ms:.2f}"),
    ]
    return table(
        ["", *suites],
        ([label, *(cell.format(**row) for row in suites.values())] for label, cell in lines),
    )
