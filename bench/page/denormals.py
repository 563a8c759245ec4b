"""What denormal weights cost, from `tilefold_denormals`."""

import re

from .command import Command
from .markdown import milliseconds, table

# By GEMM, by Winograd and by a window.
PROBLEMS = ("mb1ic64ih1000iw15oc128kh1kw1", "mb1ic64ih56oc64kh3ph1", "g144mb1ic144ih56oc144kh3ph1")


def measure(command: Command) -> dict[str, list[float]]:
    lines = command.output("bench/tilefold_denormals", *PROBLEMS).splitlines()
    return {
        problem: [float(ms) for ms in re.findall(r"\d+\.\d+", line)]
        for problem, line in zip(PROBLEMS, lines, strict=True)
    }


def render(times: dict[str, list[float]]) -> str:
    return table(
        ["Problem", "ms", "With ordinary weights", "Ratio to oneDNN"],
        (
            [f"`{problem}`", milliseconds(ms), milliseconds(ordinary), f"{peer / ms:.2f}"]
            for problem, (ms, ordinary, peer) in times.items()
        ),
    )
