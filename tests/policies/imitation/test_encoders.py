import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from touchgym.policies.imitation.encoders import ImageEncoder
from touchgym.policies.imitation.settings import ACT_PRESETS, EncoderConfig

RESNET_18 = ACT_PRESETS["paper"].model.encoder


def test_the_usb_papers_encoder_is_a_resnet_18_with_its_token_counts():
    camera = ImageEncoder(RESNET_18, (400, 480))
    tactile = ImageEncoder(RESNET_18, (480, 480), frame_count=5)
    assert sum(weight.numel() for weight in camera.parameters()) == 11_689_512 - 513_000  # without its classifier
    assert (camera.map_shape[1:].numel(), tactile.map_shape[1:].numel(), camera.pooled_size) == (195, 225, 512)
    assert tactile.frame_merger.weight.shape == (3, 15, 3, 3)
    assert camera.backbone.layer2[0].bn1.num_groups == 128 // 16


def test_imagenet_weights_must_have_the_encoders_shape(monkeypatch):
    timm_model = ImageEncoder(replace(RESNET_18, norm="batch"), (32, 32)).backbone
    monkeypatch.setitem(sys.modules, "timm", SimpleNamespace(create_model=lambda name, **options: timm_model))
    encoder = ImageEncoder(RESNET_18, (32, 32))
    encoder.load_imagenet_weights("resnet18")
    assert torch.equal(encoder.backbone.layer4[1].conv2.weight, timm_model.layer4[1].conv2.weight)
    with pytest.raises(ValueError, match="does not have this encoder's shape"):
        ImageEncoder(EncoderConfig(), (32, 32)).load_imagenet_weights("resnet18")
