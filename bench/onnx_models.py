"""The ONNX files that the plugin is timed on, and their inputs."""

import dataclasses
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]

FILES = Path(__file__).parents[1] / "build" / "onnx"
NETWORKS = [
    *("nnunet", "vae", "esrgan", "unet", "hifigan"),
    *("densenet121", "convnext_tiny", "efficientnet_b0", "resnet50"),
]
VOICES = "rhasspy/piper-voices"
MEDIUM_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
HIGH_VOICE = "en/en_GB/cori/high/en_GB-cori-high.onnx"

# "The quick brown fox jumps over the lazy dog, and then it runs away."
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ðˈɛn ɪt ɹˈʌnz ɐwˈeɪ."  # noqa: RUF001


@dataclasses.dataclass(frozen=True)
class Model:
    path: str
    calls: list[Inputs]  # They are used in turn.


def phoneme_ids(phonemes: str) -> list[int]:
    table = json.loads(Path(hf_hub_download(VOICES, f"{MEDIUM_VOICE}.json")).read_bytes())
    return [table["phoneme_id_map"][phoneme][0] for phoneme in phonemes]


def piper(voice: str, lengths: int = 1) -> Model:
    """Durations get no noise, so that every runtime makes as many samples."""

    def call(phonemes: str) -> Inputs:
        ids = phoneme_ids("_".join(f"^{phonemes}$"))
        return {
            "input": np.array([ids]),
            "input_lengths": np.array([len(ids)]),
            "scales": np.array([0.667, 1, 0], np.float32),
        }

    calls = [call(PHONEMES[: len(PHONEMES) - cut]) for cut in range(lengths)]
    return Model(hf_hub_download(VOICES, voice), calls)


def kokoro() -> Model:
    inputs: Inputs = {
        "input_ids": np.array([[0, *phoneme_ids(PHONEMES[:40]), 0]]),
        "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    return Model(path, [inputs])


def minilm() -> Model:
    ids = np.random.default_rng(0).integers(1000, 20000, (1, 128))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return Model(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), [inputs])


def yolo() -> tuple[Any, Any]:
    """As Ultralytics's own export prepares it."""
    from ultralytics.nn.tasks import DetectionModel
    from zoo import Case, sample

    shape = 1, 3, 640, 640
    make = functools.partial(DetectionModel, "yolov8n.yaml", verbose=False)
    model = Case(make, shape, shape).calibrated_model().fuse(verbose=False)
    for module in model.modules():
        if hasattr(module, "export"):
            module.export, module.format = True, "onnx"
        if hasattr(module, "forward_split"):
            module.forward = module.forward_split
    return model, sample(shape)


def network(name: str) -> tuple[Any, Any]:
    from zoo import CASES, sample

    return CASES[name].calibrated_model(), sample(CASES[name].shape)


def exported(name: str, make: Callable[[], tuple[Any, Any]], with_dynamo: bool) -> Model:
    path = FILES / f"plugin-{name}-{'dynamo' if with_dynamo else 'torchscript'}.onnx"
    if not path.with_suffix(".npy").exists():
        import torch

        FILES.mkdir(parents=True, exist_ok=True)
        model, x = make()
        with torch.no_grad():
            torch.onnx.export(
                model, (x,), path, input_names=["x"], dynamo=with_dynamo, verbose=False
            )
        np.save(path.with_suffix(".npy"), x.numpy())
    return Model(str(path), [{"x": np.load(path.with_suffix(".npy"))}])


def catalogue(with_dynamo: bool) -> dict[str, Callable[[], Model]]:
    return {
        "piper-medium": functools.partial(piper, MEDIUM_VOICE),
        "piper-medium-varied": functools.partial(piper, MEDIUM_VOICE, lengths=40),
        "piper-high": functools.partial(piper, HIGH_VOICE),
        "kokoro": kokoro,
        "yolov8n": functools.partial(exported, "yolov8n", yolo, with_dynamo=False),
        **{
            name: functools.partial(exported, name, functools.partial(network, name), with_dynamo)
            for name in NETWORKS
        },
        "minilm": minilm,
    }
