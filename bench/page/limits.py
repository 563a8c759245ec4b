"""Measures how far each suite is from what the core and its memory allow."""

import re

from .command import NETWORKS, PASSES, Command, Row, batch_of, medians, ratio, total
from .results import Table

SAVING = "Direct's multiplications over ours"


def peak_gflops(command: Command) -> float:
    output = command.output("--fix-times-per-prb=1", "ic1oc1iw1kw1", program="plans")
    return float(re.findall(r"FMA peak (\d+)", output)[0])


def run(command: Command, suite: str) -> list[Row]:
    rows = command.bench(batch_of(suite), passes=PASSES[suite])
    # A reorder is timed beside a memcpy, which reads and writes 8 bytes an element.
    sizes = (f"1x{row['bytes'] // 8}" for row in rows)
    copies = command.bench("--reorder", *sizes, passes=PASSES[suite])
    return [{**row, "copy_ms": copy["copy_ms"]} for row, copy in zip(rows, copies, strict=True)]


def figures(rows: list[Row], peak: float) -> dict[str, float]:
    for row in rows:
        row["fma_ms"] = 2 * row["multiplications"] / peak / 1e6
        row["limit_ms"] = max(row["fma_ms"], row["copy_ms"])
    bound = [row for row in rows if row["copy_ms"] > row["fma_ms"]]
    return {
        SAVING: total(rows, "operations") / 2 / total(rows, "multiplications"),
        "Share of the FMA peak": ratio(rows, "fma_ms"),
        "Time in layers bound by bandwidth": total(bound) / total(rows),
        "Share of the limit": ratio(rows, "limit_ms"),
    }


def measure(command: Command) -> Table:
    peak, suites = 0.0, {}
    for suite in command.chosen(NETWORKS):
        peak = max(peak, peak_gflops(command))
        suites[suite] = medians([run(command, suite) for _ in range(command.runs)])
    return Table(
        {suite: figures(rows, peak) for suite, rows in suites.items()},
        f"{command.method}, with an FMA peak of {peak:.0f} GFLOP/s",
        unit="share",
        units={SAVING: "factor"},
    )
