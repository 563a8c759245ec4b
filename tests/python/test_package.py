"""What `pip install` leaves."""

import importlib.metadata
import importlib.resources
import subprocess
import sys
import sysconfig
from pathlib import Path

import tilefold


def test_version():
    assert tilefold.__version__ == importlib.metadata.version("tilefold")


def test_types_are_shipped():
    package = importlib.resources.files("tilefold")
    assert (package / "py.typed").is_file()
    assert (package / "_native.pyi").is_file()


def test_the_command_is_installed():
    command = Path(sysconfig.get_path("scripts")) / "tilefold"
    words = subprocess.check_output([command, "info"], text=True).replace(",", " ").split()
    assert tilefold.__version__ in words
    assert tilefold.isa() in words


def test_import_leaves_torch_alone(tmp_path):
    (tmp_path / "torch.py").touch()  # Importable even where PyTorch is not installed.
    program = "import sys, tilefold; print('torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output == "False\n"
