"""Conversion of observations and labels to RGB images for display."""

import cv2
import numpy as np

LABEL_FONT = cv2.FONT_HERSHEY_SIMPLEX
LABEL_FONT_SCALE = 0.5


def colorize_array(name: str, array: np.ndarray) -> np.ndarray:
    """Return an RGB image of the observation or label `name`. A 3D array is returned unchanged.

    A 2D array whose name starts with "depth" becomes greyscale. Any other is colour-mapped over the range 0 to 1.
    """
    if array.ndim == 3:
        return array
    if name.startswith("depth"):
        return _colorize_depth(array)
    intensities = (np.clip(array, 0, 1) * 255).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(intensities, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB)


def _colorize_depth(depth: np.ndarray) -> np.ndarray:
    """Return an image in which nearer pixels are lighter, and invalid pixels are black."""
    is_valid = depth > 0
    near, far = np.percentile(depth[is_valid], [1, 99]) if is_valid.any() else (0, 1)
    intensities = np.interp(depth, (near, far + 1e-6), (255, 60)) * is_valid
    return np.repeat(intensities.astype(np.uint8)[..., None], 3, axis=2)


def fit_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scale `image` at a fixed aspect ratio and pad it to `size`, (height, width). Upscaling does not interpolate."""
    target_height, target_width = size
    scale = min(target_height / image.shape[0], target_width / image.shape[1])
    height, width = (max(round(side * scale), 1) for side in image.shape[:2])
    interpolation = cv2.INTER_NEAREST_EXACT if scale > 1 else cv2.INTER_AREA
    resized = cv2.resize(image, (width, height), interpolation=interpolation)
    top = (target_height - height) // 2
    left = (target_width - width) // 2
    return np.pad(resized, ((top, target_height - height - top), (left, target_width - width - left), (0, 0)))


def draw_label(image: np.ndarray, text: str) -> np.ndarray:
    """Draw `text` in the top left corner of `image`, in place, and return `image`."""
    text = text.replace("_", " ")
    (text_width, _), _ = cv2.getTextSize(text, LABEL_FONT, LABEL_FONT_SCALE, 1)
    image[:22, : text_width + 12] //= 3
    return cv2.putText(image, text, (6, 16), LABEL_FONT, LABEL_FONT_SCALE, (255, 255, 255), 1, cv2.LINE_AA)
