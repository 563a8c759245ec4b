"""Sets up one square convolution in ncnn, MNN or oneDNN 2, in each way that might be fastest.

Weights are packed and the input is in the peer's own layout beforehand.
"""

import ctypes
import platform
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Problem:
    image: Floats  # (channels, height, width)
    weights: Floats
    bias: Floats
    stride: int
    padding: int

    @property
    def kernel(self) -> int:
        return int(self.weights.shape[-1])

    @property
    def groups(self) -> int:
        return len(self.image) // int(self.weights.shape[1])

    @property
    def output_shape(self) -> tuple[int, int, int]:
        side = (self.image.shape[-1] + 2 * self.padding - self.kernel) // self.stride + 1
        return len(self.weights), side, side


@dataclass(frozen=True)
class Layer:
    run: Callable[[], object]
    output: Floats  # The result of a first run, for checking.


@cache
def ncnn_pools() -> tuple[object, object]:
    """Allocators that outlive every layer. With pools of its own, ncnn would copy each output."""
    import ncnn

    return ncnn.UnlockedPoolAllocator(), ncnn.UnlockedPoolAllocator()


def ncnn_run(problem: Problem, disabled: tuple[str, ...]) -> Callable[..., object]:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.blob_allocator, net.opt.workspace_allocator = ncnn_pools()
    for option in ("bf16_storage", "fp16_storage", "fp16_packed", "fp16_arithmetic", *disabled):
        setattr(net.opt, f"use_{option}", False)
    kind = "Convolution" if problem.groups == 1 else "ConvolutionDepthWise"
    channels, side, _ = problem.image.shape
    outputs, output_side, _ = problem.output_shape
    # Key -23330 gives ncnn the shapes, by which it chooses a tile.
    net.load_param_mem(
        f"7767517\n2 2\nInput input 0 1 x -23330=4,3,{side},{side},{channels}\n"
        f"{kind} conv 1 1 x y -23330=4,3,{output_side},{output_side},{outputs} "
        f"0={outputs} 1={problem.kernel} 3={problem.stride} 4={problem.padding} "
        f"5=1 6={problem.weights.size} 7={problem.groups}\n"
    )
    with tempfile.NamedTemporaryFile() as model:
        model.write(bytes(4) + problem.weights.tobytes() + problem.bias.tobytes())
        model.flush()
        net.load_model(model.name)
    widest = 16 if " avx512f " in Path("/proc/cpuinfo").read_text() else 8
    widths = (4, 1) if platform.machine() == "aarch64" else (widest, 8, 4, 1)
    lanes = next(n for n in widths if channels % n == 0)
    image = ncnn.convert_packing(ncnn.Mat(problem.image).clone(), lanes)

    def run(keep_layout: int = 1) -> object:
        extractor, output = net.create_extractor(), ncnn.Mat()
        extractor.input("x", image)
        extractor.extract("y", output, keep_layout)
        return output

    return run


def ncnn_ways(problem: Problem) -> Iterator[tuple[str, ...]]:
    """Gives the options to disable."""
    yield ()
    if (problem.kernel, problem.stride, problem.groups) == (3, 1, 1):
        tiles = [f"winograd{tile}_convolution" for tile in (23, 43, 63)]
        for tile in tiles:
            yield tuple(other for other in tiles if other != tile)
        yield ("winograd_convolution",)
    elif problem.groups == 1:
        yield ("sgemm_convolution",)


def ncnn_layers(problem: Problem) -> Iterator[Layer]:
    for disabled in ncnn_ways(problem):
        run = ncnn_run(problem, disabled)
        yield Layer(run, np.array(run(0)))


def mnn_layers(problem: Problem) -> Iterator[Layer]:
    import MNN

    # Through `expr.conv2d` the weights would be an input, which rules Winograd out.
    conv = MNN.nn.conv(
        len(problem.image),
        len(problem.weights),
        [problem.kernel] * 2,
        stride=[problem.stride] * 2,
        padding=[problem.padding] * 2,
        padding_mode=MNN.expr.CAFFE,
        depthwise=problem.groups > 1,
    )
    conv.load_parameters([MNN.expr.const(a, a.shape) for a in (problem.bias, problem.weights)])
    conv.train(False)
    image = MNN.expr.placeholder([1, *problem.image.shape], MNN.expr.NC4HW4)
    result = conv(image)
    image.name, result.name = "x", "y"
    with tempfile.NamedTemporaryFile() as model:
        MNN.expr.save([result], model.name)
        interpreter = MNN.Interpreter(model.name)
    session = interpreter.createSession({"numThread": 1})

    def tensor(array: Floats) -> MNN.Tensor:
        layout = MNN.Tensor_DimensionType_Caffe
        return MNN.Tensor((1, *array.shape), MNN.Halide_Type_Float, array, layout)

    interpreter.getSessionInput(session).copyFrom(tensor(problem.image))
    interpreter.runSession(session)
    output = tensor(np.zeros(problem.output_shape, np.float32))
    interpreter.getSessionOutput(session).copyToHostTensor(output)
    yield Layer(lambda: interpreter.runSession(session), output.getNumpyData()[0].copy())


def onednn2_layers(library: ctypes.CDLL, problem: Problem) -> Iterator[Layer]:
    """The library is onednn2.cpp. A layer lasts until the next of its algorithm is made."""
    sizes = (*problem.image.shape[:2], *problem.output_shape[:2])
    sizes += (problem.groups, problem.kernel, problem.stride, problem.padding)
    for winograd in (0, 1):
        output = np.zeros(problem.output_shape, np.float32)
        arrays = (problem.image, problem.weights, problem.bias, output)
        if library.create(winograd, *sizes, *(array.ctypes for array in arrays)):
            yield Layer(partial(library.run, winograd), output)
