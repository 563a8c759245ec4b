"""examples/classify.py, on a real photograph."""

import importlib.resources
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "classify.py"


def test_a_cat_is_a_cat():
    photo = importlib.resources.files("skimage") / "data" / "chelsea.png"
    lines = subprocess.check_output([sys.executable, EXAMPLE, photo], text=True).splitlines()
    assert all(line.endswith(" cat") for line in lines[:3]), lines
    assert "ms an image" in lines[5]
