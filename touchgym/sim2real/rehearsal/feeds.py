"""Simulated cameras: the frames behind the mock camera SDKs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from touchgym.sim2real.rehearsal.mock_hardware import FRAME_LATENCY, MockHardware

NOISE_OFFSET_COUNT = 97  # each frame reads one noise image at another row offset


class RawFrame(NamedTuple):
    colour: np.ndarray  # uint8 RGB
    depth_mm: np.ndarray | None  # uint16


@dataclass
class CameraFeed:
    """One simulated camera, with noise of one level, and the hardware's faults. `render` returns images of `size`."""

    rate: ClassVar[float] = 30.0
    transport_delay: ClassVar[float] = 0.0  # s from a frame's timestamp to its arrival

    hardware: MockHardware
    size: tuple[int, int]
    render: Callable[[], tuple[np.ndarray, np.ndarray | None]]  # RGB, and depth in metres
    focal_length: float = 0.0

    def __post_init__(self) -> None:
        rng = np.random.default_rng(0)
        self._noise = rng.normal(0, 1, (self.size[0] + NOISE_OFFSET_COUNT, self.size[1], 3)).round().astype(np.int8)
        self._noise_offset = 0
        self._last_frame = RawFrame(np.zeros((*self.size, 3), np.uint8), np.zeros(self.size, np.uint16))

    @property
    def frame_size(self) -> tuple[int, int]:
        """The height and width of the device's only mode."""
        return self.size

    @property
    def lens(self) -> np.ndarray:
        return np.array(
            [(self.focal_length, 0, self.size[1] / 2 - 0.5), (0, self.focal_length, self.size[0] / 2 - 0.5), (0, 0, 1)]
        )

    @property
    def age(self) -> float:
        """The age in seconds of a frame on arrival."""
        return self.transport_delay + (FRAME_LATENCY if self.hardware.fault == "latency" else 0.0)

    @property
    def timestamp(self) -> float:
        """The capture time of a frame that arrives now, on the simulated clock."""
        return self.hardware.time - self.age

    def get_frame_index(self) -> int:
        """Return the index of the latest frame. Frame k arrives at time k / rate."""
        return math.floor(self.hardware.time * self.rate + 1e-6)

    def wait_for_frame(self) -> bool:
        """Sleep until the next frame is due, and return whether it arrived."""
        self.hardware.clock.sleep_until((self.get_frame_index() + 1) / self.rate)
        return self.hardware.fault != "dropped"

    def capture_frame(self) -> RawFrame:
        if self.hardware.fault == "frozen":
            return self._last_frame
        colour, depth = self.render()
        self._noise_offset = (self._noise_offset + 31) % NOISE_OFFSET_COUNT
        noise = self._noise[self._noise_offset :][: self.size[0]]
        if depth is not None:
            depth = (depth * np.float32(1000) + noise[..., 0] * (depth > 0) + np.float32(0.5)).astype(np.uint16)
        self._last_frame = RawFrame(cv2.add(colour, noise, dtype=cv2.CV_8U), depth)
        return self._last_frame

    def read_frame(self) -> RawFrame | None:
        return self.capture_frame() if self.wait_for_frame() else None

    def compose_frame(self, image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return the full frame that shows the rendered `image`, scaled to `size`."""
        return cv2.resize(image, size[::-1])


class GelSightMiniFeed(CameraFeed):
    """A GelSight Mini: one mode, with a border around the gel that the vendor's software crops."""

    rate = 18.75
    transport_delay = 1 / rate  # the kernel stamps the first packet; the transfer is assumed to take a whole period
    BORDER_FRACTION = 0.15  # of each side

    @property
    def frame_size(self) -> tuple[int, int]:
        return 2464, 3280

    def compose_frame(self, image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        top, left = (round(self.BORDER_FRACTION * side) for side in size)
        gel_image = cv2.resize(image, (size[1] - 2 * left, size[0] - 2 * top))
        return cv2.copyMakeBorder(gel_image, top, top, left, left, cv2.BORDER_CONSTANT)
