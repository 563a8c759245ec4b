"""What exporters write, and the corners of the operators that ONNX's node tests do not reach."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from graphs import (
    END,
    Graph,
    assert_close,
    assert_whole,
    check,
    feeds,
    islands,
    left,
    options,
    plain_session,
)
from tilefold.onnx._report import reported_session


@pytest.fixture
def g():
    return Graph()


@pytest.mark.parametrize("optimises", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_weight_norm(g, dtype, optimises):
    direction = g.constant(g.normal(8, 4, 3).astype(dtype))
    unit = g.Div(direction, g.ReduceL2(direction, [1, 2]))
    y = g.Conv(g.input([1, 4, "t"], dtype), g.Mul(unit, g.normal(8, 1, 1).astype(dtype)))
    call = [g.normal(1, 4, 9).astype(dtype)]
    tolerance = 2e-5 if dtype == np.float32 else 2e-3
    assert_whole(check(g.model(y), call, optimises=optimises, tolerance=tolerance))


def test_half_precision_is_rounded_only_at_the_end(g):
    x = g.input([1, 1, 4], np.float16)
    large = np.float16(60000)
    session, verdicts = reported_session(g.model(g.Div(g.Mul(x, large), large)), claim="all")
    values = np.float16([[[1, 2, 3, 1000]]])
    assert_whole(verdicts)
    np.testing.assert_array_equal(session.run(None, feeds(values))[0], values)


def test_external_data(g, tmp_path):
    model = g.model(g.conv(g.input([1, 16, 8, 8]), 16, 16))
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load_from_string(model), path, save_as_external_data=True, location="weights")
    session, verdicts = reported_session(str(path), claim="all")
    (tmp_path / "weights").unlink()
    inputs = feeds(g.normal(1, 16, 8, 8))
    assert_whole(verdicts)
    assert_close(session.run(None, inputs), plain_session(model).run(None, inputs))


def test_an_initializer_that_may_be_overridden_is_no_constant(g):
    weights, bias, gain = map(g.constant, (g.weights(4, 4, 3), g.normal(4), g.normal(4, 1)))
    y = g.Mul(g.Conv(g.Conv(g.input([1, 4, 9]), weights), g.weights(4, 4, 3), bias), gain)
    shapes = {weights: [4, 4, 3], bias: [4], gain: [4, 1]}
    g.inputs += [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]
    session, verdicts = reported_session(g.model(y), options(), claim="all")
    assert [verdict.reason for verdict in verdicts] == ["its weights are not constants", "", ""]
    for overrides in {}, {name: g.normal(*shape) for name, shape in shapes.items()}:
        inputs = feeds(g.normal(1, 4, 9)) | overrides
        assert_close(session.run(None, inputs), plain_session(g.model(y)).run(None, inputs))


def test_ranks_are_found_backwards_and_through_other_nodes(g):
    x = g.input(None)
    y = g.conv(g.Relu(g.Atan(x)), 4, 4, axes=1)
    mask = g.Cast(g.Unsqueeze(g.Greater(g.ReduceProd(y, [1], keepdims=0), -9.0), [1]), to=1)
    verdicts = check(g.model(g.Mul(y, mask)), [g.normal(2, 4, 7)])
    assert set(left(verdicts)) == {"Atan", "ReduceProd", "Greater", "Unsqueeze", "Cast"}


def test_an_unknown_rank_is_left(g):
    verdicts = check(g.model(g.Relu(g.input(None))), [g.normal(3)], [g.normal(2, 3)])
    assert [verdict.reason for verdict in verdicts] == ["the rank of an input is not known"]


def test_stale_shapes_in_the_file_are_not_believed(g):
    y = g.Relu(g.input([1, 2, "t"]))
    z = g.MaxPool(y, kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER")
    model = onnx.load_from_string(g.model(z))
    model.graph.value_info.append(helper.make_tensor_value_info(y, TensorProto.FLOAT, [1, 2, 8]))
    assert_whole(check(model.SerializeToString(), [g.normal(1, 2, 8)], [g.normal(1, 2, 11)]))


@pytest.mark.parametrize("is_in_branch", [False, True])
def test_stale_shapes_at_an_islands_edge_are_not_believed(g, is_in_branch):
    y = g.Einsum(g.input([1, 1, "t"]), equation="abc->abc")
    z = g.Conv(y, np.ones((1, 1, 3)), strides=[2], auto_pad="SAME_UPPER")
    if is_in_branch:
        branch = helper.make_graph([g.nodes.pop()], "then", [], [onnx.ValueInfoProto(name=z)])
        w = g.ReduceProd(y, [2])
        other = helper.make_graph([g.nodes.pop()], "else", [], [onnx.ValueInfoProto(name=w)])
        g.nodes.append(
            helper.make_node("If", [g.constant(True)], ["z"], then_branch=branch, else_branch=other)
        )
        z = "z"
    model = onnx.load_from_string(g.model(z))
    model.graph.value_info.append(helper.make_tensor_value_info(y, TensorProto.FLOAT, [1, 1, 6]))
    session, verdicts = reported_session(
        model.SerializeToString(), options(optimises=False), claim="all"
    )
    assert "Conv" not in left(verdicts)
    for length, expected in (6, [3, 3, 2]), (5, [2, 3, 2]):
        inputs = feeds(np.ones((1, 1, length), np.float32))
        np.testing.assert_array_equal(session.run(None, inputs)[0], [[expected]])


def test_sizes_cross_an_islands_edges(g):
    x = g.Relu(g.input(["n", "c"]))
    shape = g.Shape(x)
    slack = g.Div(g.Sub([3, 3], shape), [2, -2])
    is_three = g.Equal(shape, [3, 3])
    narrow = g.Cast(g.Where(is_three, [7, -7], g.Mod(slack, [3, -3])), to=TensorProto.INT32)
    y = g.Reshape(x, g.input([3], np.int64))
    calls = [
        [g.normal(3, 8), np.array([0, -1, 2])],
        [g.normal(6, 2), np.array([2, 0, 3])],
        [g.normal(0, 4), np.array([0, 4, 1])],
    ]
    assert_whole(check(g.model(y, slack, is_three, narrow, g.ReduceProd(shape)), *calls))


def test_other_integers_keep_all_their_bits(g):
    x = g.input([2], np.int64)
    y = g.Add(g.Add(x, g.Shape(g.input(["n", 2]))), [2**62, 0])
    large = g.Mul(g.Shape("x1"), [2**60, 1])
    verdicts = check(g.model(y, large), [np.array([2**61 + 1, -5]), g.normal(3, 2)])
    assert sorted(left(verdicts)) == ["Add", "Add", "Mul"]


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
def test_padding_as_pytorch_computes_it(g, mode):
    x = g.input([1, 2, "t"])
    amount = g.Sub(g.Slice(g.Shape(x), [-1], [END]), [7])
    pairs = g.Reshape(g.Concat([2], amount, [0, 0, 0, 0], axis=0), [-1, 2])
    pads = g.Reshape(g.Transpose(g.Slice(pairs, [-1], [-END], [0], [-1])), [-1])
    model = g.model(g.Pad(x, pads, mode=mode))
    assert_whole(check(model, [g.normal(1, 2, 9)], [g.normal(1, 2, 5)]))


def test_filling_and_expanding_to_another_tensors_shape(g):
    x = g.input(["n", 3, "t"])
    twos = g.ConstantOfShape(g.Shape(x), value=helper.make_tensor("", TensorProto.FLOAT, [1], [2]))
    y = g.Add(g.Expand(g.ReduceSum(x, [1]), g.Shape(x)), twos)
    assert_whole(check(g.model(y), [g.normal(2, 3, 5)], [g.normal(1, 3, 1)], [g.normal(0, 3, 2)]))


def test_a_backward_slice_from_before_the_start_takes_the_first_element(g):
    y = g.Slice(g.input(["t"]), [-5], [-END], [0], [-1])
    assert_whole(check(g.model(y), [g.normal(3)], [g.normal(8)]))


def test_resizing_with_the_channels_last(g):
    y = g.Resize(g.input([1, "h", "w", 3]), "", [1.0, 2.0, 1.5, 1.0], mode="linear")
    assert_whole(check(g.model(y), [g.normal(1, 4, 5, 3)]))


@pytest.mark.parametrize("left_shape", [[4], [3, 4], [2, 3, 4]])
@pytest.mark.parametrize("right_shape", [[4], [4, 5], [2, 4, 5]])
def test_matmul_of_two_inputs(g, left_shape, right_shape):
    model = g.model(g.MatMul(g.input(left_shape), g.input(right_shape)))
    assert_whole(check(model, [g.normal(*left_shape), g.normal(*right_shape)]))


@pytest.mark.parametrize("kind", ["layer", "instance", "group"])
def test_a_norm_in_pieces_is_one_norm(g, kind):
    """The pieces would round the mean to f32."""
    x = g.input([1, 4, "t"])
    if kind == "group":
        grouped = g.InstanceNormalization(g.Reshape(x, [0, 2, -1]), [1.0, 1.0], [0.0, 0.0])
        y = g.Reshape(grouped, g.Shape(x))
    else:
        axes = [1] if kind == "layer" else [-1]
        deviation = g.Sub(x, g.ReduceMean(x, axes))
        y = g.Div(deviation, g.Sqrt(g.Add(g.ReduceMean(g.Mul(deviation, deviation), axes), 1e-5)))
    session, verdicts = reported_session(g.model(y), options(optimises=False), claim="all")
    values = g.normal(1, 4, 50) + np.float32(1e5)
    rows = values.astype(float).reshape((1, 2, -1) if kind == "group" else values.shape)
    axis = 1 if kind == "layer" else 2
    rows = (rows - rows.mean(axis, keepdims=True)) / np.sqrt(rows.var(axis, keepdims=True) + 1e-5)
    assert_whole(verdicts)
    assert_close(session.run(None, feeds(values)), [rows.reshape(1, 4, 50).astype(np.float32)])


def test_a_piece_that_another_node_reads_is_kept(g):
    x = g.input([2, 6])
    mean = g.ReduceMean(x, [1])
    deviation = g.Sub(x, mean)
    y = g.Div(deviation, g.Sqrt(g.Add(g.ReduceMean(g.Pow(deviation, 2.0), [1]), 1e-5)))
    assert left(check(g.model(y, g.Atan(mean)), [g.normal(2, 6)])) == ["Atan"]


def test_old_opsets_give_settings_as_attributes():
    g = Graph(opset=9)
    x = g.Pad(g.Clip(g.input([1, 2, 4, 4]), min=-0.5), pads=[0, 0, 1, 0, 0, 0, 0, 2])
    x = g.Upsample(g.Slice(x, starts=[1], ends=[4], axes=[2]), [1.0, 1.0, 2.0, 3.0])
    assert_whole(check(g.model(g.Softmax(x, axis=2)), [g.normal(1, 2, 4, 4)]))


def test_broadcasting_along_an_axis_is_not_taken_for_numpys():
    """ONNX Runtime has no kernel for it either."""
    g = Graph(opset=6)
    y = g.Add(g.input([1, 3, 3]), g.normal(3), broadcast=1, axis=1)
    with pytest.raises(Exception, match="Could not find an implementation for Add"):
        reported_session(g.model(y), options(), claim="all")


LEFT = {
    "six axes": lambda g, x: g.Reshape(x, [1, 2, 1, 4, 2, 2]),
    "a fill value": lambda g, x: g.Pad(x, [0, 0, 1, 1] * 2, 3.0),
    "cubic": lambda g, x: g.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="cubic"),
    "the batch resized": lambda g, x: g.Resize(x, "", "", [2, 2, 4, 4]),
    "indices": lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], outputs=2)[1],
    "a window past the input": lambda g, x: g.MaxPool(x, kernel_shape=[5, 5], strides=[3, 3]),
    "a stride past the window": lambda g, x: g.Conv(
        x, g.weights(2, 2, 1, 1), strides=[4, 4], auto_pad="SAME_UPPER"
    ),
    "an exponent of 0": lambda g, x: g.Pow(x, 0.0),
    "a negative scale": lambda g, x: g.QuantizeLinear(x, -0.5, np.uint8(100)),
}


@pytest.mark.parametrize("name", LEFT)
def test_what_cannot_be_done_exactly_is_left(g, name):
    y = LEFT[name](g, g.input([1, 2, 4, 4]))
    assert islands(check(g.model(y), [g.normal(1, 2, 4, 4)])) == 0


def gelu_by_erf(g, x):
    return g.Mul(g.Mul(x, 0.5), g.Add(1.0, g.Erf(g.Mul(x, 0.5**0.5))))


def gelu_by_tanh(g, x):
    inner = g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), (2 / np.pi) ** 0.5)
    return g.Mul(0.5, g.Mul(x, g.Add(g.Tanh(inner), 1.0)))


def hard_swish(g, x):
    return g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0)


@pytest.mark.parametrize(
    ("pieces", "whole"),
    [
        (gelu_by_erf, lambda g, x: g.Gelu(x)),
        (gelu_by_tanh, lambda g, x: g.Gelu(x, approximate="tanh")),
        (hard_swish, lambda g, x: g.HardSwish(x)),
    ],
)
def test_an_activation_in_pieces_has_the_bits_of_the_whole(pieces, whole):
    g = Graph(opset=20)
    x = g.input([999])
    model = g.model(pieces(g, x), whole(g, x))
    inputs = feeds(3 * g.normal(999))
    session, verdicts = reported_session(model, options(optimises=False), claim="all")
    results = session.run(None, inputs)
    assert left(verdicts) == []
    assert_close(results, plain_session(model).run(None, inputs))
    np.testing.assert_array_equal(*results)


def test_a_gate_with_another_constant_is_no_gelu(g):
    x = g.input([99])
    y = g.Mul(g.Mul(x, 0.5), g.Add(1.0, g.Erf(g.Mul(x, 0.7))))
    assert_whole(check(g.model(y), [g.normal(99)]))
