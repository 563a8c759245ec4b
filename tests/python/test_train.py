"""examples/train.py"""

import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "train.py"


def test_the_loss_falls_far_below_the_noise(capsys):
    example = runpy.run_path(str(EXAMPLE), run_name="__main__")
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert losses[-1] < example["NOISE"] ** 2 / 5 < losses[0]
