"""Says what an ONNX model would gain from Tilefold on this machine."""

import argparse
import statistics
import sys
import time
from collections import Counter
from typing import Any

import numpy as np

from ._inputs import Arrays, make_inputs
from ._plugin import import_runtime
from ._report import Verdict, reported_session


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tilefold.onnx", description=__doc__)
    add = parser.add_argument
    add("model", help="an .onnx file")
    add("--shape", action="append", default=[], metavar="NAME=1x3x224x224", help="of an input")
    add(
        "--input",
        action="append",
        default=[],
        metavar="NAME=SAMPLE",
        help="a .npy file, or numbers such as [[1, 2]]; otherwise floats are random and integers 1",
    )
    add("--threads", type=int, default=0, help="default: ONNX Runtime's choice")
    add("--seconds", type=float, default=3, help="how long to time for (default: 3)")
    arguments = parser.parse_args()
    if not 0 <= arguments.threads <= 4096:
        parser.error("--threads must be from 0 to 4096")
    if not 0 <= arguments.seconds <= 3600:
        parser.error("--seconds must be from 0 to 3600")
    return arguments


def session_options(runtime: Any, threads: int) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # An error is raised as well.
    # Or one session's idle threads would slow the other.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def median_times(sessions: list[Any], inputs: Arrays, seconds: float) -> list[float]:
    """They take turns, so that a busy machine slows both alike."""
    times: list[list[float]] = [[] for _ in sessions]
    end = time.perf_counter() + seconds
    while len(times[0]) < 3 or time.perf_counter() < end:
        for session, its_times in zip(sessions, times, strict=True):
            start = time.perf_counter()
            session.run(None, inputs)
            its_times.append(time.perf_counter() - start)
    return [statistics.median(each) for each in times]


def difference(theirs: Any, ours: Any) -> str:
    if not isinstance(theirs, np.ndarray) or theirs.dtype.kind not in "biuf":
        return "not compared, since it is not a tensor of numbers"
    if theirs.shape != ours.shape:
        return f"its shape is {theirs.shape} without Tilefold, and {ours.shape} with it"
    differs = (theirs != ours) & ~(np.isnan(theirs) & np.isnan(ours))
    largest = np.abs(theirs[differs].astype(float) - ours[differs]).max(initial=0)
    scale = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=0)
    return f"{largest:.2g}, in values up to {scale:.3g}"


def describe(verdicts: list[Verdict]) -> list[str]:
    left: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        if verdict.reason:
            left.setdefault(verdict.reason, []).append(verdict)
    islands = len({verdict.island for verdict in verdicts if not verdict.reason})
    taken = len(verdicts) - sum(map(len, left.values()))
    plural = "" if islands == 1 else "s"
    lines = [f"Tilefold takes {taken} of {len(verdicts)} nodes, in {islands} island{plural}."]
    for reason, group in sorted(left.items(), key=lambda item: -len(item[1])):
        counts = Counter(verdict.operator for verdict in group).most_common()
        lines.append(f"Left, since {reason} (first at {group[0].node!r}):")
        lines.append("  " + ", ".join(f"{count} {operator}" for operator, count in counts))
    return lines


def compare(arguments: argparse.Namespace) -> list[str]:
    runtime = import_runtime()
    runtime.set_seed(0)  # A model that draws random numbers then draws the same ones in both.
    theirs = runtime.InferenceSession(
        arguments.model, session_options(runtime, arguments.threads), ["CPUExecutionProvider"]
    )
    inputs = make_inputs(theirs, arguments.shape, arguments.input)
    expected = theirs.run(None, inputs)
    ours, verdicts = reported_session(arguments.model, session_options(runtime, arguments.threads))
    results = ours.run(None, inputs)
    before, after = median_times([theirs, ours], inputs, arguments.seconds)
    outputs = zip(theirs.get_outputs(), expected, results, strict=True)
    return [
        f"Without Tilefold: {before * 1e3:10.3f} ms",
        f"With Tilefold:    {after * 1e3:10.3f} ms, {before / after:.2f} times as fast",
        *(f"Largest difference in {o.name!r}: {difference(a, b)}" for o, a, b in outputs),
        *describe(verdicts),
    ]


def printable(text: str) -> str:
    """A model's names must not reach the terminal as control codes."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def main() -> None:
    arguments = parse_arguments()
    try:
        lines = compare(arguments)
    except Exception as error:  # ONNX Runtime's errors have no narrower base.
        sys.exit(f"tilefold.onnx: {printable(' '.join(str(error).split()))}")
    print(*map(printable, lines), sep="\n")


if __name__ == "__main__":
    main()
