"""`touchgym real check`: read every device of a lab, and move nothing."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from touchgym.sim2real import devices as protocols
from touchgym.sim2real.backends.device_threads import FIRST_READING_TIMEOUT, STALE_TIMEOUT
from touchgym.sim2real.backends.force_monitor import ForceMonitor
from touchgym.sim2real.devices import Frame, SetupChecker
from touchgym.sim2real.lab import (
    CameraConfig,
    DeviceConfig,
    HandConfig,
    ServoConfig,
    TactileCameraConfig,
    compute_min_frame_rate,
)
from touchgym.sim2real.site import Clock, Site

MEASUREMENT_DURATION = 1.5  # s for each device
POLL_INTERVAL = 0.005  # s, for arms and grippers
MAX_FRAME_AGE = STALE_TIMEOUT / 2

Value = TypeVar("Value")


@dataclass(frozen=True)
class DeviceReport:
    key: str
    problem: str = ""
    rate: float = 0.0  # new readings a second
    latency: float = 0.0  # s: a frame's median age, or how long a reading takes
    reading: str = ""
    frame: Frame | None = None


@dataclass(frozen=True)
class _PollResult(Generic[Value]):
    last_value: Value
    rate: float
    latency: float


def check_devices(site: Site) -> list[DeviceReport]:
    reports = []
    for key, config in site.lab.get_devices().items():
        try:
            reports.append(_check_device(site, key, config))
        except (ValueError, OSError) as error:
            reports.append(DeviceReport(key, str(error)))
    return reports


def _check_device(site: Site, key: str, config: DeviceConfig) -> DeviceReport:
    bench_name = key.partition(".")[0]
    with closing(site.open_device(key, config)) as driver:
        problems = driver.find_setup_problems() if isinstance(driver, SetupChecker) else []
        try:
            if isinstance(config, CameraConfig | TactileCameraConfig):
                report = _check_camera(site.clock, key, driver, compute_min_frame_rate(bench_name, config))
            elif isinstance(config, HandConfig | ServoConfig):
                report = _check_gripper(site.clock, key, driver)
            else:
                report = _check_arm(site.clock, key, driver, site.lab.get_bench(bench_name).limits.force)
        except OSError as error:
            report = DeviceReport(key, str(error))
    return replace(report, problem="; ".join(filter(None, [*problems, report.problem])))


def _check_arm(clock: Clock, key: str, arm: protocols.Arm, force_limit: float) -> DeviceReport:
    result = _poll_device(clock, arm.state)
    state = result.last_value
    reading = f"at {state.position.round(3).tolist()}, {np.linalg.norm(state.force):.0f} N"
    problem = ""
    try:
        ForceMonitor("the arm", force_limit).check_unloaded(state.force)
    except protocols.RobotStopped as error:
        problem = str(error)
    return DeviceReport(key, problem, result.rate, result.latency, reading)


def _check_gripper(clock: Clock, key: str, gripper: protocols.Gripper) -> DeviceReport:
    result = _poll_device(clock, partial(gripper.exchange, None))
    return DeviceReport(key, "", result.rate, result.latency, f"{1000 * result.last_value:.1f} mm open")


def _poll_device(clock: Clock, read: Callable[[], Value]) -> _PollResult[Value]:
    value = read()
    latencies = []
    end_time = clock.now() + MEASUREMENT_DURATION
    while (start_time := clock.now()) < end_time:
        value = read()
        latencies.append(clock.now() - start_time)
        clock.sleep(POLL_INTERVAL)
    return _PollResult(value, len(latencies) / MEASUREMENT_DURATION, float(np.median(latencies)))


def _check_camera(clock: Clock, key: str, camera: protocols.Camera, min_rate: float) -> DeviceReport:
    last_frame = None
    ages = []
    end_time = clock.now() + FIRST_READING_TIMEOUT
    while clock.now() < end_time:
        frame = camera.read()
        if frame is None:
            continue
        if last_frame is None:
            end_time = clock.now() + MEASUREMENT_DURATION
        elif not np.array_equal(frame.colour, last_frame.colour):
            ages.append(frame.age)
        last_frame = frame
    if last_frame is None:
        return DeviceReport(key, "it gives no frames")
    if not ages:
        return DeviceReport(key, "its image is frozen")
    rate = len(ages) / MEASUREMENT_DURATION
    age = float(np.median(ages))
    problem = ""
    if rate < min_rate or age > MAX_FRAME_AGE:
        problem = (
            f"it gives {rate:.1f} Hz and frames {age:.3f} s old; "
            f"the tasks need {min_rate:g} Hz and frames under {MAX_FRAME_AGE} s old"
        )
    height, width = last_frame.colour.shape[:2]
    return DeviceReport(key, problem, rate, age, f"{height} x {width}", last_frame)
