"""The tables in which a line is a way to run `tilefold bench`, and a column is a suite."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .command import PASSES, SUITES, Command, Row, batch_of, medians, ratio, total
from .markdown import milliseconds, table

Grid = dict[str, dict[str, list[Row]]]  # [line][suite]

HEADLINE = "1 thread"
TYPED_SUITES = ("vgg16", "resnet50")
TRAINING_BATCHES = {"vgg16": 2, "resnet50": 2, "mobilenet_v2": 8}


@dataclass(frozen=True)
class Line:
    label: str
    flags: str
    suites: Sequence[str] = SUITES
    isa: str = ""
    peer: str = "onednn"
    effort: float = 1  # Scales the passes.
    batches: dict[str, int] = field(default_factory=dict)


FORWARD = [
    Line(HEADLINE, ""),
    Line("2 threads", "--threads=2"),
    Line("In sequence", "--in-sequence"),
    Line("Both held to AVX2", "", isa="avx2", effort=0.5),
    Line("Channels-first", "--stag=abx --dtag=abx", ("vgg16", "resnet50", "mobilenet_v2")),
]

TRAINING = [
    Line(
        label, flags, (*TRAINING_BATCHES, "unet3d", "deconv"), effort=0.4, batches=TRAINING_BATCHES
    )
    for label, flags in [("Data gradient", "--dir=BWD_D"), ("Weight gradient", "--dir=BWD_W")]
]


def typed(name: str, types: str, isa: str, peer: str) -> Line:
    label = f"{name} on `{isa}`, against {'oneDNN' if peer == 'onednn' else 'our f32'}"
    effort = 5 if isa == "amx" else 0.5
    return Line(label, f"--dt={types}", TYPED_SUITES, isa, peer, effort)


TYPES = [
    *(
        typed("int8", "u8:s8:u8", isa, "onednn")
        for isa in ("amx", "avx512_vnni", "avx512", "avx2_vnni", "avx2")
    ),
    *(typed("bf16", "bf16", isa, "onednn") for isa in ("amx", "avx512_bf16")),
    *(typed(name, name, isa, "f32") for name in ("bf16", "f16") for isa in ("avx512", "avx2")),
]


def run(command: Command, line: Line, suite: str) -> list[Row]:
    flags = [f"--vs={line.peer}", f"--mb={line.batches.get(suite, 0)}", *line.flags.split()]
    passes = max(round(PASSES[suite] * line.effort), 1)
    return command.bench(*flags, batch_of(suite), passes=passes, isa=line.isa)


def measure(lines: Sequence[Line], command: Command) -> Grid:
    cells = [
        (line, suite)
        for line in lines
        if command.can_run(line.isa)
        for suite in command.chosen(line.suites)
    ]
    # A cell's runs lie far apart, so that a slow spell of the machine spoils only one.
    runs = [[run(command, *cell) for cell in cells] for _ in range(command.runs)]
    grid: Grid = {}
    for (line, suite), *its_runs in zip(cells, *runs, strict=True):
        grid.setdefault(line.label, {})[suite] = medians(its_runs)
    return grid


def render(grid: Grid) -> str:
    suites = list(dict.fromkeys(suite for cells in grid.values() for suite in cells))
    lines = []
    for label, cells in grid.items():
        lines.append([label, *(f"{ratio(cells[s]):.2f}" if s in cells else "" for s in suites)])
        if label == HEADLINE:
            lines.append(["Tilefold's ms there", *(milliseconds(total(cells[s])) for s in suites)])
    return table(["", *suites], lines)
