"""A plain USB camera on Linux, such as a GelSight's or a BeadSight's."""

import math

import cv2
import numpy as np

from touchgym.sim2real.devices import Frame
from touchgym.sim2real.lab import CameraConfig, TactileCameraConfig
from touchgym.sim2real.site import Site

MJPG = cv2.VideoWriter.fourcc(*"MJPG")
BUFFER_COUNT = 4  # OpenCV's default for V4L2; a single buffer would halve the frame rate
MIN_BLOCKING_TIME = 0.005  # s; a grab that returns sooner took a frame that was already queued
MIN_TACTILE_SIZE = (480, 640)  # a tactile frame is decoded at no less than this height and width
REDUCED_DECODE_FLAGS = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}


class UvcCamera:
    """`read` skips queued frames without decoding them, and decodes a large tactile JPEG at a reduced size."""

    lens = None

    def __init__(self, config: CameraConfig | TactileCameraConfig, site: Site) -> None:
        self._sdk = site.load_sdk("cv2", "")
        self._clock = site.clock
        self._frame_period = 1 / config.rate
        self._transport_delay = math.inf  # the smallest age of a frame on arrival
        self._capture = self._sdk.VideoCapture(config.address, cv2.CAP_V4L2)
        if not self._capture.isOpened():
            raise OSError("no camera is there, or another program has it")
        self._set_mode(config)
        self._decode_flag = None
        if isinstance(config, TactileCameraConfig) and self._capture.get(cv2.CAP_PROP_FOURCC) == MJPG:
            self._decode_flag = _select_decode_flag(config.size)
        if self._decode_flag is not None:
            self._capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)  # `retrieve` then returns the JPEG's bytes

    def read(self) -> Frame | None:
        if not self._grab_newest():
            self._clock.sleep(0.02)  # an unplugged camera fails at once
            return None
        image = self._retrieve_bgr()
        if image is None:
            return None
        return Frame(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), age=self._get_frame_age() or 0.0)

    def close(self) -> None:
        self._capture.release()

    def _set_mode(self, config: CameraConfig | TactileCameraConfig) -> None:
        height, width = config.size
        self._capture.set(cv2.CAP_PROP_FOURCC, MJPG)
        self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        self._capture.set(cv2.CAP_PROP_FPS, config.rate)
        actual_size = [round(self._capture.get(key)) for key in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)]
        if actual_size != [height, width]:
            self.close()
            raise ValueError(f"this camera has no size {[height, width]}; its nearest is {actual_size}")

    def _grab_newest(self) -> bool:
        """Dequeue frames until no newer one can be queued. Return False if the camera delivers none."""
        for _ in range(BUFFER_COUNT + 1):
            start_time = self._clock.now()
            if not self._capture.grab():
                return False
            age = self._get_frame_age()
            if self._clock.now() - start_time >= MIN_BLOCKING_TIME:  # the queue was empty
                self._transport_delay = min(self._transport_delay, age or 0.0)
                break
            if age is not None and age - self._transport_delay < self._frame_period:
                break
        return True

    def _retrieve_bgr(self) -> np.ndarray | None:
        """Return the grabbed frame, or None if it is corrupt."""
        retrieved, data = self._capture.retrieve()
        if not retrieved:
            return None
        return data if self._decode_flag is None else self._sdk.imdecode(data, self._decode_flag)

    def _get_frame_age(self) -> float | None:
        """Return the seconds since the kernel's monotonic timestamp of the grabbed frame, or None if it has none."""
        timestamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        return max(self._clock.now() - timestamp, 0.0) if timestamp else None


def _select_decode_flag(size: tuple[int, int]) -> int | None:
    """Return the `imdecode` flag of the largest reduction that keeps MIN_TACTILE_SIZE, or None if there is none."""
    max_divisor = min(np.divide(size, MIN_TACTILE_SIZE))
    return next((flag for divisor, flag in REDUCED_DECODE_FLAGS.items() if divisor <= max_divisor), None)
