"""A bad argument raises the usual exception, with a message that names it."""

import numpy as np
import pytest

import tilefold


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


X, W, OUTPUT_SHAPE = zeros(1, 4, 8, 8), zeros(6, 4, 3, 3), (1, 6, 6, 6)
INT8 = {"x": X.astype(np.uint8), "w": W.astype(np.int8)}

TYPE_ERRORS = [
    (
        {"x": X.astype(np.float64)},
        r"x must be float32, bfloat16, .* or int32, but is float64.*astype",
    ),
    ({"x": X.astype(">f4")}, "x must be float32.* but is >f4"),
    ({"x": X.tolist()}, "x must be a NumPy or DLPack array.*list"),
    ({"x": None}, "x must be a NumPy or DLPack array.*None"),
    ({"x": zeros(*X.shape, dtype="f4,i1")["f0"]}, "x cannot be viewed"),
    ({"w": W.astype(np.int16)}, "w must be float32.* but is int16"),
    ({"bias": zeros(6, dtype=np.int64)}, "bias must be float32.* but is int64"),
    ({"dtype": np.float64}, "dtype must be one of .*bfloat16.* but is .*float64"),
    ({"dtype": ">f4"}, "dtype must be one of"),
    ({"dtype": ["float32"]}, "dtype must be one of"),
    ({"dtype": "float16", "out": zeros(*OUTPUT_SHAPE)}, "dtype is float16, but out is float32"),
    ({"input_scale": "1"}, "input_scale takes a number, or one for each channel, but got '1'"),
    ({"weight_scale": zeros(6, 1)}, "weight_scale takes a number"),
    ({"output_zero_point": 1.0}, "output_zero_point takes an integer"),
    ({"input_zero_point": zeros(4)}, "input_zero_point takes an integer"),
    ({"post_ops": [("sum", 1, 0.5)]}, "zero point of 'sum' takes integers"),
    ({"out": zeros(*OUTPUT_SHAPE, dtype=np.float64)}, "out must be float32"),
    ({"stride": 1.5}, "stride takes integers, but got 1.5"),
    ({"dilation": "2"}, "dilation takes integers"),
    ({"padding": None}, "padding takes integers"),
    ({"groups": 2.0}, "groups takes integers"),
    ({"post_ops": "relu"}, "post_ops must be a list"),
    ({"post_ops": ("clip", 0, 6)}, "a post-op is a name or a tuple"),
    ({"post_ops": [("clip", "low")]}, "'clip' takes numbers"),
    ({"post_ops": [("add", np.zeros(1))]}, "operand must be float32"),
    ({"post_ops": [("add", "1")]}, "operand must be a NumPy or DLPack array"),
]
VALUE_ERRORS = [
    ({"x": X[0]}, r"batch axis with x\[None\]"),
    ({"x": X[None]}, "dimensions"),
    ({"x": X[None, None]}, "x has 6 dimensions"),
    ({"x": X[:, :3]}, "channels"),
    ({"x": X[:, :, :2]}, "kernel"),
    ({"w": zeros(6, 4)}, "weights"),
    ({"bias": zeros(5)}, "bias"),
    ({"out": zeros(1, 6, 6, 7)}, "output"),
    ({"out": np.frombuffer(bytes(864), "f4").reshape(OUTPUT_SHAPE)}, "out must be writable"),
    ({"stride": 0}, "stride"),
    ({"stride": ()}, "stride has 0 entries"),
    ({"stride": (1, 1, 1)}, "stride has 3 entries"),
    ({"stride": (1,) * 6}, "stride has 6 entries"),
    ({"stride": 2**64}, "stride must fit"),
    ({"dilation": -1}, "dilation"),
    ({"padding": -1}, "padding"),
    ({"padding": "full"}, "padding must be 'same', 'valid'"),
    ({"padding": [(1, 2, 3), 1]}, r"\(before, after\) pair"),
    ({"groups": 4}, "groups"),
    ({"algorithm": "fft"}, "algorithm must be one of"),
    ({"algorithm": "winograd", "stride": 4}, "stride"),
    ({"post_ops": ["rellu"]}, "no post-op 'rellu'.* relu,"),
    ({"post_ops": [("tanh", 1)]}, "'tanh' takes no parameters"),
    ({"post_ops": [("gelu", "fast")]}, "form of 'gelu'"),
    ({"post_ops": ["add"]}, "'add' needs an operand"),
    ({"post_ops": [("add", None)]}, "only a Conv takes operands"),
    ({"post_ops": [("add", zeros(5))]}, "operand"),
    ({"post_ops": ["sum"]}, "needs out="),
    ({"input_scale": 2}, "only a convolution with s8 weights"),
    ({"x": X.astype(np.uint8)}, "u8"),
    ({**INT8, "input_scale": 0}, "scale must be positive and finite"),
    ({**INT8, "output_scale": 1e300}, "scale must be positive and finite"),
    ({**INT8, "weight_scale": [1, 2]}, "2 scales"),
    ({**INT8, "weight_scale": []}, "weight_scale is empty"),
    ({**INT8, "input_zero_point": -1}, "holds only 0 to 255"),
    ({**INT8, "input_zero_point": 2**32}, "must fit in 32 bits"),
]


@pytest.mark.parametrize(("arguments", "message"), TYPE_ERRORS)
def test_type_error(arguments, message):
    with pytest.raises(TypeError, match=message):
        tilefold.conv(**{"x": X, "w": W, **arguments})


@pytest.mark.parametrize(("arguments", "message"), VALUE_ERRORS)
def test_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        tilefold.conv(**{"x": X, "w": W, **arguments})


@pytest.mark.parametrize("method", ["__call__", "prepare"])
def test_operands_must_match_the_post_ops(method):
    call = getattr(tilefold.Conv(W, post_ops=[("add", None)]), method)
    with pytest.raises(ValueError, match="operand"):
        call(X)
    with pytest.raises(TypeError, match="operands must be a list or a tuple"):
        call(X, operands=zeros(*OUTPUT_SHAPE))


def test_output_must_not_overlap_the_input():
    x = X.copy()
    with pytest.raises(ValueError, match="overlap"):
        tilefold.conv(x, W[:4], padding=1, out=x)


def test_negative_limits():
    with pytest.raises(ValueError, match="max_packed_bytes"):
        tilefold.Conv(W, max_packed_bytes=-1)
    with pytest.raises(ValueError, match="thread"):
        tilefold.set_num_threads(-1)
    with pytest.raises(ValueError, match="set_cache_limit: nbytes must not be negative"):
        tilefold.set_cache_limit(-1)


@pytest.mark.parametrize("setter", [tilefold.set_cache_limit, tilefold.set_num_threads])
def test_limits_that_are_no_small_integers(setter):
    with pytest.raises(TypeError, match="takes integers"):
        setter(2.0)
    with pytest.raises(ValueError, match="must fit in"):
        setter(2**64)


def test_result_beyond_the_address_space():
    x = np.broadcast_to(np.float32(0), (2**14, 4, 2**15, 2**15))
    message = r"conv: out of memory for a float32 result of shape \(16384, 6, .* \d{15} bytes"
    with pytest.raises(MemoryError, match=message):
        tilefold.conv(x, W)
    with pytest.raises(MemoryError, match=r"reorder: .* more bytes than can be addressed"):
        tilefold.reorder(np.broadcast_to(np.uint8(0), (2**31, 2**31)), dtype=np.float32)
