"""A Stable-Baselines3 feature extractor that applies convolutions to every image, whatever its type and size."""

import math
from collections.abc import Collection, Mapping

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from touchgym.config import validation

MIN_IMAGE_SIDE = 8  # a narrower array, such as a list of points, is a vector
MAX_MAP_SIDE = 8  # convolutions are added until the feature map is this small
FIRST_CHANNEL_COUNT = 16
MAX_CHANNEL_COUNT = 64


class ImageExtractor(BaseFeaturesExtractor):
    """Gives `image_features` for each image in a Dict observation, and flattens the other entries.

    An image is a Box with two or three axes, whose height and width are at least 8: a colour or tactile image, a depth
    map, a mask or a tactile field. Entries in `vector_keys` are flattened even if they have such a shape.
    """

    def __init__(
        self, observation_space: gym.spaces.Dict, image_features: int = 128, vector_keys: Collection[str] = ()
    ) -> None:
        if not isinstance(observation_space, gym.spaces.Dict):
            raise ValueError(f"ImageExtractor needs a Dict observation space, not {observation_space}")
        validation.validate_int("image_features", image_features, 1)
        for key in vector_keys:
            validation.validate_choice("observation in vector_keys,", key, observation_space.keys())
        extractors: dict[str, nn.Module] = {}
        feature_count = 0
        for key, space in observation_space.items():
            if isinstance(space, gym.spaces.Box) and _is_image(space) and key not in vector_keys:
                extractors[key] = _ImageNetwork(space, image_features)
                feature_count += image_features
            else:
                extractors[key] = nn.Flatten()
                feature_count += get_flattened_obs_dim(space)
        super().__init__(observation_space, feature_count)
        self.extractors = nn.ModuleDict(extractors)

    def forward(self, obs: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([extractor(obs[key]) for key, extractor in self.extractors.items()], 1)


def _is_image(space: gym.spaces.Box) -> bool:
    return len(space.shape) in (2, 3) and sorted(space.shape)[-2] >= MIN_IMAGE_SIDE


class _ImageNetwork(nn.Module):
    def __init__(self, space: gym.spaces.Box, feature_count: int) -> None:
        super().__init__()
        # Stable-Baselines3 has already transposed uint8 images and scaled them to [0, 1].
        is_preprocessed = is_image_space(space)
        self._is_channels_last = len(space.shape) == 3 and not is_preprocessed and space.shape[2] <= space.shape[0]
        is_scalable = space.is_bounded() and not is_preprocessed
        self._scale = float(np.abs([space.low, space.high]).max() or 1) if is_scalable else 1.0
        channels, height, width = self._move_channels_first(torch.empty(1, *space.shape)).shape[1:]
        self.layers = nn.Sequential()
        output_channels = FIRST_CHANNEL_COUNT
        while not self.layers or max(height, width) > MAX_MAP_SIDE:
            self.layers.extend([nn.Conv2d(channels, output_channels, 3, stride=2, padding=1), nn.ReLU()])
            channels = output_channels
            output_channels = min(2 * channels, MAX_CHANNEL_COUNT)
            height = math.ceil(height / 2)
            width = math.ceil(width / 2)
        self.layers.extend([nn.Flatten(), nn.Linear(channels * height * width, feature_count), nn.ReLU()])

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(self._move_channels_first(images) / self._scale)

    def _move_channels_first(self, images: Tensor) -> Tensor:
        if images.ndim == 3:
            return images[:, None]
        return images.permute(0, 3, 1, 2) if self._is_channels_last else images
