"""ONNX's own node tests, for each operator that the provider claims."""

import functools
import importlib
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as node_cases
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from graphs import options
from tilefold.onnx._report import reported_session

# The modules of `node_cases`. Importing one makes its cases.
MODULES = """
    abs add averagepool batch_normalization cast celu clip concat constantofshape conv convtranspose
    cos depthtospace dequantizelinear div dropout elu erf exp expand flatten gather gelu gemm
    globalaveragepool globallppool globalmaxpool groupnormalization hardsigmoid hardswish identity
    instance_normalization layernormalization leakyrelu log lppool lrn matmul max maxpool mean min
    mish mul neg pad pow prelu qlinearconv quantizelinear reciprocal reduce_log_sum reducel1
    reducel2 reducemax reducemean reducemin reducesum reducesumsquare relu reshape resize
    rmsnormalization round selu shape sigmoid sin slice softmax softplus softsign spacetodepth split
    sqrt squeeze sub sum swish tanh tile transpose unsqueeze upsample
"""

# The only reasons for which a case of ordinary types may be left.
EXCUSES = {
    "averagepool": {"runtimes differ on whether what ceil_mode adds counts as padding"},
    "batch_normalization": {"it is in training mode"},
    "dropout": {"it is in training mode"},
    "pad": {"it pads with another number than 0", "Tilefold does not have its mode"},
    "pow": {"its exponent is not one constant"},
    "reducemax": {"its axes may be empty"},
    "reducemin": {"its axes may be empty"},
    "resize": {"Tilefold does not have its mode"},
    "shape": {"its island has no results"},
    "unsqueeze": {"a tensor has more than five axes"},
}

ORDINARY = {np.dtype(name) for name in ("float32", "float16")}
TAKE_BYTES = {"dequantizelinear", "maxpool", "qlinearconv", "quantizelinear"}


@functools.cache
def latest_opset():
    for opset in range(onnx.defs.onnx_opset_version(), 0, -1):
        text = f'<ir_version: 9, opset_import: ["": {opset}]> g (float x) => (y) {{ y = Abs(x) }}'
        try:
            onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString())
        except Fail:
            continue
        return opset
    raise AssertionError


def cases_of(module):
    start = len(node_cases._NodeTestCases)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        importlib.import_module(f"{node_cases.__name__}.{module}")
    return node_cases._NodeTestCases[start:]


def array_of(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_ordinary(module, case):
    """Judged by its first input and its first output."""
    types = ORDINARY | ({np.dtype("u1"), np.dtype("i1")} if module in TAKE_BYTES else set())
    first, last = (array_of(values[0]) for values in case.data_sets[0])
    ends = {"shape": [first], "constantofshape": [last]}.get(module, [first, last])
    if module == "pow":  # The CPU provider lacks some types of exponent.
        ends.append(case.data_sets[0][0][1])
    is_blocked = any(each.name == "block_size" for each in case.model.graph.node[0].attribute)
    return not is_blocked and all(
        isinstance(end, np.ndarray | np.generic) and end.dtype in types for end in ends
    )


def with_constant_weights(case):
    """All inputs but the first become initializers. Masks, indices and statistics are not asked
    for, and a newer opset than the runtime's is lowered."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    for given, value in zip(graph.input[1:], case.data_sets[0][0][1:], strict=True):
        graph.initializer.append(numpy_helper.from_array(np.asarray(array_of(value)), given.name))
    del graph.input[1:]
    if graph.node[-1].op_type != "Split":
        del graph.output[1:]
    opset = min(max(model.opset_import[0].version, 7), latest_opset())
    model.opset_import[0].CopyFrom(helper.make_opsetid("", opset))
    model.ir_version = min(max(model.ir_version, 4), 10)
    return model


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False  # It needs the newer opset.
    return True


def session_of(model):
    """ONNX Runtime itself vouches that a session without reasons gives the CPU provider nothing."""
    strict = options(optimises=False)
    strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    try:
        return reported_session(model, strict, claim="all")[0], set()
    except Fail:
        session, verdicts = reported_session(model, options(optimises=False), claim="all")
    reasons = {verdict.reason for verdict in verdicts} - {""}
    assert reasons
    return session, reasons


@pytest.mark.parametrize("module", MODULES.split())
def test_operator(module):
    claimed = 0
    for case in cases_of(module):
        if not is_ordinary(module, case) or not is_valid(model := with_constant_weights(case)):
            continue
        is_expanded = "_expanded" in case.name
        if is_expanded and module not in {"gelu", "groupnormalization", "mish", "rmsnormalization"}:
            continue
        session, reasons = session_of(model.SerializeToString())
        if reasons and not is_expanded:
            assert reasons <= EXCUSES.get(module, set()), case.name
            continue
        claimed += not reasons
        inputs, expected = case.data_sets[0]
        results = session.run(None, {model.graph.input[0].name: np.asarray(array_of(inputs[0]))})
        for result, wanted in zip(results, map(array_of, expected), strict=False):
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), case.name
            np.testing.assert_allclose(result, wanted, case.rtol, case.atol, err_msg=case.name)
    assert claimed > 0 or (module == "swish" and latest_opset() < 24)
