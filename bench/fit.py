"""Fits the cost model's constants to the timings that `tilefold_plans` prints.

The model is not copied here. `tilefold_plans --estimate` evaluates the planner's own code for each
set of constants that the fit tries.
"""

import argparse
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

Reals = NDArray[np.float64]
Mask = NDArray[np.bool_]

# An error that all of a problem's plans share misleads no choice, so it counts for less.
SHARED_ERROR_WEIGHT = 0.3
# To move a constant by a factor of e costs as much as this error in one plan's time. So a constant
# of which the timings say little stays near its value.
PULL = 0.3
# Errors beyond this count for less, since a noisy machine has outliers.
USUAL_ERROR = 0.1
LARGEST_FACTOR = 8

PLAN_LINE = re.compile(r"([* ]) +(\d+\.\d+) ms +\S+ estimated cycles/ns  (.*)")


@dataclass
class Timings:
    """The timed plans. Each has a name, the number of its problem, and a time."""

    plans: list[str]
    problems: NDArray[np.int64]
    ms: Reals

    @staticmethod
    def parse(output: str) -> "Timings":
        plans, starts, times = [], [], []
        problem = ""
        for line in output.splitlines():
            if match := PLAN_LINE.fullmatch(line):
                plans.append(f"{problem}: {match[3]}")
                starts.append(match[1] == "*")
                times.append(float(match[2]))
            else:
                problem = line
        if sum(starts) < 2:
            raise ValueError("a fit needs the timings of two problems at least")
        if min(times) == 0:
            raise ValueError(f"this is too quick to be timed: {plans[times.index(0)]}")
        return Timings(plans, np.cumsum(starts, dtype=np.int64) - 1, np.array(times))


class Model:
    """The planner's estimates of some plans, as a function of the constants."""

    def __init__(self, program: str, arguments: list[str]) -> None:
        command, pipe = [program, "--estimate", *arguments], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        pairs = [word.split("=") for word in self._read().split()]
        self.names = [name for name, _ in pairs]
        self.present = np.array([float(value) for _, value in pairs])
        self.plans = list(iter(self._read, ""))

    def cycles(self, constants: Reals) -> Reals:
        print(*constants.tolist(), file=self.process.stdin, flush=True)
        return np.array(self._read().split(), dtype=np.float64)

    def _read(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            raise ValueError("tilefold_plans has stopped")
        return line.removesuffix("\n")


def errors(cycles: Reals, timings: Timings, used: Mask) -> Reals:
    """Gives the logarithm of each estimate over its time, at the clock rate that fits best."""
    ratios: Reals = np.log(cycles / timings.ms)[used]
    return ratios - float(ratios.mean())


def fit(model: Model, timings: Timings, used: Mask) -> Reals:
    """Gives the constants that best explain the times of the used plans."""
    _, problems = np.unique(timings.problems[used], return_inverse=True)

    def residuals(logs: Reals) -> Reals:
        each = errors(model.cycles(model.present * np.exp(logs)), timings, used)
        shared = (np.bincount(problems, each) / np.bincount(problems))[problems]
        return np.concatenate([each - (1 - SHARED_ERROR_WEIGHT) * shared, PULL * logs])

    limit = np.log(LARGEST_FACTOR)
    start = np.zeros_like(model.present)
    result = least_squares(
        residuals, start, bounds=(-limit, limit), loss="soft_l1", f_scale=USUAL_ERROR, ftol=1e-4
    )
    constants: Reals = model.present * np.exp(result.x)
    return constants


def regret(cycles: Reals, timings: Timings) -> float:
    """Gives the mean share by which the plan with the lowest estimate is slower than the best."""
    each = [timings.problems == problem for problem in np.unique(timings.problems)]
    ratios = [timings.ms[own][cycles[own].argmin()] / timings.ms[own].min() for own in each]
    return float(np.mean(ratios)) - 1


def report(model: Model, timings: Timings) -> str:
    if model.plans != timings.plans:
        raise ValueError("the timings are of other plans: use the same build, CPU and arguments")
    everything = np.ones(len(timings.plans), dtype=np.bool_)
    fitted = np.array([float(f"{value:.3g}") for value in fit(model, timings, everything)])
    # The halves are random, since every other problem may be of another pass.
    first = (
        np.random.default_rng(0).permutation(timings.problems[-1] + 1)[timings.problems] % 2 == 0
    )
    from_first, from_second = (model.cycles(fit(model, timings, half)) for half in (first, ~first))
    rows = {
        "present constants": model.cycles(model.present),
        "fitted": model.cycles(fitted),
        "fitted to the other half": np.where(first, from_second, from_first),
    }
    lines = [f"{len(timings.plans)} plans of {timings.problems[-1] + 1} problems", ""]
    lines.append(f"{'':24} {'error':>7} {'regret':>7}")
    for name, cycles in rows.items():
        error = np.expm1(np.abs(errors(cycles, timings, everything)).mean())
        lines.append(f"{name:24} {error:7.1%} {regret(cycles, timings):7.1%}")
    lines += ["", "// For fit_to_this_cpu in src/base/*/cpu.cpp. The other constants did not move."]
    for name, old, new in zip(model.names, model.present, fitted, strict=True):
        if abs(new / old - 1) > 0.01:
            lines.append(f"tuning.costs.{name} = {new:g};  // It was {old:.3g}.")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("program", help="tilefold_plans, which gets all the other arguments")
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the timings")
    parser.add_argument("--timings", type=Path, metavar="FILE", help="fit to kept timings")
    options, arguments = parser.parse_known_args()
    try:
        if options.timings:
            output = options.timings.read_text()
        else:
            output = subprocess.check_output([options.program, *arguments], text=True)
        if options.save:
            options.save.write_text(output)
        timings = Timings.parse(output)
        model = Model(options.program, arguments)
        with model.process:
            print(report(model, timings))
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"fit: {error}")


if __name__ == "__main__":
    main()
