"""A mock of OpenCV's VideoCapture on a V4L2 camera that has a single MJPG mode."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from touchgym.sim2real.rehearsal.feeds import CameraFeed

BUFFER_COUNT = 4
DECODE_DIVISORS = {cv2.IMREAD_REDUCED_COLOR_2: 2, cv2.IMREAD_REDUCED_COLOR_4: 4, cv2.IMREAD_REDUCED_COLOR_8: 8}


@dataclass(frozen=True)
class LazyJpeg:
    """A frame that is not encoded yet. Encoding 8 megapixels for every frame would dominate a rehearsal's run time."""

    feed: CameraFeed
    bgr_image: np.ndarray

    def encode(self) -> np.ndarray:
        """Return the JPEG's bytes as V4L2 capture does: a single row."""
        return cv2.imencode(".jpg", self.compose_frame(1))[1].reshape(1, -1)

    def compose_frame(self, divisor: int) -> np.ndarray:
        height, width = (math.ceil(side / divisor) for side in self.feed.frame_size)
        return self.feed.compose_frame(self.bgr_image, (height, width))


def imdecode(buf: LazyJpeg, flags: int) -> np.ndarray:
    """Return `cv2.imdecode(buf.encode(), flags)`, without the compression loss."""
    return buf.compose_frame(DECODE_DIVISORS[flags])


class VideoCapture:
    """`grab` takes the oldest queued frame. Frames that arrive while every buffer is full are lost."""

    def __init__(self, feeds: Mapping[str, CameraFeed], filename: str, apiPreference: int) -> None:
        self._feed: Any = feeds.get(filename)
        self._converts_rgb = True
        self._queued_indices = deque[int]()
        self._latest_index: int | None = None  # None until the first grab starts the stream
        self._timestamp = 0.0

    def isOpened(self) -> bool:
        return self._feed is not None

    def set(self, propId: int, value: float) -> bool:
        """The device keeps its only mode, whatever is requested."""
        if propId == cv2.CAP_PROP_CONVERT_RGB:
            self._converts_rgb = bool(value)
        return True

    def get(self, propId: int) -> float:
        height, width = self._feed.frame_size
        return {
            cv2.CAP_PROP_FRAME_HEIGHT: height,
            cv2.CAP_PROP_FRAME_WIDTH: width,
            cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"MJPG"),
            cv2.CAP_PROP_POS_MSEC: 1000 * self._timestamp,
        }[propId]

    def grab(self) -> bool:
        feed = self._feed
        if self._latest_index is not None and feed.hardware.fault != "dropped":
            free_count = BUFFER_COUNT - 1 - len(self._queued_indices)  # the previous grab holds one buffer
            self._queued_indices.extend(range(self._latest_index + 1, feed.get_frame_index() + 1)[:free_count])
        if not self._queued_indices and feed.wait_for_frame():
            self._queued_indices.append(feed.get_frame_index())
        self._latest_index = feed.get_frame_index()
        if not self._queued_indices:
            return False
        # The offset keeps the timestamp from being exactly 0, which means that there is none.
        self._timestamp = self._queued_indices.popleft() / feed.rate - feed.age + 1e-9
        return True

    def retrieve(self) -> tuple[bool, np.ndarray | LazyJpeg]:
        rgb_image = self._feed.capture_frame().colour
        jpeg = LazyJpeg(self._feed, cv2.cvtColor(rgb_image, cv2.COLOR_RGB2BGR))
        return True, jpeg.compose_frame(1) if self._converts_rgb else jpeg

    def release(self) -> None:
        self._feed = None
