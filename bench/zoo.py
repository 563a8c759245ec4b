"""Other people's whole networks, and the inputs that they are timed on."""

import dataclasses
import functools
from collections.abc import Callable

import segmentation_models_pytorch
import timm
import torch
from diffusers.models.autoencoders.vae import Decoder
from dynamic_network_architectures.architectures.unet import PlainConvUNet
from sklearn.datasets import load_sample_image
from spandrel.architectures.ESRGAN import ESRGAN
from torch import Tensor, nn
from torchvision.transforms import functional as images
from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig


@dataclasses.dataclass(frozen=True)
class Case:
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]
    tenfold_shape: tuple[int, ...]  # It has ten times the pixels.

    def model(self) -> nn.Module:
        torch.manual_seed(0)
        return self.make().eval()

    def calibrated_model(self) -> nn.Module:
        """Without true statistics in its batch norms, the signal would die out or blow up."""
        model = self.model()
        if norms := [each for each in model.modules() if isinstance(each, nn.BatchNorm2d)]:
            for norm in norms:
                norm.train().momentum = 1.0
            with torch.no_grad():
                model(sample((2, *self.shape[1:])))
        return model.eval()


def sample(shape: tuple[int, ...]) -> Tensor:
    """One or two of scikit-learn's photographs if it is the shape of those, and otherwise noise."""
    if len(shape) != 4 or shape[1] != 3:
        return torch.randn(shape)
    names = ["china.jpg", "flower.jpg"][: shape[0]]
    pixels = torch.stack([torch.tensor(load_sample_image(name)) for name in names]).float()
    scaled = nn.functional.interpolate(pixels.movedim(3, 1), shape[2:], mode="area")
    return ((scaled - scaled.mean()) / scaled.std()).contiguous()


def photograph(name: str) -> Tensor:
    """One of scikit-learn's photographs, prepared as for a classifier trained on ImageNet."""
    whole = images.to_tensor(load_sample_image(f"{name}.jpg").copy())
    middle = images.center_crop(images.resize(whole, 232), 224)
    return images.normalize(middle, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))[None]


def trained(name: str, makes_zeros: bool) -> nn.Module:
    """A ResNet with trained weights. With a slight slope, its ReLUs leave no zeros to skip."""
    relu = nn.ReLU if makes_zeros else functools.partial(nn.LeakyReLU, 1e-3)
    return timm.create_model(f"{name}.a1_in1k", pretrained=True, act_layer=relu).eval()


def _nnunet() -> nn.Module:
    return PlainConvUNet(
        input_channels=1,
        n_stages=5,
        features_per_stage=(32, 64, 128, 256, 320),
        conv_op=nn.Conv3d,
        kernel_sizes=3,
        strides=(1, 2, 2, 2, 2),
        n_conv_per_stage=2,
        num_classes=3,
        n_conv_per_stage_decoder=2,
        conv_bias=True,
        norm_op=nn.InstanceNorm3d,
        norm_op_kwargs={"affine": True},
        nonlin=nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
    )


def _vae() -> nn.Module:
    """The decoder of Stable Diffusion."""
    widths = (128, 256, 512, 512)
    blocks = ("UpDecoderBlock2D",) * len(widths)
    return Decoder(in_channels=4, out_channels=3, up_block_types=blocks, block_out_channels=widths)


def _esrgan() -> nn.Module:
    return ESRGAN(num_filters=64, num_blocks=23, scale=4)


def _unet() -> nn.Module:
    return segmentation_models_pytorch.Unet(
        encoder_name="resnet34", encoder_weights=None, classes=2
    )


def _hifigan() -> nn.Module:
    return SpeechT5HifiGan(SpeechT5HifiGanConfig(normalize_before=False, initializer_range=0.02))


def _classifier(name: str, **options: float) -> Case:
    make = functools.partial(timm.create_model, name, **options)
    return Case(make, (1, 3, 224, 224), (1, 3, 560, 896))


# These have random weights.
CASES = {
    "nnunet": Case(_nnunet, (1, 1, 64, 64, 64), (1, 1, 128, 128, 160)),
    "vae": Case(_vae, (1, 4, 32, 32), (1, 4, 80, 128)),
    "esrgan": Case(_esrgan, (1, 3, 64, 64), (1, 3, 160, 256)),
    "unet": Case(_unet, (1, 3, 512, 512), (1, 3, 1280, 2048)),
    "hifigan": Case(_hifigan, (1, 188, 80), (1, 1880, 80)),
    "densenet121": _classifier("densenet121"),
    "convnext_tiny": _classifier("convnext_tiny", ls_init_value=0.5),
    "efficientnet_b0": _classifier("efficientnet_b0"),
    "resnet50": _classifier("resnet50"),
    "mobilenet_v2": _classifier("mobilenetv2_100"),
}
