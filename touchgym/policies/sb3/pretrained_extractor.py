"""A Stable-Baselines3 feature extractor that uses the encoders of `touchgym usb pretrain`."""

import re
from collections.abc import Callable, Mapping

import gymnasium as gym
import torch
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from touchgym.policies.imitation.encoders import ImageEncoder
from touchgym.policies.imitation.pretrained import PretrainedEncoders
from touchgym.storage.checkpoint_migrations import VERSION_2_ENCODER_NAMES


class PretrainedExtractor(BaseFeaturesExtractor):
    """Encodes each camera and the tactile image with the run `encoders`, and passes vectors through unchanged.

    Images must have the sizes of pretraining. One BeadSight frame is repeated to fill the encoder's stack of five.
    """

    def __init__(self, observation_space: gym.spaces.Dict, encoders: str, frozen: bool = True) -> None:
        pretrained = PretrainedEncoders(encoders)
        observation_config = pretrained.config.senses
        encoders_by_key: dict[str, ImageEncoder] = {}
        feature_count = 0
        for key, space in observation_space.items():
            shape = space.shape or ()
            is_camera = key.startswith("camera_")
            if len(shape) == 1:
                feature_count += shape[0]
            elif is_camera or key == observation_config.tactile_key:
                expected_size = observation_config.image_size if is_camera else observation_config.tactile_size
                size = shape[1:] if is_image_space(space) else shape[:2]
                if size != expected_size:
                    raise ValueError(f"these encoders need {key} of size {expected_size}, but the env's is {size}")
                encoders_by_key[key] = pretrained.network.camera if is_camera else pretrained.network.touch
                feature_count += encoders_by_key[key].pooled_size
        super().__init__(observation_space, feature_count)
        self._tactile_frame_count = pretrained.network.tactile_frame_count
        self._encoders_by_key = encoders_by_key
        self.encoders = nn.ModuleList(dict.fromkeys(encoders_by_key.values())).requires_grad_(not frozen)
        self.register_load_state_dict_pre_hook(_migrate_version_1_keys)

    def apply(self, fn: Callable[[nn.Module], None]) -> "PretrainedExtractor":
        """Do nothing. Stable-Baselines3 initializes a policy's weights through this, which would erase pretraining."""
        return self

    def forward(self, obs: Mapping[str, Tensor]) -> Tensor:
        features = [values for values in obs.values() if values.ndim == 2]
        self.encoders.eval()  # batch statistics would differ between rollouts and updates
        for key, encoder in self._encoders_by_key.items():
            # Stable-Baselines3 transposes uint8 images to channels first, and scales them to [0, 1].
            images = obs[key] if key == "tactile_field" else obs[key].permute(0, 2, 3, 1) * 255
            frame_count = 1 if key.startswith("camera_") else self._tactile_frame_count
            frames = images[:, None].expand(-1, frame_count, -1, -1, -1)
            features.append(encoder.pool_features(encoder(frames)))
        return torch.cat(features, 1)


def _migrate_version_1_keys(module: nn.Module, state_dict: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Rename, in place, the keys of a model zip whose encoders have the names of checkpoint version 1."""
    pattern = re.compile(rf"{re.escape(prefix)}_used\.(\d+)\.(\w+)(.*)")
    for key in list(state_dict):
        if match := pattern.fullmatch(key):
            index, name, suffix = match.groups()
            new_name = VERSION_2_ENCODER_NAMES.get(name, name)
            state_dict[f"{prefix}encoders.{index}.{new_name}{suffix}"] = state_dict.pop(key)
