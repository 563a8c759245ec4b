"""A model of each of torchvision's families, with random weights."""

import ctypes
import gc

import pytest
import torch
import torchvision
from torch import nn

from networks import assert_agree, operators_of, trained
from tilefold.torch import optimize, report

FAMILIES = [
    *("alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "efficientnet_v2_s"),
    *("googlenet", "inception_v3", "maxvit_t", "mnasnet1_0", "mobilenet_v2", "mobilenet_v3_small"),
    *("regnet_y_400mf", "resnet18", "resnext50_32x4d", "shufflenet_v2_x1_0", "squeezenet1_1"),
    *("swin_t", "vgg11_bn", "vit_b_32", "wide_resnet50_2"),
    *("deeplabv3_mobilenet_v3_large", "r3d_18"),
]
SHAPES = {"inception_v3": (3, 299, 299), "r3d_18": (3, 8, 64, 64)}


def make(name, **options):
    torch.manual_seed(0)
    if name in ("googlenet", "inception_v3"):
        options["init_weights"] = False
    if name.startswith(("deeplab", "fasterrcnn")):
        options["weights_backbone"] = None
    return torchvision.models.get_model(name, **options)


@torch.no_grad()
def calibrated(model, x):
    """As made, many of these models lose their input on the way, and give only their last bias."""
    trained(model)
    for name, parameter in model.named_parameters():
        if name.endswith("layer_scale") or (parameter.dim() > 1 and not parameter.any()):
            parameter.normal_(0, 0.1)
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.train().momentum = 1
    model(x)
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.running_var += 0.2 * module.running_var.mean()  # Or rounding would be blown up.
    return model.eval()


@pytest.mark.parametrize("name", FAMILIES)
@torch.no_grad()
def test_a_family(name):
    model = make(name)
    x = torch.randn(3, *SHAPES.get(name, (3, 224, 224)))
    fast = optimize(calibrated(model, x))
    assert_agree(fast(x[:2]), model(x[:2]), 1e-4)
    assert not [operator for operator in operators_of(lambda: fast(x[:2])) if "conv" in operator]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize("name", ["resnet18", "densenet121", "shufflenet_v2_x1_0", "convnext_tiny"])
@torch.no_grad()
def test_the_backend(name):
    torch.compiler.reset()
    model, x = make(name), torch.randn(2, 3, 96, 96)
    fast = torch.compile(calibrated(model, x), backend="tilefold")
    for images in (x, torch.randn(3, 3, 64, 128)):
        assert_agree(fast(images), model(images), 1e-4)
    assert not [operator for operator in operators_of(lambda: fast(x)) if "conv" in operator]


@torch.no_grad()
def test_faster_rcnn_over_50_sizes():
    model = make("fasterrcnn_resnet50_fpn", rpn_post_nms_top_n_test=20, num_classes=4)
    model.backbone = torchvision.models.detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet50", weights=None
    )
    for name, module in trained(model).named_modules():
        if name.endswith("bn3"):
            module.weight *= 0.1  # Keeps the activations near 1.
    assert isinstance(model.backbone.body.bn1, torchvision.ops.FrozenBatchNorm2d)
    model.transform.resize = lambda image, target: (image, target)
    fast = optimize(model)

    boxes = 0
    for height in range(60, 200, 32):
        for width in range(61, 381, 32):
            images = [torch.rand(3, height, width)]
            (ours,), (theirs,) = fast(images), model(images)
            # Boxes with all but equal scores may come in either order.
            rows = [
                torch.cat(
                    [d["boxes"], 100 * d["scores"][:, None], d["labels"][:, None]], 1
                ).double()
                for d in (ours, theirs)
            ]
            assert rows[0].shape == rows[1].shape
            assert torch.cdist(*rows).amin(0).max() < 0.01
            boxes += len(rows[1])
    assert boxes > 500
    assert report(fast).taken[0].operation == "conv2d + mul + add + relu"


class Mallinfo(ctypes.Structure):
    _fields_ = [("fields", ctypes.c_size_t * 10)]


def allocated_bytes():
    gc.collect()
    (mallinfo := ctypes.CDLL(None).mallinfo2).restype = Mallinfo
    fields = mallinfo().fields
    return fields[4] + fields[7]  # Mapped, and in use on the heap.


@pytest.mark.parametrize("name", ["vgg16", "resnet18", "resnet50", "mobilenet_v2"])
@pytest.mark.parametrize(("limit", "factor"), [(None, 4.5), (0, 1.5)])
def test_the_packed_weights_are_bounded(name, limit, factor):
    """All that the model holds is counted, with its plans, after sizes that want every tile."""
    model = make(name).eval()
    fast = optimize(model, max_packed_bytes=limit)
    for size in (32, 100, 224, 400):
        fast(torch.ones(1, 3, size, size))
    holding = allocated_bytes()
    del fast
    weights = sum(parameter.nbytes for parameter in model.parameters())
    packed = holding - allocated_bytes() - weights  # The copy of the model has parameters too.
    assert weights * 0.9 < packed <= factor * weights
