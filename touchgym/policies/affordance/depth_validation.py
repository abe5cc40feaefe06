"""Validation that a depth image is in metres and masked to the cloth, as affordance networks require."""

import numpy as np

MAX_DEPTH = 10.0  # m; the bound of every depth observation
MAX_CLOTH_FRACTION = 0.75  # of the image; the shipped cameras see at most 0.2
MAX_DEPTH_GAP = 0.3  # m without any pixel, between two surfaces
MAX_FULL_WIDTH_DEPTH_RANGE = 0.5  # m, of pixels that reach both sides of the image
OUTLIER_FRACTION = 0.02  # of the nonzero pixels, at each end of their range
SAMPLE_STRIDE = 4  # pixels


def validate_cloth_depth(depth: np.ndarray) -> None:
    """Raise ValueError if the 2D array `depth` is not in metres, or shows more than the cloth."""
    max_value = depth.max(initial=0)
    if MAX_DEPTH < max_value < np.inf:
        raise ValueError(
            f"depth has values up to {max_value:g}, and must be in metres, at most {MAX_DEPTH:g}; "
            "if it is in millimetres, divide it by 1000"
        )
    if evidence := _describe_background(depth):
        raise ValueError(f"depth has an unmasked background: {evidence}. Set every pixel that is not cloth to 0")


def _describe_background(depth: np.ndarray) -> str:
    """Describe the evidence of a background; return an empty string if there is none."""
    samples = depth[::SAMPLE_STRIDE, ::SAMPLE_STRIDE]
    values = np.sort(samples[samples > 0])
    if len(values) > MAX_CLOTH_FRACTION * samples.size:
        return f"{len(values) / samples.size:.0%} of its pixels are nonzero"
    outlier_count = int(OUTLIER_FRACTION * len(values)) + 1
    values = values[outlier_count:-outlier_count]
    if len(values) < 2:
        return ""
    gap = np.diff(values).max()
    if gap > MAX_DEPTH_GAP:
        return f"it shows two surfaces that are {gap:.2f} m apart"
    spans_width = (samples[:, 0] > 0).any() and (samples[:, -1] > 0).any()
    if spans_width and values[-1] - values[0] > MAX_FULL_WIDTH_DEPTH_RANGE:
        return f"its nonzero pixels span the image's width, from {values[0]:.2f} to {values[-1]:.2f} m"
    return ""
