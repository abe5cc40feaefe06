"""The UVC driver on a mock GelSight Mini, with the template's settings."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import write_lab_file

from touchgym.sim2real.backends.frame_processing import TactileProcessor
from touchgym.sim2real.calibration.device_check import check_devices
from touchgym.sim2real.lab import load_lab
from touchgym.sim2real.rehearsal.cameras import make_mock_camera_sdks
from touchgym.sim2real.rehearsal.clock import LockstepClock
from touchgym.sim2real.rehearsal.feeds import GelSightMiniFeed
from touchgym.sim2real.rehearsal.uvc import VideoCapture
from touchgym.sim2real.site import Site
from touchgym.tactile.calibration import load_calibration
from touchgym.tactile.gelsight import GelSight

FRAME_PERIOD = 1 / 18.75
GEL_SIZE = (240, 320)


class MockCameraHardware:
    """Mock hardware with only a GelSight Mini, which shows `gel_image`."""

    def __init__(self, key="usb.touch"):
        self.time = 0.0
        self.fault = ""
        self.clock = LockstepClock(self)
        self.gel_image = GelSight(load_calibration("gelsight"), GEL_SIZE).render_observation(None)["tactile"]
        self.feed = GelSightMiniFeed(self, GEL_SIZE, lambda: (self.gel_image, None))
        lab = load_lab(write_lab_file({f"{key}.address": "mini"}))
        self.site = Site(lab, self.clock, mock_sdks=make_mock_camera_sdks({"mini": self.feed}, {}, {}))

    def run_until(self, end_time):
        self.time = max(self.time, end_time)

    def open_camera(self):
        return self.site.open_device("usb.touch", self.site.lab.usb.touch)


@pytest.mark.parametrize("encodes_jpeg", [True, False])
def test_a_frame_is_decoded_at_quarter_size_and_cropped_to_the_gel(encodes_jpeg):
    hardware = MockCameraHardware()
    if encodes_jpeg:
        hardware.site.mock_sdks["cv2"].imdecode = lambda jpeg, flags: cv2.imdecode(jpeg.encode(), flags)
    frame = hardware.open_camera().read()
    assert frame.colour.shape == (616, 820, 3)
    image = TactileProcessor(hardware.site.lab.usb.touch, GEL_SIZE, computes_field=False)(frame)["tactile"].astype(
        float
    )
    error = np.abs(image - hardware.gel_image).mean()
    assert error < 2
    for shift in [(0, 1), (0, -1), (1, 0), (-1, 0)]:
        assert error < np.abs(np.roll(image, shift, (0, 1)) - hardware.gel_image).mean()


def test_the_mock_queues_old_frames_as_v4l2_does():
    hardware = MockCameraHardware()
    capture = VideoCapture({"mini": hardware.feed}, "mini", cv2.CAP_V4L2)
    capture.grab()
    hardware.clock.sleep(1.0)
    capture.grab()
    assert hardware.time - capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 == pytest.approx(1.0)


@pytest.mark.parametrize("processing_time", [0.0, 0.03, 0.065, 0.12, 0.2, 1.0])
def test_read_returns_the_newest_frame_however_slow_the_consumer_is(processing_time):
    hardware = MockCameraHardware()
    camera = hardware.open_camera()
    for _ in range(12):
        frame = camera.read()
        assert frame.age - hardware.feed.transport_delay < FRAME_PERIOD + 1e-6
        hardware.clock.sleep(processing_time)
    # Skipping old frames costs at most one period for each read.
    assert hardware.time <= 12 * (processing_time + FRAME_PERIOD) + 1e-6


def test_a_corrupt_jpeg_is_skipped():
    hardware = MockCameraHardware()
    hardware.site.mock_sdks["cv2"].imdecode = lambda jpeg, flags: cv2.imdecode(np.zeros((1, 100), np.uint8), flags)
    assert hardware.open_camera().read() is None


@pytest.mark.parametrize(("rate", "is_accepted"), [(18.75, True), (10.0, False)])
def test_check_compares_the_measured_rate_with_what_the_cloth_tasks_need(rate, is_accepted):
    hardware = MockCameraHardware("cloth.left.touch")
    hardware.feed.rate = rate
    touch_only_lab = SimpleNamespace(get_devices=lambda: {"cloth.left.touch": hardware.site.lab.cloth.left.touch})
    (report,) = check_devices(replace(hardware.site, lab=touch_only_lab))
    assert report.rate == pytest.approx(rate, abs=1)
    assert (report.problem == "") == is_accepted


def test_another_size_is_refused_with_the_size_to_use():
    hardware = MockCameraHardware()
    config = replace(hardware.site.lab.usb.touch, size=(480, 640), corners=None)
    with pytest.raises(ValueError, match=r"its nearest is \[2464, 3280\]"):
        hardware.site.open_device("usb.touch", config)
