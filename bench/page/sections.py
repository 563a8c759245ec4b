"""Lists the sections that `tools/bench page` measures. Each becomes one table in the manual.

To add one, put a function from a `Command` to a `Table` in SECTIONS; most are a `Lines`. Then give
a page the lines `<!-- generated: table NAME -->` and `<!-- end -->`, and measure the section.
"""

from collections.abc import Callable, Iterator

from . import cores, hard_data, limits, random_shapes, regret, scaling
from .command import BATCHES, TRAINED, Command, Row, descriptor_of, ratio
from .lines import (
    Cell,
    Line,
    Lines,
    at_each_width,
    by_problem,
    by_suite_with_times,
    by_width,
    width_of,
)
from .results import Table

CONDITIONS = [
    Line("2 threads", "--threads=2"),
    Line("In sequence", "--in-sequence"),
    Line("Both held to AVX2", isa="avx2", needs="avx512", effort=0.5),
    Line("Channels-first", "--stag=abx --dtag=abx", ("vgg16", "resnet50", "mobilenet_v2")),
]

TRAINING = [
    Line(label, flags, TRAINED, effort=0.4, batches=BATCHES)
    for label, flags in [("Data gradient", "--dir=BWD_D"), ("Weight gradient", "--dir=BWD_W")]
]

ZEROS = [
    Line(
        f"{label}, {share:.0%} zeros",
        f"--dir={direction} --zeros={share}",
        ("resnet50", "mobilenet_v2"),
        effort=0.4,
        batches={} if direction == "FWD_B" else {"resnet50": 4, "mobilenet_v2": 4},
    )
    for label, direction in [
        ("Forward", "FWD_B"),
        ("Data gradient", "BWD_D"),
        ("Weight gradient", "BWD_W"),
    ]
    for share in (0, 0.5, 0.75)
]


def typed(name: str, types: str, isa: str, peer: str) -> Line:
    label = f"{name} on `{isa}`, against {'oneDNN' if peer == 'onednn' else 'our f32'}"
    effort = 5 if isa == "amx" else 0.5
    return Line(label, f"--dt={types}", ("vgg16", "resnet50"), isa, peer=peer, effort=effort)


TYPES = [
    *(
        typed("int8", "u8:s8:u8", isa, "onednn")
        for isa in ("amx", "avx512_vnni", "avx512", "avx2_vnni", "avx2", "neon_i8mm", "neon_dot")
    ),
    *(typed("bf16", "bf16", isa, "onednn") for isa in ("amx", "avx512_bf16")),
    *(
        typed(name, name, isa, "f32")
        for name in ("bf16", "f16")
        for isa in ("avx512", "avx2", "neon")
    ),
    typed("bf16", "bf16", "neon_bf16", "f32"),
]

POOL = [
    *at_each_width("Inference, channels-last, f32", "--dir=FWD_I --tag=axb", "pool"),
    *at_each_width("In u8", "--dir=FWD_I --tag=axb --dt=u8", "pool"),
    *at_each_width("In bf16", "--dir=FWD_I --tag=axb --dt=bf16", "pool"),
    *at_each_width("In blocks of a vector, f32", "--dir=FWD_I --tag=aBx{lanes}b", "pool"),
    *at_each_width("Channels-first, f32", "--dir=FWD_I --tag=abx", "pool"),
    *at_each_width("Training, forward", "--dir=FWD_D --tag=axb", "pool"),
    *at_each_width("Training, backward", "--dir=BWD_D --tag=axb", "pool"),
    *at_each_width("Training, both", "--dir=FWD_D,BWD_D --tag=axb", "pool"),
]

LRN = [
    Line(f"Channels-{layout}, {direction}", f"--tag={tag} --dir={flag}", ["lrn"], effort=0.5)
    for layout, tag in [("last", "axb"), ("first", "abx")]
    for direction, flag in [("forward", "FWD_D"), ("backward", "BWD_D")]
]

BOTH_WAYS = "--dir=FWD_I,BWD_D"
LRN_TYPES = [
    *at_each_width("bf16, against our f32", f"{BOTH_WAYS} --tag=axb --dt=bf16", "lrn", "f32"),
    *at_each_width("f16, against our f32", f"{BOTH_WAYS} --tag=axb --dt=f16", "lrn", "f32"),
    Line("bf16, against oneDNN", f"{BOTH_WAYS} --tag=axb --dt=bf16", ["lrn"], needs="avx512"),
    Line("Blocks of 16, against oneDNN", f"{BOTH_WAYS} --tag=aBx16b", ["lrn"], needs="avx512"),
]

# With AVX2, oneDNN has only plain loops for the 16-bit types.
REORDER = [Line("Against oneDNN", "", ["reorder"], needs="avx512")]


def by_conversion(_line: Line, _suite: str, rows: list[Row]) -> Iterator[Cell]:
    """A reorder's name ends in what it does."""
    for row in rows:
        column = f"{descriptor_of(row)}, {width_of(row)}"
        yield f"`{row['name'].partition(':')[2]}`", column, ratio([row], "copy_ms"), "share"


def against_peers(command: Command) -> Table:
    from . import peers  # It needs NumPy, which nothing else here does.

    return peers.measure(command)


SECTIONS: dict[str, Callable[[Command], Table]] = {
    "forward": Lines([Line("Ratio")], by_suite_with_times),
    "peers": against_peers,
    "conditions": Lines(CONDITIONS),
    "training": Lines(TRAINING),
    "zeros": Lines(ZEROS),
    "types": Lines(TYPES),
    "pool": Lines(POOL, by_width),
    "lrn": Lines(LRN, by_problem),
    "lrn-types": Lines(LRN_TYPES, by_width),
    "reorder": Lines(REORDER, by_width),
    "reorder-copy": Lines(at_each_width("Reorder", "", "reorder", peer=""), by_conversion),
    "softmax": Lines([Line("f32", suites=["softmax"])], by_width),
    "limits": limits.measure,
    "scaling": scaling.measure,
    "cores": cores.measure,
    "regret": regret.measure,
    "shapes": random_shapes.measure,
    "denormals": hard_data.denormals,
    "blanks": hard_data.blanks,
}

# The program of bench/ that a section needs beside the command.
PROGRAMS = {
    "limits": "plans",
    "regret": "plans",
    "denormals": "denormals",
    "blanks": "blanks",
    "cores": "cores",
}
