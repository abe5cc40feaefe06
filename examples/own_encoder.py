"""Train ACT with your own tactile encoder. This file is also a plugin for the command line:

touchgym usb train act --plugin examples/own_encoder.py --model.encoder.touch small-cnn --out runs/small-cnn
"""

import tempfile

from torch import Tensor, nn

import touchgym
from touchgym.config import overrides
from touchgym.policies.imitation.encoders import EncoderSpec
from touchgym.policies.imitation.settings import ACT_PRESETS
from touchgym.studies.usb.imitation import train_imitation


class SmallCnn(nn.Module):
    def __init__(self, spec: EncoderSpec, channels: int = 16) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, channels, 4, 4), nn.GELU(), nn.Conv2d(channels, channels, 2, 2))

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)


touchgym.register_encoder("small-cnn", SmallCnn)

if __name__ == "__main__":
    settings = {
        "model.encoder": {"touch": "small-cnn", "touch_options": {"channels": 8}},
        "collecting.episodes": 2,  # too few episodes and steps to learn the task
        "steps": 2,
    }
    with tempfile.TemporaryDirectory() as output_directory:
        train_imitation(output_directory, overrides.load_preset(ACT_PRESETS, settings), workers=1)
        policy = touchgym.load_policy(output_directory)
    print("tactile feature map:", tuple(policy.network.touch.map_shape))
