"""Augmentation of a batch of depth crops."""

import cv2
import numpy as np

# The two sides of an erased rectangle, as fractions of the crop's height.
MIN_RECTANGLE_SIZE = np.array([0.04, 0.004])
MAX_RECTANGLE_SIZE = np.array([0.25, 0.05])


def shift_randomly(arrays: list[np.ndarray], max_shift: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Translate image k of every array by the same random offset, of up to `max_shift` pixels, padding with zeros."""
    if not max_shift:
        return arrays
    count, height, width = arrays[0].shape
    rows, columns = rng.integers(2 * max_shift + 1, size=(2, count))
    shifted_arrays = []
    for array in arrays:
        padded = np.zeros((count, height + 2 * max_shift, width + 2 * max_shift), array.dtype)
        padded[:, max_shift:-max_shift, max_shift:-max_shift] = array
        windows = np.lib.stride_tricks.sliding_window_view(padded, (height, width), axis=(1, 2))
        shifted_arrays.append(windows[np.arange(count), rows, columns])
    return shifted_arrays


def erase_rectangles(images: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Zero up to `max_count` rectangles of random size and angle in each image, as the cloth paper does."""
    image_count, height, width = images.shape
    image_indices = np.repeat(np.arange(image_count), rng.integers(max_count + 1, size=image_count))
    rectangle_count = len(image_indices)
    centres = rng.uniform((0, 0), (width, height), (rectangle_count, 2))
    sizes = rng.uniform(MIN_RECTANGLE_SIZE, MAX_RECTANGLE_SIZE, (rectangle_count, 2)) * height
    angles = rng.uniform(0, 180, rectangle_count)
    keep_mask = np.ones(images.shape, np.uint8)
    for image_index, centre, size, angle in zip(image_indices, centres.tolist(), sizes.tolist(), angles, strict=True):
        corners = np.rint(cv2.boxPoints((centre, size, angle))).astype(np.int32)
        cv2.fillConvexPoly(keep_mask[image_index], corners, (0,))
    return np.where(keep_mask, images, 0)
