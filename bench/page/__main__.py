"""Measures sections of the performance page, and writes it from all that has been measured."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

from . import (
    chart,
    denormals,
    limits,
    losses,
    lrn,
    machine,
    peers,
    random_shapes,
    ratios,
    regret,
    scaling,
)
from .command import ROOT, SUITES, Command, ratio
from .markdown import table

# How to measure each, and how to show it.
SECTIONS: dict[str, tuple[Callable[[Command], Any], Callable[[Any], str]]] = {
    "forward": (partial(ratios.measure, ratios.FORWARD), ratios.render),
    "peers": (peers.measure, peers.render),
    "training": (partial(ratios.measure, ratios.TRAINING), ratios.render),
    "types": (partial(ratios.measure, ratios.TYPES), ratios.render),
    "lrn": (lrn.measure, lrn.render),
    "limits": (limits.measure, limits.render),
    "scaling": (scaling.measure, scaling.render),
    "regret": (regret.measure, regret.render),
    "shapes": (random_shapes.measure, random_shapes.render),
    "denormals": (denormals.measure, denormals.render),
}


def page_of(setup: dict[str, str], results: dict[str, Any]) -> str:
    tables = {
        name: render(results[name]) if results.get(name) else "Not measured."
        for name, (_, render) in SECTIONS.items()
    }
    return Template(Path(__file__).with_name("template.md").read_text()).substitute(
        tables,
        machine=table(["", ""], setup.items(), labels=2),
        lost_suites=losses.of_suites(results),
        lost_layers=losses.of_layers(results),
        lost_shapes=losses.of_shapes(results),
    )


def chart_of(setup: dict[str, str], results: dict[str, Any]) -> str:
    ours = {suite: ratio(rows) for suite, rows in results["forward"][ratios.HEADLINE].items()}
    series = {"Tilefold": ours}
    for suite, rows in results.get("peers", {}).items():
        for peer, value in peers.ratios_of(rows).items():
            if suite in ours:
                series.setdefault(peer, {})[suite] = ours[suite] / value
    return chart.draw(
        f"Speed relative to {setup['Peer']}",
        f"All convolutions of each network, forward in f32, on one core of {setup['CPU']}",
        series,
    )


def write(measurements: Path, docs: Path) -> None:
    files = {name: measurements / f"{name}.json" for name in SECTIONS}
    saved = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    if "forward" not in saved:
        print(f"The page is not written until {measurements} has `forward`.", file=sys.stderr)
        return
    setup = saved["forward"]["setup"]
    if stale := [name for name, section in saved.items() if section["setup"] != setup]:
        sys.exit(
            f"These have another machine, version or --runs than `forward`: {', '.join(stale)}. "
            f"Measure them again, or remove them from {measurements}."
        )
    results = {name: section["results"] for name, section in saved.items()}
    (docs / "performance.md").write_text(page_of(setup, results))
    (docs / "speed.svg").write_text(chart_of(setup, results))


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench page", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"of {', '.join(SECTIONS)} (default: all), or none")
    add("--runs", type=int, choices=range(1, 10), default=3, help="of which the median counts")
    add("--suites", nargs="+", choices=SUITES, default=SUITES, metavar="SUITE", help="only these")
    add("--build", type=Path, default=ROOT / "build" / "page", help="has the programs")
    options = parser.parse_args()
    names = [name for name in options.sections or SECTIONS if name != "none"]
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"{unknown[0]} is not a section: {', '.join(SECTIONS)}")

    command = Command(options.build.resolve(), options.runs, options.suites)
    measurements = command.build / "measurements"
    for name in names:
        start = time.monotonic()
        section = {"setup": machine.describe(command), "results": SECTIONS[name][0](command)}
        measurements.mkdir(exist_ok=True)
        (measurements / f"{name}.json").write_text(json.dumps(section))
        print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    write(measurements, ROOT / "docs")


if __name__ == "__main__":
    main()
