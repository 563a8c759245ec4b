"""Pretrained models from Hugging Face, on scikit-image's photographs."""

import numpy as np
import pytest
import skimage.data
import timm
import torch
import transformers
from PIL import Image

from networks import assert_agree, operators_of
from tilefold.torch import optimize, report

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
PHOTOS = [
    Image.fromarray(getattr(skimage.data, name)())
    for name in ("chelsea", "coffee", "astronaut", "rocket")
]
CATS = range(281, 286)  # ImageNet's classes.


def assert_same_classes(ours, theirs):
    for row, expected in zip(ours, theirs, strict=True):
        assert_agree(row, expected, 1e-4)
    assert torch.equal(ours.topk(5).indices, theirs.topk(5).indices)
    assert ours[0].argmax().item() in CATS


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k"])
@torch.no_grad()
def test_timm(name):
    model = timm.create_model(f"hf_hub:timm/{name}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    x, fast = torch.stack([prepare(photo) for photo in PHOTOS]), optimize(model)
    assert_same_classes(fast(x), model(x))
    assert_same_classes(fast(x[:1]), model(x[:1]))
    assert not report(fast).left


@torch.no_grad()
def test_microsoft_resnet():
    name = "microsoft/resnet-50"
    model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(PHOTOS, return_tensors="pt")
    fast = optimize(model)
    assert_same_classes(fast(**inputs).logits, model(**inputs).logits)
    assert sum("conv2d + batch_norm" in entry.operation for entry in report(fast).taken) == 53


@torch.no_grad()
def test_whisper_encoder():
    name = "openai/whisper-tiny"
    model = transformers.WhisperModel.from_pretrained(name).get_encoder().eval()
    time = np.arange(5 * 16000) / 16000
    siren = np.sin(2 * np.pi * (600 * time + 40 * np.sin(7 * time)))
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    x = extractor(siren, sampling_rate=16000, return_tensors="pt").input_features
    fast = optimize(model)
    assert_agree(fast(x).last_hidden_state, model(x).last_hidden_state, 1e-4)
    assert not {"aten::conv1d", "aten::linear"} & operators_of(lambda: fast(x))
