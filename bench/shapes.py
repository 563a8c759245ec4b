"""Times seeded random convolutions beside oneDNN, and lists those on which Tilefold does worst.

usage: python3 bench/shapes.py build/release/tilefold [--count 500] [--json]
"""

import argparse
import json
import math
import random
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

HARD_CASES = Path(__file__).parent.parent / "tests" / "hard-cases"
SHORTEST_MS = 0.05  # Below this, a call's overhead is all that shows.
MOST_PRODUCTS = 3e8
MOST_ELEMENTS = 4e6


@dataclass(frozen=True)
class Timing:
    problem: str
    plan: str
    ms: float
    peer_ms: float

    @property
    def ratio(self) -> float:
        return self.peer_ms / self.ms


def draw_channels(rng: random.Random) -> tuple[int, int, int]:
    """The groups, and the inputs and outputs of each."""

    def usual() -> int:
        return rng.randint(5, 300) if rng.random() < 0.25 else 8 * round(2 ** rng.uniform(1, 6.5))

    narrow = rng.choice([2, 4, 8, 16, 32])
    kinds = {
        (1, usual(), usual()): 10,
        (1, rng.randint(1, 3), usual()): 2,
        (1, usual(), rng.randint(1, 3)): 2,
        (usual(), 1, 1): 3,
        (rng.choice([8, 16, 32]), narrow, narrow): 2,
        (rng.randint(2, 4), usual() // 2, usual() // 2): 1,
    }
    return rng.choices(list(kinds), list(kinds.values()))[0]


def draw_problem(rng: random.Random) -> str:
    while True:
        axes = rng.choice(["w", "hw", "hw", "hw", "dhw"])
        groups, inputs, outputs = draw_channels(rng)
        kernels = {1: [1, 3, 3, 5, 7, 11], 2: [1, 1, 3, 3, 3, 2, 4, 5, 7], 3: [1, 3, 3]}[len(axes)]
        if groups > 1 and inputs == 1 and len(axes) < 3:
            kernels = [3, 3, 5, 7, 13, 31]
        kernel = rng.choice(kernels)
        stride = rng.choice([1, 1, 1, 2])
        dilation = rng.choice([1, 1, 1, 1, 2, 4]) if stride == 1 and kernel > 1 else 1
        size = round({1: 50, 2: 7, 3: 4}[len(axes)] * 2 ** rng.uniform(0, 7 / len(axes) + 1.5))
        batch = rng.choice([1, 1, 1, 2, 4, 16])
        padding = dilation * (kernel - 1) // 2
        pixels = batch * size ** len(axes)
        products = pixels * groups * inputs * outputs * math.pow(kernel / stride, len(axes))
        if products <= MOST_PRODUCTS and pixels * groups * (inputs + outputs) <= MOST_ELEMENTS:
            break
    transposed = rng.random() < 0.1
    size = max(size // stride, 2) if transposed else size
    shape = "".join(
        f"i{a}{size}k{a}{kernel}s{a}{stride}d{a}{dilation - 1}p{a}{padding}" for a in axes
    )
    return (
        f"--{'deconv' if transposed else 'conv'} "
        f"--dir={rng.choice(['FWD_B', 'FWD_B', 'BWD_D', 'BWD_W'])} "
        f"g{groups}mb{batch}ic{groups * inputs}oc{groups * outputs}{shape}"
    )


def hard_cases() -> list[str]:
    """The f32 convolutions of tests/hard-cases, in each direction."""
    problems = []
    for paragraph in HARD_CASES.read_text().split("\n\n"):
        flags, *lines = (
            paragraph.partition("\n--alg=wino")[0].partition("\n--reset")[0].splitlines()
        )
        driver = flags.split()[0]
        if driver in ("--conv", "--deconv"):
            problems += [
                f"{driver} --dir={direction} " + line.partition('n"')[0]
                for line in lines
                for direction in ("FWD_B", "BWD_D", "BWD_W")
            ]
    return problems


def time_problems(tilefold: str, problems: list[str], ms: int) -> list[Timing]:
    """Takes each side's best run, since the turns are too short for a steady median."""
    timings: list[Timing] = []
    command = [tilefold, "bench", "--json", f"--max-ms-per-prb={ms}"]
    while problems:
        arguments = " ".join(problems).split()
        run = subprocess.run([*command, "--vs=onednn", *arguments], capture_output=True, text=True)
        rows = [row for row in map(json.loads, run.stdout.splitlines()) if "problem" in row]
        timings += [
            Timing(problem, row["plan"], row["min_ms"], row["peer_min_ms"])
            for problem, row in zip(problems, rows, strict=False)
        ]
        # oneDNN crashes on a few problems. The check shows that the fault is not Tilefold's.
        if len(rows) < len(problems):
            failed = problems[len(rows)]
            subprocess.run([tilefold, "check", *failed.split()], check=True, capture_output=True)
            print(f"left out: {failed}: {run.stderr.strip()}", file=sys.stderr)
        problems = problems[len(rows) + 1 :]
    return timings


def measure(tilefold: str, problems: list[str]) -> list[Timing]:
    """A loss is timed again for longer, and that time stands, whether it is better or worse."""
    timings = time_problems(tilefold, problems, 5)
    lost = [t.problem for t in timings if t.ratio < 0.95 and t.ms > SHORTEST_MS]
    again = {t.problem: t for t in time_problems(tilefold, lost, 30)}
    return [again.get(t.problem, t) for t in timings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tilefold", help="the command, built with oneDNN")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--worst", type=int, default=15, help="how many to list")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    rng = random.Random(options.seed)
    problems = [draw_problem(rng) for _ in range(options.count)] + hard_cases()
    timings = [t for t in measure(options.tilefold, problems) if t.ms > SHORTEST_MS]
    timings.sort(key=lambda timing: timing.ratio)
    summary = {
        "problems": len(problems),
        "over_50_us": len(timings),
        "under_0.8": sum(t.ratio < 0.8 for t in timings),
        "share_reaching_0.95": sum(t.ratio >= 0.95 for t in timings) / len(timings),
        "median_ratio": timings[len(timings) // 2].ratio,
    }
    worst = timings[: options.worst]
    if options.json:
        print(json.dumps({**summary, "worst": [{**asdict(t), "ratio": t.ratio} for t in worst]}))
        return
    for timing in worst:
        print(f"{timing.ratio:4.2f} {timing.ms:8.3f} ms  {timing.problem}  {timing.plan}")
    print(", ".join(f"{name} {value:.3g}" for name, value in summary.items()))


if __name__ == "__main__":
    main()
