"""The statistics of one feature in LeRobot's layout, for an episode and for a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

PERCENTILES = (1, 10, 50, 90, 99)
SAMPLED_PIXELS_PER_FRAME = 32


@dataclass(frozen=True)
class FeatureStatistics:
    """The arrays have one entry for each component of a vector, or for each channel of an image."""

    minimum: np.ndarray
    maximum: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    samples: np.ndarray  # for quantiles: every row of a vector feature, or equally many pixels of each frame
    frame_count: int

    def to_lerobot(self) -> dict[str, list]:
        """Return JSON values. Those of a uint8 image are scaled to [0, 1] and have shape (channels, 1, 1)."""
        arrays = {"min": self.minimum, "max": self.maximum, "mean": self.mean, "std": self.std}
        quantiles = np.percentile(self.samples.astype(np.float64), PERCENTILES, axis=0)
        arrays |= {f"q{percentile:02d}": row for percentile, row in zip(PERCENTILES, quantiles, strict=True)}
        if self.samples.dtype == np.uint8:
            arrays = {name: array[:, None, None] / 255 for name, array in arrays.items()}
        return {name: array.tolist() for name, array in arrays.items()} | {"count": [self.frame_count]}


def compute_statistics(rows: np.ndarray) -> FeatureStatistics:
    """Return the statistics of one episode's `rows`.

    `rows` has shape (frames,), (frames, size), (frames, height, width) or (frames, height, width, channels).
    """
    frame_count = len(rows)
    if rows.ndim <= 2:
        values = rows.reshape(frame_count, -1).astype(np.float64)
        return FeatureStatistics(values.min(0), values.max(0), values.mean(0), values.std(0), values, frame_count)
    channel_count = rows.shape[3] if rows.ndim == 4 else 1
    pixels = rows.reshape(frame_count, -1, channel_count)
    mean, std = cv2.meanStdDev(pixels)  # NumPy would make a float64 copy of the episode
    indices = np.random.default_rng(0).integers(pixels.shape[1], size=(frame_count, SAMPLED_PIXELS_PER_FRAME, 1))
    samples = np.take_along_axis(pixels, indices, axis=1).reshape(-1, channel_count)
    # Reducing over frames first is many times faster than reducing over both axes at once.
    minimum = pixels.min(0).min(0).astype(np.float64)
    maximum = pixels.max(0).max(0).astype(np.float64)
    return FeatureStatistics(minimum, maximum, np.ravel(mean), np.ravel(std), samples, frame_count)


def merge_statistics(parts: Sequence[FeatureStatistics]) -> FeatureStatistics:
    """Return the statistics of the concatenation of the frames that `parts` describe."""
    frame_counts = [part.frame_count for part in parts]
    mean = np.average([part.mean for part in parts], axis=0, weights=frame_counts)
    variance = np.average([part.std**2 + (part.mean - mean) ** 2 for part in parts], axis=0, weights=frame_counts)
    return FeatureStatistics(
        minimum=np.min([part.minimum for part in parts], axis=0),
        maximum=np.max([part.maximum for part in parts], axis=0),
        mean=mean,
        std=np.sqrt(variance),
        samples=np.concatenate([part.samples for part in parts]),
        frame_count=sum(frame_counts),
    )
