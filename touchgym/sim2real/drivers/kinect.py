"""An Azure Kinect's depth camera, through pyk4a."""

import cv2
import numpy as np

from touchgym.sim2real.devices import Frame
from touchgym.sim2real.lab import CameraConfig
from touchgym.sim2real.site import Site

FRAME_SIZE = (576, 640)  # the narrow mode, whose minimum range is 0.5 m
FRAME_RATE = 30


class Kinect:
    """Its `colour` is the infrared image, which has the depth's pixels and shows a printed chessboard."""

    def __init__(self, config: CameraConfig, site: Site) -> None:
        k4a = site.load_sdk("pyk4a", "kinect")
        self._k4a = k4a
        self._clock = site.clock
        if (config.size, config.rate) != (FRAME_SIZE, FRAME_RATE):
            raise ValueError(f"a Kinect's size is {list(FRAME_SIZE)}, and its rate {FRAME_RATE}")
        settings = k4a.Config(
            color_resolution=k4a.ColorResolution.OFF,
            depth_mode=k4a.DepthMode.NFOV_UNBINNED,
            camera_fps=k4a.FPS.FPS_30,
            synchronized_images_only=False,
        )
        for index in range(k4a.connected_device_count()):
            self._device = k4a.PyK4A(settings, index)
            self._device.open()
            if self._device.serial == config.address:
                break
            self._device.close()
        else:
            raise OSError("no Kinect has this serial number")
        self._device.start()
        calibration = self._device.calibration
        self.lens = (
            calibration.get_camera_matrix(k4a.CalibrationType.DEPTH),
            calibration.get_distortion_coefficients(k4a.CalibrationType.DEPTH),
        )

    def read(self) -> Frame | None:
        try:
            capture = self._device.get_capture(200)
        except self._k4a.K4ATimeoutException:
            return None
        if capture.depth is None or capture.ir is None:
            return None
        arrival_time = capture.depth_system_timestamp_nsec / 1e9  # at this computer, on the monotonic clock
        age = max(self._clock.now() - arrival_time, 0.0)
        infrared = cv2.cvtColor(cv2.convertScaleAbs(capture.ir, alpha=0.1), cv2.COLOR_GRAY2RGB)
        return Frame(infrared, capture.depth * np.float32(1e-3), age)

    def close(self) -> None:
        self._device.stop()
