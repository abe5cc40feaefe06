"""BeadSight's fisheye lens, and the rectification that the USB paper's authors apply."""

import numpy as np

RAW_SIZE = 480  # pixels; the side of the square cropped from the camera's frame
LENS_FOV = np.pi  # rad; the field of view of the equidistant fisheye, across that square's diagonal
RECTIFIED_FIELD = 2 * np.pi / 3  # rad; the diagonal field of view of the rectified image
TAN_HALF_FOV = np.tan(RECTIFIED_FIELD / 2) / np.sqrt(2)  # the tangent of half of its horizontal field of view
_PIXELS_PER_RADIAN = RAW_SIZE * np.sqrt(2) / LENS_FOV


def compute_source_pixels(size: tuple[int, int]) -> np.ndarray:
    """Return (2, height, width): the raw (x, y), relative to the optical axis, that each rectified pixel copies."""
    tangents_y, tangents_x = (((np.arange(side) + 0.5) * 2 / side - 1) * TAN_HALF_FOV for side in size)
    tangents = np.stack(np.meshgrid(tangents_x, tangents_y))
    length = np.maximum(np.hypot(*tangents), 1e-12)
    return np.floor(tangents / length * np.arctan(length) * _PIXELS_PER_RADIAN) + 0.5


def compute_pixel_rays(size: tuple[int, int]) -> np.ndarray:
    """Return (3, height, width): the unit ray of each rectified pixel. Near the corners, several pixels share one."""
    pixels = compute_source_pixels(size)
    radius = np.hypot(*pixels)
    angle = radius / _PIXELS_PER_RADIAN
    return np.concatenate([pixels / radius * np.sin(angle), np.cos(angle)[None]])
