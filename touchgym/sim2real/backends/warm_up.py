"""Compiles the numba kernels of a real run before any device thread starts or any arm is engaged.

A first call compiles for seconds and competes for the GIL, which would starve the cameras and the watchdogs.
"""

from collections.abc import Iterable

import numpy as np

from touchgym.envs.cloth.arms.workspace import KINECT, compile_limit_kernels
from touchgym.envs.cloth.reach import compute_reach_mask


def compile_kernels(frame_processors: Iterable[object]) -> None:
    """Compile the tasks' kernels, and call `compile_kernels` on each of `frame_processors` that defines it."""
    compile_limit_kernels()
    depth = np.zeros((4, 4), np.float32)
    compute_reach_mask(depth, KINECT)
    compute_reach_mask(depth[:2, :2], KINECT)  # edge grasping passes a crop, which numba compiles as another signature
    for processor in frame_processors:
        if hasattr(processor, "compile_kernels"):
            processor.compile_kernels()
