"""The cloth paper's augmentation of tactile depth images, which also transforms the edge labels."""

import cv2
import numpy as np

from touchgym.policies.touch.settings import AugmentationConfig
from touchgym.specs.cloth_gripper import GRASP_CLASSES, PAD_SIZE
from touchgym.specs.tactile_samples import TactileSamples

NO_FABRIC_MOTION_SCALE = 0.2  # the opposite pad's imprint does not move in real images


def augment_samples(samples: TactileSamples, config: AugmentationConfig, rng: np.random.Generator) -> TactileSamples:
    """Return `samples` with a random depth gain, rotation and translation for each one."""
    count, _, height, width = samples.depth.shape
    motion_scales = np.where(samples.classes == GRASP_CLASSES.index("no fabric"), NO_FABRIC_MOTION_SCALE, 1)
    rotations = motion_scales * rng.uniform(-config.rotation, config.rotation, count)
    shifts = motion_scales[:, None] * rng.uniform(-config.shift, config.shift, (count, 2)) * PAD_SIZE[::-1]
    gains = 1 / (1 + rng.uniform(-config.threshold, config.threshold, (count, 1, 1, 1)))
    depth = (samples.depth * gains.astype(np.float32)).astype(np.float32)

    pad_from_pixel = _make_pad_from_pixel(height, width)
    warps = np.linalg.inv(pad_from_pixel) @ _make_rigid_transforms(rotations, shifts) @ pad_from_pixel
    for frames, warp in zip(depth, warps, strict=True):
        for frame in frames:
            frame[:] = cv2.warpAffine(frame, warp[:2], (width, height), borderMode=cv2.BORDER_REPLICATE)

    angles = samples.edges[:, 1] + rotations
    offsets = samples.edges[:, 0] + shifts[:, 0] * np.cos(angles) + shifts[:, 1] * np.sin(angles)
    return TactileSamples(depth, samples.classes, np.column_stack([offsets, angles]).astype(np.float32))


def _make_pad_from_pixel(height: int, width: int) -> np.ndarray:
    """Return the homogeneous transform from pixel (x, y) to metres from the pad's centre."""
    scaling = np.diag([PAD_SIZE[1] / width, PAD_SIZE[0] / height, 1])
    centring = np.array([(1, 0, (1 - width) / 2), (0, 1, (1 - height) / 2), (0, 0, 1)])
    return scaling @ centring


def _make_rigid_transforms(angles: np.ndarray, translations: np.ndarray) -> np.ndarray:
    """Return homogeneous 2D transforms of shape (count, 3, 3)."""
    cos = np.cos(angles)
    sin = np.sin(angles)
    zeros = np.zeros(len(angles))
    rows = [(cos, -sin, translations[:, 0]), (sin, cos, translations[:, 1]), (zeros, zeros, zeros + 1)]
    return np.array(rows).transpose(2, 0, 1)
