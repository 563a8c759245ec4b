"""Measures Tilefold, writes the manual's figures, or compares two builds. tools/bench runs it."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from . import pages, results
from .command import Command
from .lines import Lines
from .results import ROOT
from .sections import PROGRAMS, SECTIONS

COMPARABLE = {name: lines for name, lines in SECTIONS.items() if isinstance(lines, Lines)}


def require(program: Path) -> Path:
    if not (program.is_file() and os.access(program, os.X_OK)):
        sys.exit(f"{program} is not a program")
    return program.absolute()


def measure(options: argparse.Namespace) -> None:
    names = options.sections or list(SECTIONS)
    command = Command(require(options.build / "tilefold"), options.runs, options.suites)
    for name in PROGRAMS.keys() & names:
        require(command.program(PROGRAMS[name]))
    # A part of a table must not replace the whole.
    commit = None if options.suites else results.commit_of(options.commit)
    for name in names:
        start = time.monotonic()
        pages.publish(name, SECTIONS[name](command), commit, command.describe())
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)


def compare(options: argparse.Namespace) -> None:
    paths = options.before, options.after
    before, after = (Command(require(path), options.runs, options.suites) for path in paths)
    print("The time before over the time after, by each problem's best pass. More is better.")
    for name in options.sections or ["forward"]:
        pages.publish(name, COMPARABLE[name].compare(before, after), commit=None)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench")
    jobs = parser.add_subparsers(required=True)
    jobs.add_parser("write").set_defaults(job=lambda _: pages.write(), sections=[], known=[])

    measuring = jobs.add_parser("page", description="Measures sections, and records them.")
    measuring.add_argument("--build", type=Path, default=ROOT / "build" / "page", metavar="DIR")
    measuring.add_argument("--commit", help="what --build was built from; needed to record")
    measuring.set_defaults(job=measure, known=SECTIONS)

    comparing = jobs.add_parser("compare", description="Times two builds' commands in turn.")
    comparing.add_argument("before", type=Path)
    comparing.add_argument("after", type=Path)
    comparing.set_defaults(job=compare, known=COMPARABLE)

    suites = sorted(path.name for path in ROOT.glob("bench/suites/*"))
    for job, default in (measuring, "all"), (comparing, "forward"):
        add, names = job.add_argument, ", ".join(job.get_default("known"))
        add("sections", nargs="*", help=f"of {names} (default: {default})")
        add("--runs", type=int, choices=range(1, 10), default=3, help="default: 3")
        add("--suites", nargs="+", choices=suites, metavar="SUITE", help="only these; not recorded")
        job.set_defaults(suites=[])

    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in options.known]:
        parser.error(f"{unknown[0]} is not one of the sections {', '.join(options.known)}")
    return options


def main() -> None:
    options = parse_arguments()
    try:
        options.job(options)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{' '.join(map(str, error.cmd))} failed with status {error.returncode}")


if __name__ == "__main__":
    main()
