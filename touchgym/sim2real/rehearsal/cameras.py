"""Mocks of pyrealsense2 and pyk4a, limited to the calls that the drivers make."""

from collections.abc import Mapping
from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from touchgym.sim2real.rehearsal.feeds import CameraFeed
from touchgym.sim2real.rehearsal.uvc import VideoCapture, imdecode


class RealSenseConfig:
    def __init__(self) -> None:
        self.serial = ""
        self.sizes: dict[str, tuple[int, int]] = {}  # by stream name
        self.formats: dict[str, str] = {}

    def enable_device(self, serial: str) -> None:
        self.serial = serial

    def enable_stream(self, stream_type: Enum, width: int, height: int, format: Enum, framerate: int) -> None:
        self.sizes[stream_type.name] = height, width
        self.formats[stream_type.name] = format.name


class RealSensePipeline:
    def __init__(self, feeds: Mapping[str, CameraFeed]) -> None:
        self._feeds = feeds

    def start(self, config: RealSenseConfig) -> SimpleNamespace:
        feed = self._feeds.get(config.serial)
        if feed is None or any(size != feed.size for size in config.sizes.values()):
            raise RuntimeError("Couldn't resolve requests")
        self._feed = feed
        self._is_rgb = config.formats["color"] == "rgb8"
        (fx, _, ppx), (_, fy, ppy), _ = feed.lens
        lens = SimpleNamespace(fx=fx, fy=fy, ppx=ppx, ppy=ppy, coeffs=[0.0] * 5)
        stream = _make_stub(as_video_stream_profile=_make_stub(get_intrinsics=lens))
        return _make_stub(get_device=_make_stub(first_depth_sensor=_make_stub(get_depth_scale=1e-3)), get_stream=stream)

    def try_wait_for_frames(self, timeout_ms: int = 5000) -> tuple[bool, SimpleNamespace | None]:
        frame = self._feed.read_frame()
        if frame is None:
            return False, None
        colour = _make_stub(
            get_data=frame.colour if self._is_rgb else frame.colour[..., ::-1],
            get_timestamp=1000 * self._feed.timestamp,
            get_frame_timestamp_domain=REALSENSE_ENUMS["timestamp_domain"].global_time,
        )
        return True, _make_stub(get_color_frame=colour, get_depth_frame=_make_stub(get_data=frame.depth_mm))

    def stop(self) -> None:
        del self._feed


class PyK4A:
    def __init__(self, feeds: Mapping[str, CameraFeed], config: object = None, device_id: int = 0) -> None:
        self.serial, self._feed = list(feeds.items())[device_id]
        self.calibration = _make_stub(get_camera_matrix=self._feed.lens, get_distortion_coefficients=np.zeros(8))
        self._is_running = False

    def open(self) -> None:
        self._is_running = False

    def start(self) -> None:
        self._is_running = True

    stop = close = open

    def get_capture(self, timeout: int = -1) -> SimpleNamespace:
        if not self._is_running or (frame := self._feed.read_frame()) is None:
            raise TimeoutError
        timestamp_ns = round(1e9 * self._feed.timestamp)
        return SimpleNamespace(
            ir=frame.colour[..., 0] * np.uint16(10), depth=frame.depth_mm, depth_system_timestamp_nsec=timestamp_ns
        )


def _make_stub(**results: object) -> SimpleNamespace:
    """Return an object with a method for each keyword, which returns that keyword's value."""
    return SimpleNamespace(**{name: lambda *_, result=result: result for name, result in results.items()})


def _make_enums(**members: str) -> dict[str, Any]:
    return {name: Enum(name, member_names) for name, member_names in members.items()}


REALSENSE_ENUMS = _make_enums(
    stream="color depth", format="rgb8 bgr8 z16", timestamp_domain="hardware_clock global_time"
)
KINECT_ENUMS = _make_enums(ColorResolution="OFF", DepthMode="NFOV_UNBINNED", FPS="FPS_30", CalibrationType="DEPTH")


def make_mock_camera_sdks(
    uvc: Mapping[str, CameraFeed], realsense: Mapping[str, CameraFeed], kinect: Mapping[str, CameraFeed]
) -> dict[str, Any]:
    """Return the mock SDKs by module name. Each mapping of feeds is keyed by device address."""
    return {
        "cv2": SimpleNamespace(VideoCapture=partial(VideoCapture, uvc), imdecode=imdecode),
        "pyrealsense2": SimpleNamespace(
            config=RealSenseConfig,
            pipeline=partial(RealSensePipeline, realsense),
            align=lambda align_to: SimpleNamespace(process=lambda frames: frames),
            **REALSENSE_ENUMS,
        ),
        "pyk4a": SimpleNamespace(
            Config=dict,
            PyK4A=partial(PyK4A, kinect),
            K4ATimeoutException=TimeoutError,
            connected_device_count=lambda: len(kinect),
            **KINECT_ENUMS,
        ),
    }
