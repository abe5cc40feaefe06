"""The encoding of the edge-grasp task's actions, shared by its env and its policies."""

import numpy as np

TURN_COUNT = 24  # turns in a full circle
TURN_ACTION = np.array([0, 0, -1], np.float32)


def grasp_action(row: int, column: int, size: tuple[int, ...]) -> np.ndarray:
    """Return the action that grasps at a pixel of an image of `size` = (height, width)."""
    u = (2 * column + 1) / size[1] - 1
    v = (2 * row + 1) / size[0] - 1
    return np.array([u, v, 1], np.float32)


def decode_grasp_pixel(action: np.ndarray, size: tuple[int, ...]) -> tuple[int, int] | None:
    """Return the (row, column) at which `action` grasps, or None if it is a turn."""
    u, v, mode = np.clip(action, -1, 1)
    height, width = size
    row = min(int((v + 1) / 2 * height), height - 1)
    column = min(int((u + 1) / 2 * width), width - 1)
    return (row, column) if mode > 0 else None
