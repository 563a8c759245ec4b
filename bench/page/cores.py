"""Simulates each suite on many cores, with `tilefold_cores`, beside two real threads."""

import json
from statistics import median

from .command import BATCHES, NETWORKS, PASSES, TRAINED, Command, Row, batch_of, total
from .results import Table

WORKERS = (2, 8, 16, 32, 64)
GRADIENTS = {"data gradient": "BWD_D", "weight gradient": "BWD_W"}


def efficiency(rows: list[Row], workers: int, kind: str = "") -> float:
    return total(rows, f"{kind}1_ms") / total(rows, f"{kind}{workers}_ms") / workers


def figures(rows: list[Row]) -> dict[str, float]:
    capped = [row for row in rows if efficiency([row], 16) < 0.8]
    return {
        "2 real threads": efficiency(rows, 2, "real_"),
        **{f"{workers} simulated": efficiency(rows, workers) for workers in WORKERS},
        "Time in layers under 80% at 16": total(capped, "1_ms") / total(rows, "1_ms"),
    }


def measure(command: Command) -> Table:
    round_trips = []

    def run(suite: str, *flags: str) -> dict[str, float]:
        passes = f"--fix-times-per-prb={min(max(PASSES[suite], 2), 5)}"
        output = command.output("--real", passes, *flags, batch_of(suite), program="cores")
        hand_over, *rows = map(json.loads, output.splitlines())
        round_trips.append(hand_over["round_trip_ms"])
        return figures(rows)

    table = {suite: run(suite) for suite in command.chosen(NETWORKS)}
    for name, direction in GRADIENTS.items():
        for suite in command.chosen(TRAINED):
            batch = [f"--mb={BATCHES[suite]}"] if suite in BATCHES else []
            table[f"{suite}, {name}"] = run(suite, f"--dir={direction}", *batch)
    microseconds = 1000 * median(round_trips or [0])
    method = f"simulated from each task's best time, with a hand-over of {microseconds:.1f} µs"
    return Table(table, method, unit="share")
