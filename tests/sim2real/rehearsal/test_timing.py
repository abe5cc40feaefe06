"""A rehearsal does not depend on the machine's speed, and numba never compiles during a real run."""

import time

import numpy as np
import pytest
from helpers import NO_IMAGE_OPTIONS, SLIDE, USB, run_python

from touchgym.sim2real.backends.device_threads import STALE_TIMEOUT
from touchgym.sim2real.rehearsal.feeds import CameraFeed
from touchgym.studies.robot.rehearsal import open_rehearsal

# Numba takes its compiler lock both to compile a kernel and to load one from the cache, so a warm cache hides nothing.
COMPILATION_PROGRAM = """
import traceback

import gymnasium as gym
import numpy as np
from numba.core import event

from touchgym.data.grasp_actions import TURN_ACTION
from touchgym.envs.cloth.arms.options import SlideOptions
from touchgym.envs.cloth.options import GraspOptions
from touchgym.envs.connector.options import UsbOptions
from touchgym.sim2real.backends import dual_arm
from touchgym.sim2real.rehearsal.cloth import MockClothHardware
from touchgym.sim2real.rehearsal.usb import MockUsbHardware

dual_arm.RESET_SPEED, dual_arm.RESET_ANGULAR_SPEED = 0.2, 1.0  # as in `speed_up_ur5_resets`


class CompilationListener(event.Listener):
    def on_start(self, _):
        stack = [frame for frame in traceback.extract_stack() if "/touchgym/" in frame.filename]
        mock_functions = {frame.name for frame in stack if "/rehearsal/" in frame.filename}
        is_simulation = mock_functions & {"run_until", "capture_frame", "request_setup"}
        if session is not None and session.streams and not is_simulation:
            locations.add(f"{stack[-1].filename}:{stack[-1].lineno}")

    def on_end(self, _):
        pass


session = None
locations = set()
event.register("numba:compiler_lock", CompilationListener())
for task, kwargs in TASKS.items():
    if task == "UsbInsert":
        hardware = MockUsbHardware(UsbOptions(**kwargs), "episodes")
    else:
        hardware = MockClothHardware(SlideOptions() if task == "ClothSlide" else GraspOptions(), "episodes")
    with hardware, gym.make(f"touchgym/{task}-v0", lab=hardware.site, **kwargs) as env:
        session = env.get_wrapper_attr("backend").session
        env.reset(seed=0)
        env.step(TURN_ACTION if task == "ClothEdgeGrasp" else np.full(env.action_space.shape, 0.1))
    session = None
print(sorted(locations))
"""


@pytest.mark.parametrize(
    "tasks",
    [
        '{"UsbInsert": {"tactile_field": True, "cameras": ()}}',
        '{"ClothSlide": {}, "ClothUnfold": {}, "ClothEdgeGrasp": {"judge": lambda depths: 0.0}}',
    ],
    ids=["usb", "cloth"],
)
def test_no_kernel_compiles_once_the_device_threads_run(tasks):
    assert run_python(f"TASKS = {tasks}\n{COMPILATION_PROGRAM}").strip() == "[]"


@pytest.mark.parametrize(("env_id", "kwargs"), [(USB, NO_IMAGE_OPTIONS | {"sensor": "gelsight"}), (SLIDE, {})])
def test_simulated_time_stands_still_while_a_frame_renders_slowly(env_id, kwargs, monkeypatch):
    capture_frame = CameraFeed.capture_frame
    elapsed_times = []

    def capture_frame_slowly(feed):
        start_time = feed.hardware.time
        if not elapsed_times:
            time.sleep(3 * STALE_TIMEOUT)
        elapsed_times.append(feed.hardware.time - start_time)
        return capture_frame(feed)

    with open_rehearsal(env_id, "episodes", **kwargs) as (env, _):
        env.reset(seed=0)
        monkeypatch.setattr(CameraFeed, "capture_frame", capture_frame_slowly)
        failures = [env.step(np.zeros(4))[-1]["failure"] for _ in range(4)]
    assert failures == [""] * 4
    assert set(elapsed_times) == {0.0}
