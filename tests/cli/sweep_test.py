"""usage: sweep_test.py COMMAND"""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SWEEP = Path(__file__).parents[2] / "tools/sweep"
COMMAND = sys.argv.pop()


class Sweep(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "conv").mkdir()
        (self.folder / "conv/shapes_a").write_text('mb9ic3oc4iw5kw3n"a" mb2_ic3oc4_iw5kw3')
        (self.folder / "conv/test_a").write_text(
            "--dt=f32,f64 ic1oc1iw7kw1 ic1oc1iw8kw1 ic1oc1iw9999999999kw1 --batch=test_gpu"
        )

    def sweep(self, *flags, command=COMMAND):
        flags = [f"--command={command}", f"--record={self.folder / 'record'}", *flags]
        run = subprocess.run([SWEEP, *flags, self.folder], capture_output=True, text=True)
        return run.returncode, run.stdout

    def test_merges_and_counts(self):
        status, output = self.sweep()
        assert status == 0
        assert "empty: test_gpu\n2 files state 13 problems" in output
        assert "7 passed, 0 failed, 0 were not reached and 1 are too large" in output
        assert "3 skipped: the type f64" in output

    def test_finds_a_crash_and_resumes(self):
        crashing = self.folder / "crashing"
        crashing.write_text(
            '#!/bin/sh\n[ "$1" = check ] && grep -q iw7 "${2#*=}" && kill -KILL $$\n'
            f'exec "{COMMAND}" "$@"'
        )
        crashing.chmod(0o755)
        status, output = self.sweep("--seed=1", command=crashing)
        assert status == 1
        assert "6 passed, 1 failed" in output
        assert "iw7" in output
        assert self.sweep()[0] == 0
        assert len((self.folder / "record").read_text().splitlines()) == 8

    def test_fails_if_nothing_ran_or_a_file_is_malformed(self):
        assert self.sweep("--minutes=0")[0] == 1
        (self.folder / "conv/test_b").write_text("ic1")
        status, output = self.sweep()
        assert status == 1
        assert "test_b:1: ic1: oc is missing" in output


unittest.main()
