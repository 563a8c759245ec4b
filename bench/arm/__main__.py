"""Judges the NEON back end without an Arm CPU. Neither of its results is a time.

`loops` finds the busiest loop of a real plan, and gives it to LLVM's models of Neoverse cores.
`counts` counts the instructions that a suite's layers run under QEMU, beside ncnn's.
"""

import argparse
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from page.markdown import grid

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"


class Core(NamedTuple):
    emulated: str  # QEMU's CPU with the same instructions.
    products: int  # The FMAs or dot products that it starts in a cycle.
    loads: int  # The vectors that it loads or stores in a cycle.


CORES = {"neoverse-n1": Core("neoverse-n1", 2, 2), "neoverse-v2": Core("max", 4, 3)}

LOOPS = {
    "GEMM, f32": ("f32", "ic256oc256ih12kh1"),
    "GEMM, int8": ("int8", "ic512oc256ih12kh1"),
    "Depthwise 3x3, f32": ("f32", "g384ic384oc384ih28kh3ph1"),
}

Report = dict[str, Any]


def emulate(cpu: str, side: str, kind: str, descriptors: list[str]) -> list[tuple[str, Report]]:
    """Gives the plugin's report on each run."""
    paths = [BUILD / "aarch64-wheel" / "site", BUILD / "aarch64-peers", ROOT / "bench"]
    environment = os.environ | {"PYTHONPATH": ":".join(map(str, paths)), "OMP_NUM_THREADS": "1"}
    with tempfile.NamedTemporaryFile("r") as reports:
        plugin = f"{BUILD}/aarch64-plugin.so,report={reports.name}"
        qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu, "-plugin", plugin]
        guest = [f"{BUILD}/linux-aarch64/bin/python", f"{ROOT}/bench/arm/guest.py", side, kind]
        runs = subprocess.check_output([*qemu, *guest, *descriptors], env=environment, text=True)
        return list(zip(runs.split(), map(json.loads, reports.readlines()[1::2]), strict=True))


def busiest_loop(report: Report) -> list[int]:
    """Of the loops that hold no other, the one that runs the most instructions."""
    words: dict[int, int] = {}
    runs: Counter[int] = Counter()
    for start, count, *code in report["blocks"]:
        for index, word in enumerate(code):
            words[start + 4 * index] = word
            runs[start + 4 * index] += count
    jumps_back = {  # `b.ne` with a negative offset ends every loop of a kernel.
        address: address + 4 * ((word >> 5 & 0x7FFFF) - (1 << 19))
        for address, word in words.items()
        if word & 0xFF80001F == 0x54800001
    }
    loops = [
        range(start, end + 4, 4)
        for end, start in jumps_back.items()
        if not any(start <= other < end for other in jumps_back)
    ]
    return [words[address] for address in max(loops, key=lambda loop: sum(runs[at] for at in loop))]


def modelled_share(loop: list[int], core: str) -> float:
    """The cycles that the loop's arithmetic or its transfers need at least, over all its cycles."""
    options = ["-mattr=+v8.6a", f"-mcpu={core}"]
    data = " ".join(hex(byte) for word in loop for byte in word.to_bytes(4, "little"))
    disassemble = ["llvm-mc-19", "--disassemble", "-triple=aarch64", *options]
    text = subprocess.check_output(disassemble, input=data, text=True)
    model = ["llvm-mca-19", "-mtriple=aarch64", *options, "-iterations=1000"]
    summary = subprocess.check_output(model, input=text, text=True)
    cycles = int(re.findall(r"Total Cycles: +(\d+)", summary)[0]) / 1000
    products = len(re.findall(r"\t(?:fmla|fmul|fadd|\w+dot|\w+mmla)\t", text))
    transfers = sum(1 + (form == "p") for form in re.findall(r"\t(?:ld|st)(u?r|p)\t[sdq]", text))
    return max(products / CORES[core].products, transfers / CORES[core].loads) / cycles


def loops() -> str:
    lines = []
    for name, (kind, descriptor) in LOOPS.items():
        line = [name]
        for core, facts in CORES.items():
            [(_, report)] = emulate(facts.emulated, "tilefold", kind, [descriptor])
            line.append(f"{modelled_share(busiest_loop(report), core):.0%}")
        lines.append(line)
    return grid(["Loop", *CORES], lines, labels=1)


def fewest_instructions(side: str, layers: Counter[str]) -> int:
    descriptors = list(layers)
    shares = [descriptors[i :: os.cpu_count()] for i in range(os.cpu_count() or 1)]
    fewest: dict[str, int] = {}
    with ThreadPoolExecutor() as pool:
        for runs in pool.map(functools.partial(emulate, "neoverse-n1", side, "f32"), shares):
            for descriptor, report in runs:
                count: int = report["count"]
                fewest[descriptor] = min(count, fewest.get(descriptor, count))
    for descriptor, count in fewest.items():
        print(f"{side:8} {count:12} {descriptor}", file=sys.stderr)
    return sum(fewest[descriptor] * repeats for descriptor, repeats in layers.items())


def direct_fmas(descriptor: str) -> int:
    """What a direct 3-D convolution needs at least, if it leaves out all products with padding."""
    keys = {"sd": 1} | {key: int(value) for key, value in re.findall(r"([a-z]+)(\d+)", descriptor)}
    sources = (
        output * keys["sd"] + tap - keys["pd"]
        for output in range(keys["od"])
        for tap in range(keys["kd"])
    )
    return keys["ic"] * keys["oc"] * sum(0 <= source < keys["id"] for source in sources) ** 3 // 4


def count_suite(suite: str) -> list[str]:
    layers: Counter[str] = Counter()
    text = (ROOT / "bench" / "suites" / suite).read_text()
    for descriptor, repeats in re.findall(r'^(\w+)_n"[^"*]*\*?(\d*)"', text, re.MULTILINE):
        layers[descriptor] += int(repeats or 1)
    ours = fewest_instructions("tilefold", layers)
    if any("id" in descriptor for descriptor in layers):
        peer, theirs = "The FMAs of any direct one", sum(map(direct_fmas, layers.elements()))
    else:
        peer, theirs = "ncnn", fewest_instructions("ncnn", layers)
    return [suite, peer, f"{ours / 1e6:.0f}", f"{theirs / 1e6:.0f}", f"{ours / theirs:.2f}"]


def counts(suites: list[str]) -> str:
    lines = map(count_suite, suites)
    return grid(["Suite", "Peer", "Our millions", "Theirs", "Ours over theirs"], lines, labels=2)


def main() -> None:
    parser = argparse.ArgumentParser("tools/bench-arm", description=__doc__)
    parser.add_argument("job", choices=["loops", "counts"])
    parser.add_argument(
        "suites", nargs="*", default=["vgg16", "resnet50", "mobilenet_v2", "unet3d"]
    )
    arguments = parser.parse_args()
    print(loops() if arguments.job == "loops" else counts(arguments.suites))


if __name__ == "__main__":
    main()
