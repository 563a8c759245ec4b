"""Measures the sections that are plain runs of `tilefold bench`, against a peer or another build.

Such a section is a list of lines, each a way to run some suites, and a layout of their figures.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from .command import NETWORKS, PASSES, Command, Row, batch_of, best_passes, medians, ratio, total
from .results import LOSS, Figures, Loss, Table, Unit

USUAL_PASSES = 20  # For a suite that PASSES does not list.
SHORTEST_MS = 0.05  # A shorter problem shows little but the overhead of a call.
MOST_LOSSES = 10


@dataclass(frozen=True)
class Line:
    label: str
    flags: str = ""
    suites: Sequence[str] = NETWORKS
    isa: str = ""  # The back end that both sides are held to.
    needs: str = ""  # A back end without which the line is left out.
    peer: str = "onednn"  # What `--vs` takes, or nothing.
    effort: float = 1  # Scales the passes.
    batches: dict[str, int] = field(default_factory=dict)  # Replaces these suites' batch sizes.

    def run(self, command: Command, suite: str, with_peer: bool) -> list[Row]:
        passes = max(round(PASSES.get(suite, USUAL_PASSES) * self.effort), 1)
        batch = [f"--mb={self.batches[suite]}"] if suite in self.batches else []
        peer = [f"--vs={self.peer}"] if with_peer and self.peer else []
        arguments = [*peer, *batch, *self.flags.split(), batch_of(suite)]
        return command.bench(*arguments, passes=passes, isa=self.isa)


# A layout turns the times of one line on one suite into cells: a row, a column, a figure and its
# unit. The first cell gives the table its unit. Any other unit must fill a row or a column.
Cell = tuple[str, str, float, Unit]
Layout = Callable[[Line, str, list[Row]], Iterator[Cell]]


def by_suite(line: Line, suite: str, rows: list[Row]) -> Iterator[Cell]:
    yield line.label, suite, ratio(rows), "ratio"


def by_suite_with_times(line: Line, suite: str, rows: list[Row]) -> Iterator[Cell]:
    yield from by_suite(line, suite, rows)
    yield "Tilefold's ms", suite, total(rows), "amount"


def by_problem(line: Line, suite: str, rows: list[Row]) -> Iterator[Cell]:
    for row in rows:
        name = row["name"].removeprefix(f"{suite}:")
        yield line.label, name, ratio([row]), "ratio"
        yield f"{line.label}, of a copy", name, ratio([row], "copy_ms"), "share"


def width_of(row: Row) -> str:
    if row["isa"].startswith("neon"):
        return "NEON"
    return "AVX2" if row["isa"].startswith("avx2") else "AVX-512"


def by_width(line: Line, _: str, rows: list[Row]) -> Iterator[Cell]:
    width = width_of(rows[0])
    yield line.label, width, ratio(rows), "ratio"
    yield line.label, f"{width}, worst", min(ratio([row]) for row in rows), "factor"


def at_each_width(label: str, flags: str, suite: str, peer: str = "onednn") -> list[Line]:
    """The lines for AVX-512 and for AVX2. In the flags, `{lanes}` is the floats in a vector."""
    return [
        Line(label, flags.format(lanes=16), [suite], needs="avx512", peer=peer),
        Line(label, flags.format(lanes=8), [suite], isa="avx2", peer=peer),
        Line(label, flags.format(lanes=8), [suite], needs="neon", peer=peer),
    ]


def tabulate(cells: Sequence[Cell]) -> tuple[Figures, Unit, dict[str, Unit]]:
    """The figures, the table's unit, and the rows or columns that have another."""
    figures: Figures = {}
    usual = cells[0][3] if cells else "ratio"
    usual_rows = {row for row, _, _, unit in cells if unit == usual}
    units: dict[str, Unit] = {}
    for row, column, value, unit in cells:
        figures.setdefault(row, {})[column] = value
        if unit != usual:
            units[column if row in usual_rows else row] = unit
    return figures, usual, units


def has_fair_peer(row: Row) -> bool:
    """oneDNN refuses some problems, and runs others in plain loops not meant to be fast."""
    return "peer_ms" in row and not row["peer_plan"].startswith(("ref", "simple"))


def losses_of(line: Line, rows: list[Row]) -> Iterator[Loss]:
    for row in rows:
        if (value := ratio([row])) < LOSS and row["ms"] > SHORTEST_MS:
            name = row["name"].partition("*")[0]
            yield Loss(problem=name, case=line.label, plan=row["plan"], ms=row["ms"], ratio=value)


@dataclass(frozen=True)
class Lines:
    lines: Sequence[Line]
    layout: Layout = by_suite

    def cases(self, command: Command) -> list[tuple[Line, str]]:
        return [
            (line, suite)
            for line in self.lines
            if command.can_run(line.needs or line.isa)
            for suite in command.chosen(line.suites)
        ]

    def __call__(self, command: Command) -> Table:
        """Measures the lines. A problem without a fair peer is left out, as is any total of it."""
        cases = self.cases(command)
        # The runs of a case lie far apart, so that a slow spell of the machine spoils only one.
        runs = [
            [line.run(command, suite, with_peer=True) for line, suite in cases]
            for _ in range(command.runs)
        ]
        cells: list[Cell] = []
        losses: list[Loss] = []
        peers = set()
        for (line, suite), *its_runs in zip(cases, *runs, strict=True):
            every = medians(its_runs)
            rows = list(filter(has_fair_peer, every)) if line.peer else every
            if not rows or (rows != every and self.layout is not by_problem):
                continue
            cells += self.layout(line, suite, rows)
            if line.peer:
                losses += losses_of(line, rows)
            if line.peer == "onednn":
                peers.add(rows[0]["peer"])
        figures, unit, units = tabulate(cells)
        worst = sorted(losses, key=lambda loss: loss["ratio"])[:MOST_LOSSES]
        return Table(figures, command.method, sorted(peers), unit, units, worst)

    def compare(self, before: Command, after: Command) -> Table:
        """The time of one build over another's, without peers. They take turns at going first.

        The builds run in separate processes, so a slow spell of the machine can hit just one.
        Each problem's best pass is far steadier under that than its median.
        """
        figures: Figures = {}
        for line, suite in self.cases(after):
            runs: tuple[list[list[Row]], ...] = [], []
            for turn in range(after.runs):
                for side in (turn % 2, 1 - turn % 2):
                    runs[side].append(line.run((before, after)[side], suite, with_peer=False))
            old, new = map(best_passes, runs)
            label = f"{line.label} ({new[0]['isa']})"
            figures.setdefault(label, {})[suite] = total(old) / total(new)
        return Table(figures, "each problem's best pass")
