"""Measures what unusual data costs: denormal weights, and scans that are mostly zeros."""

import re

from .command import Command, batch_of
from .results import Table

# A GEMM, Winograd and a window kernel run one each.
PROBLEMS = ("mb1ic64ih1000iw15oc128kh1kw1", "mb1ic64ih56oc64kh3ph1", "g144mb1ic144ih56oc144kh3ph1")


def times_in(line: str) -> list[float]:
    return [float(ms) for ms in re.findall(r"\d+\.\d+", line)]


def denormals(command: Command) -> Table:
    lines = command.output(*PROBLEMS, program="denormals").splitlines()
    figures = {
        f"`{problem}`": {"ms": ms, "With ordinary weights": ordinary, "Ratio": peer / ms}
        for problem, (ms, ordinary, peer) in zip(PROBLEMS, map(times_in, lines), strict=True)
    }
    return Table(figures, "one run", [command.onednn()], "amount", {"Ratio": "ratio"})


def blanks(command: Command) -> Table:
    extra = {}
    for suite in command.chosen(("vgg16", "unet", "unet3d")):
        ms, ordinary = times_in(command.output(batch_of(suite), program="blanks").splitlines()[-1])
        extra[suite] = ms / ordinary - 1
    return Table({"Extra time": extra}, "by `tilefold_blanks` on one thread", unit="share")
