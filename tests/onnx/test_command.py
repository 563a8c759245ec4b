"""`python -m tilefold.onnx`, and the example in C++."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tilefold.onnx
from graphs import Graph, feeds, plain_session
from tilefold.onnx.__main__ import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    g = Graph()
    x = g.input(["n", 32, "h", "w"])
    y = g.Atan(g.conv(g.conv(g.Add(x, g.RandomNormalLike(x)), 32, 64), 64, 64), name="odd\x1b[2J")
    (tmp_path / "model.onnx").write_bytes(g.model(y, g.Neg(g.input([2], np.int64))))
    np.save(tmp_path / "sample.npy", np.ones((1, 32, 9, 9)))
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["", "--seconds=0", "--threads=1", *arguments])
        main()
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "flags", [["--shape=x0=1x32x8x8"], ["--input=x0=sample.npy", "--input=x1=[3, 4]"]]
)
def test_it_prints_times_differences_and_reasons(command, flags):
    output = command("model.onnx", *flags)
    assert re.search(
        r"Without Tilefold: +[\d.]+ ms\nWith Tilefold: +[\d.]+ ms, [\d.]+ times", output
    )
    assert 0 < float(re.search(r"Largest difference in 'v4_0': (\S+),", output)[1]) < 1e-4
    assert "Tilefold takes 3 of 6 nodes, in 1 island.\n" in output
    assert re.search(r"does not have this operator .*\n  1 \w+, 1 \w+\n", output)
    assert "\x1b" not in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.onnx"], "absent.onnx"),
        (["model.onnx"], "'x0' has the shape .* so it needs --shape or --input"),
        (["model.onnx", "--shape=y=1x2"], r"must start with NAME=, for one of \['x0', 'x1'\]"),
        (["model.onnx", "--shape=x0=1x-2"], "is not a shape such as"),
        (["model.onnx", "--shape=x0=1x3x8x8"], "Got: 3 Expected: 32"),
        (["model.onnx", "--input=x0=one"], "is neither a .npy file"),
        (["model.onnx", "--shape=x0=1x32x8x8", "--input=x1=[0.5, 1]"], "is int64, but .* holds"),
    ],
)
def test_bad_input_is_named(command, arguments, cause):
    with pytest.raises(SystemExit, match=cause):
        command(*arguments)


@pytest.mark.skipif(sys.platform != "linux", reason="it links with a library for Linux")
def test_the_example_in_cpp(tmp_path):
    """It links with the library in ONNX Runtime's wheel, and takes the headers of tools/test."""
    root = Path(__file__).parents[2]
    prefix = root / "build/onnxruntime"
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(library)
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DONNXRUNTIME_LIBRARY={library}"]
    warnings = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
    subprocess.check_call(["cmake", root / "examples/onnx", "-B", tmp_path, warnings, *settings])
    subprocess.check_call(["cmake", "--build", tmp_path])

    g = Graph()
    model = g.model(g.Relu(g.conv(g.input(["n", 32, 32, 32]), 32, 64)))
    (tmp_path / "model.onnx").write_bytes(model)
    arguments = [tmp_path / "run_model", tilefold.onnx.get_library_path(), tmp_path / "model.onnx"]
    environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    words = subprocess.check_output(arguments, env=environment).split()
    (expected,) = plain_session(model).run(None, feeds(np.ones((1, 32, 32, 32), np.float32)))
    assert (int(words[0]), float(words[-1])) == pytest.approx((expected.size, expected.sum()), 1e-4)
