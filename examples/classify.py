#!/usr/bin/env python3
"""Classify a photograph with a pretrained ResNet-50, every convolution running in Tilefold.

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
BATCH_NORM_EPSILON = 1e-5

Floats = NDArray[np.float32]
Weights = dict[str, Floats]


def conv_norm(
    weights: Weights, name: str, stride: int = 1, post_ops: Sequence[Any] = ()
) -> tilefold.Conv:
    """A convolution with the batch norm after it folded into its weights and bias."""
    kernel = weights[f"{name}.convolution.weight"]
    gamma, beta, mean, variance = (
        weights[f"{name}.normalization.{part}"]
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gamma / np.sqrt(variance + BATCH_NORM_EPSILON)
    return tilefold.Conv(
        kernel * scale[:, None, None, None],
        beta - mean * scale,
        stride=stride,
        padding=kernel.shape[-1] // 2,
        post_ops=post_ops,
    )


class Bottleneck:
    def __init__(self, weights: Weights, name: str, stride: int) -> None:
        projects = f"{name}.shortcut.convolution.weight" in weights
        self.shortcut = conv_norm(weights, f"{name}.shortcut", stride) if projects else None
        self.reduce = conv_norm(weights, f"{name}.layer.0", post_ops=["relu"])
        self.filter = conv_norm(weights, f"{name}.layer.1", stride, post_ops=["relu"])
        self.expand = conv_norm(weights, f"{name}.layer.2", post_ops=[("add", None), "relu"])

    def __call__(self, x: Floats) -> Floats:
        residual = self.shortcut(x) if self.shortcut else x
        return self.expand(self.filter(self.reduce(x)), operands=[residual])


class ResNet:
    def __init__(self, weights: Weights, depths: Sequence[int]) -> None:
        self.stem = conv_norm(weights, "resnet.embedder.embedder", stride=2, post_ops=["relu"])
        self.blocks = [
            Bottleneck(
                weights,
                f"resnet.encoder.stages.{stage}.layers.{block}",
                stride=2 if stage > 0 and block == 0 else 1,
            )
            for stage, depth in enumerate(depths)
            for block in range(depth)
        ]
        # The linear layer is a 1x1 convolution of one pixel.
        self.head = tilefold.Conv(
            weights["classifier.1.weight"][:, :, None, None], weights["classifier.1.bias"]
        )

    def __call__(self, images: Floats) -> Floats:
        x = tilefold.max_pool(self.stem(images), 3, stride=2, padding=1)
        for block in self.blocks:
            x = block(x)
        logits: Floats = self.head(tilefold.avg_pool(x, None))
        return logits[:, :, 0, 0]


def preprocess(photo: Image.Image, config: dict[str, Any]) -> Floats:
    """A batch of one centre crop. Pillow's pixel order is channels-last, the fast layout."""
    size = config["size"]
    resized = round(size / config["crop_pct"])
    square = ImageOps.fit(photo, (resized, resized), Image.Resampling.BICUBIC)
    margin = (resized - size) // 2
    pixels = np.asarray(square)[margin : margin + size, margin : margin + size] / 255
    normalised: Floats = ((pixels - config["image_mean"]) / config["image_std"]).astype(np.float32)
    return normalised[None].transpose(0, 3, 1, 2)


def timed(model: ResNet, images: Floats) -> tuple[Floats, float]:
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
    model = ResNet(load_file(weights), network["depths"])
    logits, first_ms = timed(model, images)
    median_ms = statistics.median(timed(model, images)[1] for _ in range(9))

    odds = np.exp(logits[0] - logits.max())
    for index in np.argsort(-odds)[:5]:
        print(f"{odds[index] / odds.sum():6.1%}  {network['id2label'][str(index)]}")
    print(
        f"{median_ms:.1f} ms an image on {tilefold.get_num_threads()} thread(s); "
        f"the first, which packs weights and generates code, took {first_ms:.0f} ms"
    )
    if arguments.compare:
        compare_with_pytorch(images, logits)


if __name__ == "__main__":
    main()
