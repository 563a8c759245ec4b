"""examples/classify.py, on a real photograph."""

import importlib.resources
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "classify.py"


def test_a_cat_is_a_cat():
    for module in ("PIL", "safetensors", "skimage"):
        pytest.importorskip(module)
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("microsoft/resnet-50", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the model is out of reach: {error}")

    photo = importlib.resources.files("skimage") / "data" / "chelsea.png"
    lines = subprocess.check_output([sys.executable, EXAMPLE, photo], text=True).splitlines()
    assert all(line.endswith(" cat") for line in lines[:3]), lines
    assert "ms an image" in lines[5]
