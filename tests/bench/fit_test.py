"""usage: fit_test.py TILEFOLD_PLANS"""

import os
import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock

import numpy as np

BENCH = Path(__file__).parents[2] / "bench"
sys.path.insert(0, str(BENCH))
import fit  # noqa: E402

PROGRAM = sys.argv.pop()
PROBLEMS = [
    "--dir=FWD_I,BWD_W",
    "--stag=axb,abx",
    "ic32oc48ih40kh3ph1",
    "ic24oc96ih56kh1",
    "g48ic48oc48ih30kh3ph1",
    "ic64oc2ih20kh3ph1",
]


class Fit(unittest.TestCase):
    def model(self, *arguments):
        model = fit.Model(PROGRAM, list(arguments))
        self.addCleanup(model.process.communicate)
        return model

    @mock.patch.object(fit, "PULL", 0.005)  # These timings have no noise to guard against.
    def test_recovers_the_constants_that_made_the_timings(self):
        model = self.model(*PROBLEMS)
        factors = {"call": 2, "task": 0.5, "transposing": 1.5, "transform_point": 1.6}
        truth = model.present * [factors.get(name, 1) for name in model.names]
        problems = np.unique([plan.split(": ")[0] for plan in model.plans], return_inverse=True)[1]
        timings = fit.Timings(model.plans, problems, model.cycles(truth) / 2.7e6)

        fitted = fit.fit(model, timings, np.ones(len(problems), dtype=bool))

        for name, found, wanted in zip(model.names, fitted, truth, strict=True):
            assert abs(found / wanted - 1) < 0.05, name
        assert fit.regret(model.cycles(fitted), timings) < 0.005

    def test_regret_is_that_of_the_lowest_estimates(self):
        timings = fit.Timings([""] * 4, np.array([0, 0, 1, 1]), np.array([1.0, 1.5, 8, 9]))
        assert fit.regret(np.array([2.0, 1, 3, 4]), timings) == 0.25

    def test_reads_real_timings_and_refuses_those_of_other_plans(self):
        arguments = ["--fix-times-per-prb=1", "ic16oc16ih12kh1", "ic16oc24ih14kh1"]
        timings = fit.Timings.parse(subprocess.check_output([PROGRAM, *arguments], text=True))
        assert "plans of 2 problems" in fit.report(self.model(*arguments), timings)
        with self.assertRaisesRegex(ValueError, "other plans"):  # noqa: PT027
            fit.report(self.model("ic16oc16ih12kh1"), timings)

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "it times a hand-over between two cores")
    def test_reads_the_simulated_timings_of_more_workers_than_there_are_cores(self):
        arguments = ["--simulate", "--threads=8", "--fix-times-per-prb=1", *PROBLEMS[2:4]]
        timings = fit.Timings.parse(subprocess.check_output([PROGRAM, *arguments], text=True))
        assert timings.plans[0].endswith("8 workers")
        assert timings.plans == self.model(*arguments).plans


if __name__ == "__main__":
    unittest.main()
