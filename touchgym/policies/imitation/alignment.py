"""The warp that makes a moved camera's images resemble those of training."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from touchgym.policies.imitation.settings import PolicyConfig


def warp_images(images: Tensor, homography: Tensor) -> Tensor:
    """Return float `images`, of shape (..., height, width, 3), resampled at `homography` times each (x, y, 1).

    x and y run from -1 to 1. The result is differentiable with respect to `homography`, which has shape (3, 3).
    """
    height, width = images.shape[-3:-1]
    points = nn.functional.affine_grid(torch.eye(3)[None, :2], [1, 1, height, width], align_corners=False)
    points = nn.functional.pad(points, (0, 1), value=1.0) @ homography.T
    channels = images.movedim(-1, -3).float()
    warped = nn.functional.grid_sample(
        channels.reshape(1, -1, height, width),
        points[..., :2] / points[..., 2:],
        padding_mode="border",
        align_corners=False,
    )
    return warped.view(channels.shape).movedim(-3, -1)


def make_frame_transforms(config: PolicyConfig) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """Return a function of uint8 frames for the observation key of each camera that has a homography."""
    return {
        f"camera_{name}": partial(_warp_frames, homography=torch.tensor(values).view(3, 3))
        for name, values in config.homographies.items()
    }


def _warp_frames(frames: np.ndarray, homography: Tensor) -> np.ndarray:
    return warp_images(torch.from_numpy(frames.astype(np.float32)), homography).round().byte().contiguous().numpy()
