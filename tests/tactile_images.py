"""Synthetic tactile depth images."""

import math
from pathlib import Path

import imageio.v3 as iio
import numpy as np

from touchgym.specs.cloth_gripper import PAD_SIZE
from touchgym.specs.tactile_samples import get_pixel_coordinates


def make_half_plane(offset, angle, size=(60, 80)):
    """Return an image that is 1 on the fabric's side of the edge (offset, angle), and 0 elsewhere."""
    x, y = get_pixel_coordinates(size)
    return (x * math.cos(angle) + y * math.sin(angle) < offset).astype(np.float32)


def write_frames(labels_text, count=3):
    """Write images of 120 x 160 with fabric left of column 100, and labels.csv. Return their directory."""
    Path("mine").mkdir(exist_ok=True)
    for index in range(count):
        iio.imwrite(f"mine/{index}.png", (200 * make_half_plane(PAD_SIZE[1] / 8, 0, (120, 160))).astype(np.uint8))
    if labels_text:
        Path("mine/labels.csv").write_text(labels_text)
    return Path("mine")
