"""The 1-D U-Net of Diffusion Policy, which FiLM conditions on the noise level and the observation."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from touchgym.policies.imitation.act import encode_positions
from touchgym.policies.imitation.settings import DiffusionConfig


def _make_convolution(in_channels: int, out_channels: int, kernel_size: int) -> nn.Sequential:
    convolution = nn.Conv1d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)
    return nn.Sequential(convolution, nn.GroupNorm(8, out_channels), nn.Mish())


class _FilmBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, condition_size: int) -> None:
        super().__init__()
        self.conv1 = _make_convolution(in_channels, out_channels, kernel_size)
        self.conv2 = _make_convolution(out_channels, out_channels, kernel_size)
        self.film = nn.Linear(condition_size, 2 * out_channels)
        self.skip = nn.Conv1d(in_channels, out_channels, 1) if in_channels != out_channels else nn.Identity()

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.film(condition)[..., None].chunk(2, 1)
        modulated = self.conv1(features) * (1 + scale) + shift
        return self.conv2(modulated) + self.skip(features)


class _FilmStage(nn.ModuleList):
    def __init__(self, in_channels: int, out_channels: int, config: DiffusionConfig, condition_size: int) -> None:
        super().__init__()
        for _ in range(config.blocks):
            self.append(_FilmBlock(in_channels, out_channels, config.kernel, condition_size))
            in_channels = out_channels

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        for block in self:
            features = block(features, condition)
        return features


class UNet1d(nn.Module):
    """Maps noisy actions of shape (batch, chunk_length, action_size) to a prediction of the same shape."""

    def __init__(self, config: DiffusionConfig, observation_size: int, action_size: int) -> None:
        super().__init__()
        widths = config.widths
        timestep_width = config.step_width
        make_stage = partial(_FilmStage, config=config, condition_size=timestep_width + observation_size)
        self.timestep_width = timestep_width
        self.timestep_mlp = nn.Sequential(
            nn.Linear(timestep_width, 4 * timestep_width), nn.Mish(), nn.Linear(4 * timestep_width, timestep_width)
        )
        self.down_stages = nn.ModuleList(make_stage(*channels) for channels in pairwise((action_size, *widths)))
        self.downsamplers = nn.ModuleList(nn.Conv1d(width, width, 3, 2, 1) for width in widths[:-1])
        self.middle_stage = make_stage(widths[-1], widths[-1])
        self.up_stages = nn.ModuleList(make_stage(2 * wide, narrow) for wide, narrow in pairwise(widths[::-1]))
        self.upsamplers = nn.ModuleList(nn.ConvTranspose1d(width, width, 4, 2, 1) for width in widths[-2::-1])
        self.output_layers = nn.Sequential(
            _make_convolution(widths[0], widths[0], config.kernel), nn.Conv1d(widths[0], action_size, 1)
        )

    def forward(self, actions: Tensor, timesteps: Tensor, observation_features: Tensor) -> Tensor:
        timestep_features = self.timestep_mlp(encode_positions(timesteps, self.timestep_width))
        condition = nn.functional.mish(torch.cat([timestep_features, observation_features], 1))
        skips = [self.down_stages[0](actions.mT, condition)]
        for downsample, stage in zip(self.downsamplers, self.down_stages[1:], strict=True):
            skips.append(stage(downsample(skips[-1]), condition))
        features = self.middle_stage(skips[-1], condition)
        for stage, upsample in zip(self.up_stages, self.upsamplers, strict=True):
            features = upsample(stage(torch.cat([features, skips.pop()], 1), condition))
        return self.output_layers(features).mT.float()
