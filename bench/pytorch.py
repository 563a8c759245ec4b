"""Times whole PyTorch models on Tilefold, beside its peers. tools/bench-pytorch runs it.

The contenders take turns, and each is judged by its median. A ratio is a peer's time over ours.
"""

import argparse
import copy
import functools
import importlib
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from unittest import mock

import torch
import torchvision
from page import pages, results
from page.results import Figures, Table
from torch import Tensor, nn

import tilefold.torch
from tilefold.torch.inference._network import IslandNetwork

if TYPE_CHECKING:
    from zoo import Case

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before anything loads ONNX Runtime, as an export may.

Work = Callable[[], Any]
Result = TypeVar("Result")
ONNX_FILES = Path(__file__).parents[1] / "build" / "onnx"
MODELS = ["vgg16", "resnet18", "resnet50", "mobilenet_v2"]
FAMILIES = [
    *("alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "efficientnet_v2_s"),
    *("googlenet", "inception_v3", "maxvit_t", "mnasnet1_0", "mobilenet_v2", "mobilenet_v3_small"),
    *("regnet_y_400mf", "resnet18", "resnext50_32x4d", "shufflenet_v2_x1_0", "squeezenet1_1"),
    *("swin_t", "vgg11_bn", "vit_b_32", "wide_resnet50_2"),
    *("deeplabv3_mobilenet_v3_large", "r3d_18", "fasterrcnn_resnet50_fpn"),
]
RUNTIMES = ("onnxruntime", "openvino")
NAMES = {
    "channels-last": "PyTorch",
    "channels-first": "PyTorch, channels-first",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "inductor": "Inductor",
    "backend": "Our backend",
}

# The sections of docs/pytorch.md, by the arguments that measure them. Other runs are only printed.
SECTIONS = {
    "inference": "torch-inference",
    "inference --batch 16": "torch-batch",
    "networks": "torch-networks",
    "networks --threads 2": "torch-networks-threads",
    "trained": "torch-trained",
    "peaks": "torch-peaks",
    "growth": "torch-growth",
    "training": "torch-training",
    "training unet3d nnunet": "torch-training-3d",
    "first": "torch-first",
    "overhead": "torch-overhead",
    "memory": "torch-memory",
}


def measure(contenders: dict[str, Work], seconds: float) -> dict[str, float]:
    """Each one's median time. Each gets about `seconds`, and at least three turns."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    end = time.perf_counter() + seconds * len(contenders)
    turns = 0
    while turns < 3 or time.perf_counter() < end:
        turns += 1
        for name, work in contenders.items():
            if torch.get_num_threads() > 1:
                time.sleep(0.25)  # This lets the previous contender's threads stop spinning.
            turn_end = time.perf_counter() + 0.1
            while (start := time.perf_counter()) < turn_end:
                work()
                samples[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in samples.items()}


def compare(label: str, contenders: dict[str, Work], seconds: float) -> dict[str, float]:
    """Our time, and each peer's ratio."""
    print(f"Timing {label}", file=sys.stderr)
    for work in [*contenders.values()] * 2:
        work()
    times = measure(contenders, seconds)
    ours = times.pop("Tilefold")
    return {"Tilefold's ms": ours * 1e3} | {NAMES[peer]: t / ours for peer, t in times.items()}


def versions(peers: Sequence[str] = ()) -> list[str]:
    others = [f"{NAMES[peer]} {version(peer)}" for peer in peers if peer in RUNTIMES]
    return [f"PyTorch {version('torch')}", *others]


def ratios(figures: Figures, peers: Sequence[str] = ()) -> Table:
    return Table(figures, "medians", versions(peers), units={"Tilefold's ms": "amount"})


def channels_last(value: Any, rank: int = 4) -> Any:
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    return value.to(memory_format=layouts[rank]) if rank in layouts else value


def torchvision_model(name: str) -> nn.Module:
    options: dict[str, Any] = {}
    if name in ("googlenet", "inception_v3"):
        options = {"init_weights": False}
    elif name.startswith(("deeplab", "fasterrcnn")):
        options = {"weights_backbone": None}
    if name.startswith("fasterrcnn"):
        options |= {"min_size": 400, "rpn_post_nms_top_n_test": 100}
    torch.manual_seed(0)
    return torchvision.models.get_model(name, **options).eval()


def exported(name: str, make: Callable[[], nn.Module], x: Tensor) -> str:
    path = ONNX_FILES / f"{name}-{len(x)}.onnx"
    if not path.exists():
        ONNX_FILES.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(make(), (x,), path, verbose=False)
    return str(path)


def contender(peer: str, name: str, x: Tensor, make: Callable[[], nn.Module] | None = None) -> Work:
    """`make` gives the model, which by default is torchvision's of that name."""
    make = make or functools.partial(torchvision_model, name)
    threads = torch.get_num_threads()
    if peer == "onnxruntime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(exported(name, make, x), options)
        return functools.partial(session.run, None, {session.get_inputs()[0].name: x.numpy()})
    if peer == "openvino":
        import openvino

        # It would choose bf16 where the CPU has that.
        config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
        compiled = openvino.Core().compile_model(exported(name, make, x), "CPU", config)
        return functools.partial(
            compiled.create_infer_request().infer, x.numpy(), share_inputs=True
        )
    model = make()
    if peer == "Tilefold":
        return functools.partial(tilefold.torch.optimize(model), x)
    if peer == "backend":
        return functools.partial(torch.compile(model, backend="tilefold", dynamic=False), x)
    if peer == "channels-first":
        return functools.partial(model, x)
    model = channels_last(model, x.dim())
    if peer == "inductor":
        importlib.import_module("torch._inductor.config").freezing = True  # type: ignore[attr-defined]
        model = torch.compile(model, dynamic=False)
    return functools.partial(model, channels_last(x, x.dim()))


def inference(arguments: argparse.Namespace) -> Table:
    x = torch.randn(arguments.batch or 1, 3, 224, 224)
    figures = {}
    for name in arguments.models or MODELS:
        torch.compiler.reset()
        with torch.no_grad():
            contenders = {peer: contender(peer, name, x) for peer in ["Tilefold", *arguments.peers]}
            figures[name] = compare(name, contenders, arguments.seconds)
    return ratios(figures, arguments.peers)


def families(arguments: argparse.Namespace) -> Table:
    shapes = {"inception_v3": (3, 299, 299), "r3d_18": (3, 16, 112, 112)}
    figures = {}
    for name in arguments.models or FAMILIES:
        x = torch.rand(arguments.batch or 1, *shapes.get(name, (3, 224, 224)))
        peers = ["Tilefold", "channels-first", "channels-last"]
        with torch.no_grad():
            contenders = {peer: contender(peer, name, x) for peer in peers}
            figures[name] = compare(name, contenders, arguments.seconds)
    return ratios(figures)


def zoo_cases(names: Sequence[str]) -> dict[str, "Case"]:
    """Only the jobs that use these wait for their packages to be imported."""
    from zoo import CASES

    return {name: CASES[name] for name in names or CASES}


def networks(arguments: argparse.Namespace) -> Table:
    from zoo import sample

    figures = {}
    for name, case in zoo_cases(arguments.models).items():
        x, make = sample(case.shape), case.calibrated_model
        with torch.no_grad():
            contenders = {
                peer: contender(peer, f"zoo-{name}", x, make)
                for peer in ["Tilefold", *arguments.peers]
            }
            figures[name] = compare(name, contenders, arguments.seconds)
    return ratios(figures, arguments.peers)


def trained(arguments: argparse.Namespace) -> Table:
    """Trained weights and real photographs give the zeros that users have."""
    import zoo

    figures = {}
    for name in arguments.models or ["resnet50", "resnet18"]:
        for picture, makes_zeros in ("china", True), ("flower", True), ("china", False):
            x, make = zoo.photograph(picture), functools.partial(zoo.trained, name, makes_zeros)
            kind = "" if makes_zeros else " without zeros"
            with torch.no_grad():
                contenders = {
                    peer: contender(peer, f"trained {name}{kind}", x, make)
                    for peer in ["Tilefold", *arguments.peers]
                }
                label = f"{name}{kind}, {picture}"
                figures[label] = compare(label, contenders, arguments.seconds)
    return ratios(figures, arguments.peers)


def steps(arguments: argparse.Namespace) -> Table:
    """Prints the time of each step of a model that is one network."""
    from zoo import sample

    figures = {}
    tilefold.set_num_threads(arguments.threads)
    for name, case in zoo_cases(arguments.models).items():
        fast = functools.partial(
            tilefold.torch.optimize(case.calibrated_model()), sample(case.shape)
        )
        real = IslandNetwork.run
        with mock.patch.object(IslandNetwork, "run", autospec=True, side_effect=real) as run:
            fast()
            (((island, *inputs), _),) = run.call_args_list
        for _ in range(2):
            profile = island.network.profile(*inputs)
        print(name, *profile, sep="\n  ")
        figures[name] = {"Steps": len(profile), "ms": sum(s.seconds for s in profile) * 1e3}
    return Table(figures, "one run", versions(), "amount")


def detector(arguments: argparse.Namespace) -> Table:
    """Each image has a size that neither side has seen, so planning counts."""
    model = torchvision_model("fasterrcnn_resnet50_fpn")
    model.transform.resize = lambda image, target: (image, target)
    sizes = [(height, width) for height in range(128, 288, 32) for width in range(128, 448, 32)]
    models = {
        "Tilefold": tilefold.torch.optimize(model),
        "channels-first": model,
        "channels-last": channels_last(copy.deepcopy(model)),
    }
    totals = dict.fromkeys(models, 0.0)
    with torch.no_grad():
        for size in sizes:
            image = torch.rand(3, *size)
            for name, each in models.items():
                totals[name] += time_once(functools.partial(each, [image]))
    seconds = {NAMES.get(name, name): total for name, total in totals.items()}
    return Table({f"Seconds for {len(sizes)} sizes": seconds}, "one run", versions(), "amount")


def time_once(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class UNet(nn.Module):
    """Two convolutions on each level. It is 2-D with batch norm, or 3-D with instance norm."""

    def __init__(self, axes: int, widths: list[int]) -> None:
        super().__init__()
        conv, up = getattr(nn, f"Conv{axes}d"), getattr(nn, f"ConvTranspose{axes}d")
        norm = nn.BatchNorm2d if axes == 2 else functools.partial(nn.InstanceNorm3d, affine=True)

        def level(inputs: int, width: int) -> Iterator[nn.Module]:
            for channels in (inputs, width):
                yield from (
                    conv(channels, width, 3, padding=1, bias=False),
                    norm(width),
                    nn.ReLU(True),
                )

        narrower = widths[-2::-1]
        self.pool = getattr(nn, f"MaxPool{axes}d")(2)
        self.downs = nn.ModuleList(
            nn.Sequential(*level(*pair)) for pair in zip([3, *widths], widths, strict=False)
        )
        self.ups = nn.ModuleList(up(2 * width, width, 2, stride=2) for width in narrower)
        self.merges = nn.ModuleList(nn.Sequential(*level(2 * width, width)) for width in narrower)
        self.head = conv(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.downs[:-1]:
            skips.append(down(x))
            x = self.pool(skips[-1])
        x = self.downs[-1](x)
        for up, merge in zip(self.ups, self.merges, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def training_step(model: nn.Module, x: Tensor) -> Work:
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step() -> None:
        optimiser.zero_grad()
        logits = model(x)
        labels = torch.zeros(logits.shape[:1] + logits.shape[2:], dtype=torch.long)
        nn.functional.cross_entropy(logits, labels).backward()
        optimiser.step()

    return step


def training(arguments: argparse.Namespace) -> Table:
    cases: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
        "resnet18": (torchvision.models.resnet18, (8, 3, 224, 224)),
        "unet": (lambda: UNet(2, [64, 128, 256, 512, 1024]), (8, 3, 128, 128)),
        "unet3d": (lambda: UNet(3, [32, 64, 128, 256]), (1, 3, 64, 64, 64)),
        "nnunet": (lambda: zoo_cases(["nnunet"])["nnunet"].make(), (1, 1, 64, 64, 64)),
    }
    figures = {}
    for name in arguments.models or ["resnet18", "unet"]:
        make, (batch, *size) = cases[name]
        x, model = torch.randn(arguments.batch or batch, *size), make()
        last = channels_last(copy.deepcopy(model), x.dim()), channels_last(x, x.dim())
        ours, our_x = copy.deepcopy((model, x) if arguments.channels_first else last)
        steps = {
            "Tilefold": training_step(tilefold.torch.convert(ours), our_x),
            "channels-last": training_step(*last),
            "channels-first": training_step(model, x),
        }
        figures[name] = compare(name, steps, arguments.seconds)
    return ratios(figures)


def overhead(arguments: argparse.Namespace) -> Table:
    conv, x = nn.Conv2d(8, 8, 1).eval(), torch.randn(1, 8, 2, 2)
    layers: dict[str, Work] = {
        "`tilefold.Conv`": functools.partial(tilefold.Conv(conv.weight, conv.bias), x.numpy()),
        "`optimize`": functools.partial(tilefold.torch.optimize(conv), x),
        "`convert`": functools.partial(tilefold.torch.convert(copy.deepcopy(conv)), x),
        "PyTorch": functools.partial(conv, x),
    }
    figures = {}
    for label, gradients in ("Under `no_grad`", False), ("With autograd", True):
        with torch.set_grad_enabled(gradients):
            times = measure(layers, arguments.seconds / 4)
        figures[label] = {name: seconds * 1e6 for name, seconds in times.items()}
    return Table(figures, "medians", versions(), "amount")


def first(arguments: argparse.Namespace) -> Table:
    """The first model also pays for the parts of Dynamo that are imported late."""
    sizes = {"First call": (224, 224), "Second call": (224, 224), "Another size": (200, 260)}
    figures = {}
    for name in arguments.models or ["resnet50", "resnet18", "mobilenet_v2", "densenet121"]:
        fast = tilefold.torch.optimize(torchvision_model(name))
        figures[name] = {
            label: time_once(functools.partial(fast, torch.randn(1, 3, *size)))
            for label, size in sizes.items()
        }
    return Table(figures, "one run", versions(), "amount")


def resident_megabytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 // 10**6


def memory_of(peer: str, name: str) -> int:
    torch.set_num_threads(1)
    if peer in RUNTIMES:
        importlib.import_module(peer)
    before = resident_megabytes("VmRSS")
    with torch.no_grad():
        work = contender(peer, name, torch.randn(1, 3, 224, 224))
        for _ in range(3):
            work()
    return resident_megabytes("VmHWM") - before


def in_a_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def memory(arguments: argparse.Namespace) -> Table:
    """Each contender's peak MB in a process of its own, less what the imports take."""
    figures: Figures = {}
    for name in arguments.models or MODELS:
        model = torchvision_model(name)
        exported(name, functools.partial(torchvision_model, name), torch.zeros(1, 3, 224, 224))
        figures[name] = {"Weights": sum(p.nbytes for p in model.parameters()) // 10**6}
        for peer in ["Tilefold", *arguments.peers]:
            figures[name][NAMES.get(peer, peer)] = in_a_new_process(memory_of, peer, name)
    return Table(figures, "one run", versions(arguments.peers), "amount")


def peak_of(peer: str, name: str, is_tenfold: bool = False) -> int:
    """The MB of a model, its input and two calls. The original stays alive beside our copy."""
    torch.set_num_threads(1)
    case = zoo_cases([name])[name]
    before = resident_megabytes("VmRSS")
    model, x = case.model(), torch.randn(case.tenfold_shape if is_tenfold else case.shape)
    with torch.no_grad():
        work = contender(peer, name, x, lambda: model)
        for _ in range(2):
            work()
    return resident_megabytes("VmHWM") - before


def peaks(arguments: argparse.Namespace) -> Table:
    figures: Figures = {}
    for name in zoo_cases(arguments.models):
        ours, plain = (in_a_new_process(peak_of, p, name) for p in ("Tilefold", "channels-first"))
        figures[name] = {"Tilefold's MB": ours, "PyTorch's MB": plain, "Factor": ours / plain}
    return Table(figures, "one run", versions(), "amount", {"Factor": "factor"})


def growth(arguments: argparse.Namespace) -> Table:
    """By what factor our time and our peak memory grow at ten times the pixels."""
    from zoo import sample

    figures = {}
    for name, case in zoo_cases(arguments.models).items():
        fast = tilefold.torch.optimize(case.calibrated_model())
        shapes = {"small": case.shape, "large": case.tenfold_shape}
        calls: dict[str, Work] = {k: functools.partial(fast, sample(s)) for k, s in shapes.items()}
        for call in calls.values():
            call()
        times = measure(calls, arguments.seconds)
        small, large = (in_a_new_process(peak_of, "Tilefold", name, each) for each in (False, True))
        figures[name] = {"Time": times["large"] / times["small"], "Memory": large / small}
    return Table(figures, "medians of time", versions(), "factor")


def main() -> None:
    of_torchvision = inference, training, families, detector, first, overhead, memory
    jobs = {job.__name__: job for job in (*of_torchvision, networks, trained, steps, peaks, growth)}
    peers = ["channels-last", "onnxruntime", "openvino"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--channels-first", action="store_true", help="for Tilefold, in training")
    parser.add_argument("--seconds", type=float, default=2, help="for each contender and model")
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=[*peers, "channels-first", "inductor", "backend"],
    )
    parser.add_argument("--commit", help="what Tilefold was built from; needed to record")
    arguments = parser.parse_args()
    section, commit = arguments.job, None
    for line, name in SECTIONS.items():
        if vars(parser.parse_args(line.split())) | {"commit": arguments.commit} == vars(arguments):
            section, commit = name, results.commit_of(arguments.commit)
    is_of_zoo = arguments.job in ("networks", "trained")
    arguments.peers = arguments.peers or (["onnxruntime"] if is_of_zoo else peers)
    torch.set_num_threads(arguments.threads)
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    print(*cpu, f"threads {arguments.threads}", f"PyTorch {torch.__version__}", sep=", ")
    pages.publish(section, jobs[arguments.job](arguments), commit)


if __name__ == "__main__":
    main()
