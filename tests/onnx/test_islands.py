"""Which nodes go together, and which islands are worth having."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from graphs import Graph, assert_whole, check, islands, left


@pytest.fixture
def g():
    return Graph()


def test_a_path_through_another_provider_splits_an_island(g):
    first = g.conv(g.input([1, 4, 6, 6]), 4, 4)
    y = g.Add(g.conv(g.Atan(first), 4, 4), first)
    verdicts = check(g.model(y), [g.normal(1, 4, 6, 6)])
    assert (left(verdicts), islands(verdicts)) == (["Atan"], 2)


def test_islands_do_not_wait_for_each_other(g):
    """Each of the two columns is convex, but they could not both be islands."""
    a, b = g.Relu(g.input([3])), g.Tanh(g.input([3]))
    model = g.model(g.Add(a, g.Atan(b)), g.Mul(b, g.Atan(a)))
    assert left(check(model, [g.normal(3), g.normal(3)])) == ["Atan", "Atan"]


def test_an_island_with_too_many_inputs_is_cut(g):
    total = g.input([2])
    for _ in range(300):
        total = g.Add(total, g.input([2]))
    assert islands(check(g.model(total), list(g.normal(301, 2)))) > 0


def test_an_output_that_is_an_input_or_another_output(g):
    x = g.input([2, 3])
    y = g.Relu(x)
    assert left(check(g.model(g.Identity(x), y, g.Identity(y)), [g.normal(2, 3)])) == []


def test_branches_have_islands_that_read_the_outer_graph(g):
    weights = g.constant(g.weights(4, 4, 3))
    outer = g.Conv(g.input([1, 4, 9]), weights)

    def branch(operator):
        nodes = [
            helper.make_node("Conv", [outer, weights], ["inner"], f"before {operator}"),
            helper.make_node(operator, ["inner"], [operator], operator),
        ]
        result = helper.make_tensor_value_info(operator, TensorProto.FLOAT, [1, 4, 5])
        return helper.make_graph(nodes, operator, [], [result])

    y = g.If(g.input([1], bool), then_branch=branch("Relu"), else_branch=branch("Tanh"))
    calls = ([g.normal(1, 4, 9), np.array([choice])] for choice in (True, False))
    verdicts = check(g.model(g.Neg(y)), *calls)
    assert islands(verdicts) == (1 if onnxruntime.__version__.startswith("1.23.") else 4)


def test_a_function_that_is_expanded_late_joins_in(g):
    x = g.conv(g.input([1, 4, 6, 6]), 4, 4)
    y = g.conv(g.CenterCropPad(x, [4, 4], axes=[2, 3]), 4, 4)
    assert "Conv" not in left(check(g.model(y), [g.normal(1, 4, 6, 6)]))


@pytest.mark.parametrize("shape", [[1, 32, 28, 28], ["n", 32, "h", "w"]])
def test_convolutions_are_worth_having(g, shape):
    y = g.conv(g.Relu(g.conv(g.input(shape), 32, 64)), 64, 64)
    assert_whole(check(g.model(y), [g.normal(1, 32, 28, 28)], claim="faster"))


def test_many_small_gains_add_up(g):
    x = g.input([1, 64, 14, 14])
    for _ in range(12):
        wide = g.Clip(g.Conv(x, g.weights(384, 64, 1, 1)), 0.0, 6.0)
        wide = g.Clip(g.Conv(wide, g.weights(384, 1, 3, 3), group=384, pads=[1] * 4), 0.0, 6.0)
        x = g.Add(x, g.Conv(wide, g.weights(64, 384, 1, 1)))
    assert_whole(check(g.model(x), [g.normal(1, 64, 14, 14)], claim="faster"))


def test_a_tiny_model_is_left(g):
    y = g.Relu(g.conv(g.input([1, 2, 6, 6]), 2, 4))
    verdicts = check(g.model(y), [g.normal(1, 2, 6, 6)], claim="faster")
    assert {verdict.reason for verdict in verdicts} == {"its island would not repay its edges"}


def test_a_transformer_is_left(g):
    patches = g.Conv(g.input([1, 3, 64, 64]), g.weights(128, 3, 4, 4), strides=[4, 4])
    x = g.Transpose(g.Reshape(patches, [1, 128, -1]), perm=[0, 2, 1])
    for _ in range(2):
        query, key, value = (g.MatMul(x, g.weights(128, 128) / 4) for _ in range(3))
        scores = g.Softmax(g.MatMul(query, g.Transpose(key, perm=[0, 2, 1])))
        x = g.LayerNormalization(g.Add(x, g.MatMul(scores, value)), g.normal(128))
    assert islands(check(g.model(x), [g.normal(1, 3, 64, 64)], claim="faster")) == 0
