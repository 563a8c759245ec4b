#!/usr/bin/env python3
"""Classify a photograph with a pretrained ResNet-50 that runs as one network in Tilefold.

Needs `pip install ".[examples]"`. The first run downloads 100 MB of weights from Hugging Face.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import tilefold

MODEL = "microsoft/resnet-50"

Floats = NDArray[np.float32]
Weights = dict[str, Floats]


def resnet(weights: Weights, depths: Sequence[int]) -> tilefold.Network:
    """The whole model, from images to logits. The library does the fusing."""
    net = tilefold.Network()

    def conv_norm(x: tilefold.Value, name: str, stride: int = 1) -> tilefold.Value:
        net.label(name)
        kernel = weights[f"{name}.convolution.weight"]
        mean, variance, scale, shift = (
            weights[f"{name}.normalization.{part}"]
            for part in ("running_mean", "running_var", "weight", "bias")
        )
        x = net.conv(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return net.batch_norm(x, mean, variance, scale, shift)

    def bottleneck(x: tilefold.Value, name: str, stride: int) -> tilefold.Value:
        projects = f"{name}.shortcut.convolution.weight" in weights
        shortcut = conv_norm(x, f"{name}.shortcut", stride) if projects else x
        x = conv_norm(x, f"{name}.layer.0").apply("relu")
        x = conv_norm(x, f"{name}.layer.1", stride).apply("relu")
        return (conv_norm(x, f"{name}.layer.2") + shortcut).apply("relu")

    x = conv_norm(net.input(4), "resnet.embedder.embedder", stride=2).apply("relu")
    x = net.max_pool(x, 3, stride=2, padding=1)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            x = bottleneck(x, f"resnet.encoder.stages.{stage}.layers.{block}", stride)
    net.label("classifier")
    x = net.mean(x, (2, 3))
    net.output(net.linear(x, weights["classifier.1.weight"], weights["classifier.1.bias"]))
    return net


def preprocess(photo: Image.Image, config: dict[str, Any]) -> Floats:
    """A batch of one centre crop. Pillow's pixel order is channels-last, the fast layout."""
    size = config["size"]
    resized = round(size / config["crop_pct"])
    square = ImageOps.fit(photo, (resized, resized), Image.Resampling.BICUBIC)
    margin = (resized - size) // 2
    pixels = np.asarray(square)[margin : margin + size, margin : margin + size] / 255
    normalised: Floats = ((pixels - config["image_mean"]) / config["image_std"]).astype(np.float32)
    return normalised[None].transpose(0, 3, 1, 2)


def timed(model: tilefold.Network, images: Floats) -> tuple[Floats, float]:
    start = time.perf_counter()
    logits = model(images)
    return logits, (time.perf_counter() - start) * 1000


def compare_with_pytorch(images: Floats, logits: Floats) -> None:
    import torch
    import transformers

    model = transformers.ResNetForImageClassification.from_pretrained(MODEL).eval()
    with torch.no_grad():
        expected = model(torch.from_numpy(images)).logits.numpy()
    error = np.linalg.norm(logits - expected) / np.linalg.norm(expected)
    largest = np.abs(logits - expected).max()
    print(f"logits against PyTorch's: relative L2 error {error:.1e}, largest {largest:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--threads", type=int, default=0, help="default: one for each CPU")
    parser.add_argument(
        "--compare", action="store_true", help="also run PyTorch (needs torch and transformers)"
    )
    parser.add_argument("--profile", action="store_true", help="print each fused step and its time")
    arguments = parser.parse_args()

    try:
        tilefold.set_num_threads(arguments.threads)
        with Image.open(arguments.photo) as file:
            photo = ImageOps.exif_transpose(file).convert("RGB")
        config, preprocessor, weights = (
            Path(hf_hub_download(MODEL, name))
            for name in ("config.json", "preprocessor_config.json", "model.safetensors")
        )
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")

    network = json.loads(config.read_bytes())
    images = preprocess(photo, json.loads(preprocessor.read_bytes()))
    model = resnet(load_file(weights), network["depths"])
    logits, first_ms = timed(model, images)
    median_ms = statistics.median(timed(model, images)[1] for _ in range(9))

    odds = np.exp(logits[0] - logits.max())
    for index in np.argsort(-odds)[:5]:
        print(f"{odds[index] / odds.sum():6.1%}  {network['id2label'][str(index)]}")
    print(
        f"{median_ms:.1f} ms an image on {tilefold.get_num_threads()} thread(s); "
        f"the first, which packs weights and generates code, took {first_ms:.0f} ms"
    )
    if arguments.profile:
        print(*model.profile(images), sep="\n")
    if arguments.compare:
        compare_with_pytorch(images, logits)


if __name__ == "__main__":
    main()
