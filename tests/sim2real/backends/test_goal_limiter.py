"""The Franka's tool point stays inside `usb.limits`, although its spring overshoots."""

import gymnasium as gym
import numpy as np
import pytest
from drills import MotionRecorder
from helpers import NO_IMAGE_OPTIONS, USB, write_lab_file

import touchgym
from touchgym.studies.evaluation.evaluator import evaluate_episode
from touchgym.studies.robot.rehearsal import open_rehearsal

PAD_TIP_OFFSET = 0.008  # m below the tool point
TASK_LIMITS = {"usb.limits.low": [0.38, -0.2, 0.015], "usb.limits.high": [0.68, 0.2, 0.42]}


@pytest.mark.parametrize(("floor", "speed"), [(0.015, 0.15), (0.0, 0.3)])
def test_full_speed_motion_stays_inside_the_limits_and_off_the_table(floor, speed):
    lab_overrides = {"usb.limits.low": [0.42, -0.12, floor], "usb.limits.speed": speed}
    with open_rehearsal(USB, "episodes", lab_overrides, **NO_IMAGE_OPTIONS, layout="fixed") as (env, hardware):
        env.reset(seed=0)
        recorder = MotionRecorder(hardware)
        hardware.run_until = recorder.run_until
        for direction, step_count in [((0, 0, -1), 25), ((-1, 0, 0), 15), ((0, -1, 0), 15)]:
            for _ in range(step_count):
                assert not env.step(np.array([*direction, 0.0]))[-1]["failure"]
    min_position = np.min(recorder.positions, axis=(0, 1))
    assert (min_position > lab_overrides["usb.limits.low"]).all()
    assert PAD_TIP_OFFSET < min_position[2] < 0.026


def test_the_shipped_policy_succeeds_with_limits_equal_to_the_tasks_workspace():
    policy = touchgym.load_policy("usb-act")
    with open_rehearsal(USB, "episodes", TASK_LIMITS, **policy.env_kwargs) as (env, _):
        assert evaluate_episode(env, policy, 0).outcome == "success"


def test_limits_that_leave_no_margin_around_the_port_are_refused():
    with pytest.raises(ValueError, match=r"usb.limits must contain usb.port, .* with 10 mm to spare"):
        gym.make(USB, lab=write_lab_file({"usb.limits.low": [0.38, -0.2, 0.045]}), **NO_IMAGE_OPTIONS)
