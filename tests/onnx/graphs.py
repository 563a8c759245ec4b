"""Writes small models, and compares Tilefold's provider with the CPU provider on them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tilefold.onnx._report import reported_session

END = 2**63 - 1


class Graph:
    """Each of ONNX's operators is a method, which takes names or constants and gives a name."""

    def __init__(self, seed=0, opset=19):
        self.rng = np.random.default_rng(seed)
        self.opset = opset
        self.nodes, self.inputs, self.constants = [], [], []

    def input(self, shape, dtype=np.float32):
        name = f"x{len(self.inputs)}"
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values):
        if isinstance(values, str):
            return values
        array = np.asarray(values)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def weights(self, *shape):
        return self.normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))

    def conv(self, x, inputs, outputs, axes=2, **attributes):
        attributes.setdefault("pads", [1] * 2 * axes)
        weights = self.weights(outputs, inputs, *[3] * axes)
        return self.Conv(x, weights, self.normal(outputs), **attributes)

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, name=None, **attributes):
            name = name or f"{operator}{len(self.nodes)}"
            results = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
            names = [self.constant(each) for each in inputs]
            self.nodes.append(helper.make_node(operator, names, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def proto(self, *outputs):
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        return helper.make_graph(self.nodes, "test", self.inputs, results, self.constants)

    def model(self, *outputs):
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(self.proto(*outputs), opset_imports=opsets, ir_version=9)
        return model.SerializeToString()


def options(threads=1, optimises=True):
    result = onnxruntime.SessionOptions()
    result.intra_op_num_threads = threads
    result.log_severity_level = 4
    if not optimises:
        result.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return result


def plain_session(model):
    """Without its rewrites, some of which are wrong or inexact."""
    return onnxruntime.InferenceSession(model, options(optimises=False), ["CPUExecutionProvider"])


def feeds(*arrays):
    return {f"x{index}": array for index, array in enumerate(arrays)}


def assert_close(results, expected, tolerance=2e-5):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            error = np.linalg.norm((result.astype(float) - wanted).ravel())
            assert error <= tolerance * np.linalg.norm(wanted.astype(float).ravel())
        else:
            np.testing.assert_array_equal(result, wanted)


def check(model, *calls, claim="all", optimises=False, tolerance=2e-5):
    """Each call is a list of inputs. It gives the verdicts."""
    session, verdicts = reported_session(model, options(optimises=optimises), claim=claim)
    theirs = plain_session(model)
    for call in calls:
        assert_close(session.run(None, feeds(*call)), theirs.run(None, feeds(*call)), tolerance)
    return verdicts


def left(verdicts):
    return [verdict.operator for verdict in verdicts if verdict.reason]


def islands(verdicts):
    return len({verdict.island for verdict in verdicts if not verdict.reason})


def assert_whole(verdicts):
    assert [verdict for verdict in verdicts if verdict.reason] == []
    assert islands(verdicts) == 1
