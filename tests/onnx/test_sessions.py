"""Making, sharing and ending sessions, and what goes wrong in them."""

import ctypes
import gc
import json
import os
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import tilefold.onnx
from graphs import Graph, assert_close, feeds, options, plain_session

NAME = "TilefoldExecutionProvider"
CPU = "CPUExecutionProvider"

g = Graph()
MODEL = g.model(g.conv(g.Relu(g.conv(g.input(["n", "c", "h", "w"]), 32, 64, name="stem")), 64, 64))

reads_proc = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def image(size=12):
    return feeds(g.normal(1, 32, size, size))


def run_python(program, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(program), *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    return tmp_path / "model.onnx"


def test_it_is_their_session_and_our_provider_runs_it(path, tmp_path):
    profiled = options()
    profiled.enable_profiling, profiled.profile_file_prefix = True, str(tmp_path / "profile")
    session = tilefold.onnx.InferenceSession(path, profiled)
    inputs = image()
    assert type(session) is onnxruntime.InferenceSession
    assert_close(session.run(None, inputs), plain_session(MODEL).run(None, inputs))
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [event["args"]["provider"] for event in events if event["cat"] == "Node"] == [NAME]


@pytest.mark.parametrize(
    "arguments",
    [{}, {"providers": [CPU]}, {"providers": [CPU, NAME], "provider_options": [{}, {}]}],
)
def test_our_provider_comes_first(arguments):
    assert tilefold.onnx.InferenceSession(MODEL, **arguments).get_providers() == [NAME, CPU]


def test_nodes_that_are_left_bring_no_warning(capfd):
    graph = Graph()
    model = graph.model(graph.Atan(graph.conv(graph.input([1, 32, 28, 28]), 32, 64)))
    tilefold.onnx.InferenceSession(model, providers=onnxruntime.get_available_providers())
    tilefold.onnx.InferenceSession(model)
    assert capfd.readouterr() == ("", "")


def test_options_serve_many_sessions():
    shared = options()
    for threads in 1, 1, 2:
        shared.intra_op_num_threads = threads
        assert tilefold.onnx.InferenceSession(MODEL, shared).get_providers() == [NAME, CPU]


@pytest.mark.parametrize(("key", "text"), [("claim", "most"), ("threads", "2x"), ("report", "/")])
def test_a_bad_option_is_named(key, text):
    with pytest.raises(Exception, match=f'option {key} is "{text}", but it must be'):
        tilefold.onnx.InferenceSession(MODEL, providers=[(NAME, {key: text})], enable_fallback=0)


def test_a_bad_shape_names_the_node_and_spoils_nothing():
    session = tilefold.onnx.InferenceSession(MODEL, options())
    with pytest.raises(InvalidArgument, match=r"Conv 'stem'.*32 channels.*5"):
        session.run(None, feeds(g.normal(1, 5, 8, 8)))
    inputs = image()
    assert_close(session.run(None, inputs), plain_session(MODEL).run(None, inputs))


def test_a_bad_rank_names_the_tensor():
    graph = Graph()
    model = graph.model(graph.conv(graph.input(None), 32, 32))
    session = tilefold.onnx.InferenceSession(model, options(), [(NAME, {"claim": "all"})])
    with pytest.raises(InvalidArgument, match="'x0' does not have the rank"):
        session.run(None, feeds(g.normal(1, 32, 1, 1, 8, 8)))


def test_many_threads_make_share_and_destroy_sessions():
    shared = tilefold.onnx.InferenceSession(MODEL, options(threads=3))
    calls = [image(size) for size in range(5, 17)]
    expected = [shared.run(None, inputs) for inputs in calls]

    def work(index):
        own = tilefold.onnx.InferenceSession(MODEL, options(threads=index % 3))
        for session in own, shared:
            np.testing.assert_array_equal(session.run(None, calls[index]), expected[index])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(len(calls))))


@reads_proc
def test_a_destroyed_session_frees_its_weights():
    def resident():
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # glibc keeps a varying amount of what is freed.
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    graph = Graph()
    model = graph.model(graph.conv(graph.input([1, 256, 8, 8]), 256, 256))
    sizes = []
    for _ in range(16):
        session = tilefold.onnx.InferenceSession(model, options(), [(NAME, {"claim": "all"})])
        session.run(None, feeds(g.normal(1, 256, 8, 8)))
        sizes.append(resident())
    assert sizes[-1] - sizes[5] < 5 * len(model)


@reads_proc
def test_a_program_may_register_and_unregister_the_library(path):
    """Its session gains no thread but its one worker, and that takes part."""
    program = """
        import os, sys, numpy, onnxruntime, tilefold.onnx as plugin

        def ticks():
            stats = (open(f"/proc/self/task/{task}/schedstat") for task in tasks())
            return dict(zip(tasks(), (int(stat.read().split()[0]) for stat in stats)))

        def tasks():
            return sorted(os.listdir("/proc/self/task"))

        for _ in range(2):
            onnxruntime.register_execution_provider_library("mine", plugin.get_library_path())
            names = plugin.get_ep_names()
            devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name in names]
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 2
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            options.add_provider_for_devices(devices, {})
            before = tasks()
            session = onnxruntime.InferenceSession(sys.argv[1], options)
            assert session.get_providers()[0] == plugin.get_ep_name()
            inputs = {"x0": numpy.random.default_rng(0).random((1, 32, 96, 96), "f")}
            session.run(None, inputs)
            (worker,) = set(tasks()) - set(before)
            start = ticks()[worker]
            for _ in range(5):
                session.run(None, inputs)
            assert ticks()[worker] > start or len(os.sched_getaffinity(0)) == 1
            del session, options, devices
            onnxruntime.unregister_execution_provider_library("mine")
        if os.fork() == 0:
            os._exit(0)
        print(os.wait()[1])
    """
    result = run_python(program, path)
    assert (result.returncode, result.stdout) == (0, "0\n"), result.stderr


@pytest.mark.parametrize(
    ("stand_in", "cause"),
    [("None", "needs ONNX Runtime"), ("types.SimpleNamespace(__version__='1.9.0')", "too old")],
)
def test_a_missing_or_old_runtime_gets_advice(stand_in, cause):
    program = f"""
        import sys, types
        sys.modules["onnxruntime"] = {stand_in}
        import tilefold
        tilefold.onnx.get_library_path()
        tilefold.onnx.InferenceSession("model.onnx")
    """
    message = run_python(program).stderr.splitlines()[-1]
    assert re.search(f"{cause}.*pip install 'onnxruntime>=1.23'", message)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads ELF")
def test_the_library_exports_only_its_entry_points():
    symbols = subprocess.check_output(
        ["nm", "-Dj", "--defined-only", tilefold.onnx.get_library_path()]
    )
    assert symbols.split() == [b"CreateEpFactories", b"ReleaseEpFactory"]
