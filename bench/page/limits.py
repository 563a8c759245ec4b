"""How far each suite is from what the core and its memory allow."""

import re

from .command import PASSES, SUITES, Command, Row, batch_of, medians, ratio, total
from .markdown import table

Limits = tuple[float, dict[str, list[Row]]]  # The FMA peak in GFLOP/s, and each suite's rows.


def peak_gflops(command: Command) -> float:
    output = command.output("bench/tilefold_plans", "--fix-times-per-prb=1", "ic1oc1iw1kw1")
    return float(re.findall(r"FMA peak (\d+)", output)[0])


def run(command: Command, suite: str) -> list[Row]:
    rows = command.bench(batch_of(suite), passes=PASSES[suite])
    # A reorder is timed beside a memcpy, which reads and writes 8 bytes an element.
    sizes = (f"1x{row['bytes'] // 8}" for row in rows)
    copies = command.bench("--reorder", *sizes, passes=PASSES[suite])
    return [{**row, "copy_ms": copy["copy_ms"]} for row, copy in zip(rows, copies, strict=True)]


def measure(command: Command) -> Limits:
    peaks, suites = [], {}
    for suite in command.chosen(SUITES):
        peaks.append(peak_gflops(command))
        suites[suite] = medians([run(command, suite) for _ in range(command.runs)])
    return max(peaks), suites


def figures(rows: list[Row], peak: float) -> list[str]:
    for row in rows:
        row["fma_ms"] = 2 * row["multiplications"] / peak / 1e6
        row["limit_ms"] = max(row["fma_ms"], row["copy_ms"])
    bound = [row for row in rows if row["copy_ms"] > row["fma_ms"]]
    return [
        f"{total(rows, 'operations') / 2 / total(rows, 'multiplications'):.2f}",
        f"{ratio(rows, 'fma_ms'):.0%}",
        f"{total(bound) / total(rows):.0%}",
        f"**{ratio(rows, 'limit_ms'):.0%}**",
    ]


def render(limits: Limits) -> str:
    peak, suites = limits
    head = [
        "Suite",
        "Direct's multiplications over ours",
        "Share of the FMA peak",
        "Time in layers bound by bandwidth",
        "Share of the limit",
    ]
    lines = ([suite, *figures(rows, peak)] for suite, rows in suites.items())
    return f"The FMA peak of one core is {peak:.0f} GFLOP/s.\n\n{table(head, lines)}"
