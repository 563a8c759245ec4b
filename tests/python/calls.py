"""Every place where a function takes an array, for tests that try one kind of array in all."""

import numpy as np

import tilefold

X, W, ONE = np.ones((2, 2, 8), np.float32), np.ones((2, 2, 1), np.float32), np.ones(2, np.float32)
BLOCKS = np.ones((2, 1, 8, 8), np.float32)
X8, W8 = X.astype(np.uint8), W.astype(np.int8)

# A valid argument, and the call that takes it.
INPUTS = {
    "x": (X, lambda a: tilefold.conv(a, W)),
    "w": (W, lambda a: tilefold.conv_transpose(X, a)),
    "bias": (ONE, lambda a: tilefold.Conv(W, a)(X)),
    "new weights": (W, lambda a: tilefold.Conv(W).set_weights(a)),
    "a layer's operand": (X, lambda a: tilefold.Conv(W, post_ops=[("add", a)])(X)),
    "a call's operand": (X, lambda a: tilefold.max_pool(X, 1, post_ops=[("add", a)])),
    "grad_out": (X, lambda a: tilefold.conv_backward_weights(a, X, W.shape)),
    "w of a gradient": (W, lambda a: tilefold.conv_backward_data(X, a, X.shape)),
    "pool": (X, lambda a: tilefold.avg_pool(a, None)),
    "lrn": (X, lambda a: tilefold.lrn_backward(X, a, 3)),
    "reorder": (X, lambda a: tilefold.reorder(a)),
    "softmax": (X, lambda a: tilefold.softmax(a)),
    "blocked": (BLOCKS, lambda a: tilefold.reorder(tilefold.Blocked(a)).array),
}
SCALES = {
    "scale": (ONE, lambda a: tilefold.conv(X8, W8, weight_scale=a)),
    "wide scale": (ONE.astype(np.float64), lambda a: tilefold.reorder(X8, input_scale=a)),
    "zero point": (ONE.astype(np.int32), lambda a: tilefold.conv(X8, W8, input_zero_point=a)),
}
OUTPUTS = {
    "conv": (X, lambda a: tilefold.conv(X, W, out=a)),
    "data gradient": (X, lambda a: tilefold.conv_backward_data(X, W, X.shape, out=a)),
    "weight gradient": (W, lambda a: tilefold.conv_backward_weights(X, X, W.shape, out=a)),
    "bias_out": (ONE, lambda a: tilefold.conv_backward_weights(X, X, W.shape, bias_out=a)),
    "lrn out": (X, lambda a: tilefold.lrn(X, 3, out=a)),
    "lrn gradient": (X, lambda a: tilefold.lrn_backward(X, X, 3, out=a)),
    "pool out": (X, lambda a: tilefold.max_pool(X, 1, out=a)),
    "pool gradient": (X, lambda a: tilefold.avg_pool_backward(X, X.shape, 1, out=a)),
    "softmax out": (X, lambda a: tilefold.softmax(X, out=a)),
    "blocked out": (
        BLOCKS,
        lambda a: tilefold.reorder(np.ones((2, 8, 8), "f"), out=tilefold.Blocked(a)).array,
    ),
}
ALL = INPUTS | SCALES | OUTPUTS
