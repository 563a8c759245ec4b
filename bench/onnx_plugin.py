"""Times ONNX models with and without Tilefold's plugin. tools/bench-onnx runs it."""

import argparse
import functools
import itertools
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

from onnx_models import Inputs, Model, catalogue
from page import pages, results
from page.results import Table

import tilefold.onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before anything loads ONNX Runtime.

OURS, THEIRS, OPENVINO = "Tilefold", "CPU provider", "OpenVINO"

# The sections of docs/onnx.md, by the arguments that measure them. Other runs are only printed.
SECTIONS = {"speed": "onnx-speed", "speed --threads 2": "onnx-threads", "costs": "onnx-costs"}


def runner(contender: str, path: str, threads: int) -> Callable[[Inputs], Any]:
    if contender == OPENVINO:
        import openvino

        # It would choose bf16 where the CPU has that.
        config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
        request = openvino.Core().compile_model(path, "CPU", config).create_infer_request()
        return functools.partial(request.infer, share_inputs=True)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Another's turn is next.
    make = tilefold.onnx.InferenceSession if contender == OURS else onnxruntime.InferenceSession
    return functools.partial(make(path, options).run, None)


def speed_of(model: Model, arguments: argparse.Namespace) -> dict[str, float]:
    """The contenders take turns on the same inputs. The first turn is not counted."""
    contenders = [OURS, THEIRS] if arguments.no_openvino else [OURS, THEIRS, OPENVINO]
    runners = {name: runner(name, model.path, arguments.threads) for name in contenders}
    times: dict[str, list[float]] = {name: [] for name in runners}
    for turn, inputs in enumerate(itertools.cycle(model.calls)):
        for name, run in runners.items():
            start = time.perf_counter()
            run(inputs)
            times[name].append(time.perf_counter() - start)
        is_spent = sum(times[THEIRS]) > arguments.seconds or turn == len(model.calls) - 1 > 0
        if turn >= 3 and is_spent:
            break
    ours = times.pop(OURS)[1:]
    return {"Tilefold's ms": statistics.median(ours) * 1e3} | {
        name: statistics.median(a / b for a, b in zip(theirs[1:], ours, strict=True))
        for name, theirs in times.items()
    }


def resident_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def cost_to(contender: str, model: Model) -> tuple[float, float, float]:
    """The seconds to make a session and for its first call, and the MB that two calls add."""
    import onnxruntime  # noqa: F401

    before, start = resident_megabytes("VmRSS"), time.perf_counter()
    run = runner(contender, model.path, 1)
    made = time.perf_counter()
    run(model.calls[0])
    called = time.perf_counter()
    run(model.calls[-1])
    return made - start, called - made, resident_megabytes("VmHWM") - before


def costs_of(model: Model, _: argparse.Namespace) -> dict[str, float]:
    costs = []
    for contender in OURS, THEIRS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            costs.append(process.submit(cost_to, contender, model).result())
    return {
        f"{quantity} {side}": figure
        for quantity, *figures in zip(
            ("Session, s", "First call, s", "Peak MB"), *costs, strict=True
        )
        for side, figure in zip(("with", "without"), figures, strict=True)
    }


def main() -> None:
    jobs = {"speed": speed_of, "costs": costs_of}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(catalogue(True))}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=2, help="for the CPU provider on a model")
    parser.add_argument("--torchscript", action="store_true", help="use PyTorch's older exporter")
    parser.add_argument("--no-openvino", action="store_true")
    parser.add_argument("--commit", help="what Tilefold was built from; needed to record")
    arguments = parser.parse_intermixed_args()
    models = catalogue(with_dynamo=not arguments.torchscript)
    if unknown := [name for name in arguments.models if name not in models]:
        parser.error(f"{unknown[0]} is not one of {', '.join(models)}")
    section, commit = arguments.job, None
    for line, name in SECTIONS.items():
        if vars(parser.parse_args(line.split())) | {"commit": arguments.commit} == vars(arguments):
            section, commit = name, results.commit_of(arguments.commit)

    figures = {}
    for name in arguments.models or models:
        figures[name] = jobs[arguments.job](models[name](), arguments)
        print(name, *(f"{figure:.3g}" for figure in figures[name].values()), file=sys.stderr)
    peers = [f"ONNX Runtime {version('onnxruntime')}"]
    if arguments.job == "costs":
        table = Table(figures, "one run in a new process", peers, "amount")
    else:
        peers += [] if arguments.no_openvino else [f"OpenVINO {version('openvino')}"]
        table = Table(figures, "medians", peers, units={"Tilefold's ms": "amount"})
    pages.publish(section, table, commit)


if __name__ == "__main__":
    main()
