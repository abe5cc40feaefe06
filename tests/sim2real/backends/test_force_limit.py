"""No reset, reconnection, new process or re-engagement can tare away a load."""

import gymnasium as gym
import numpy as np
import pytest
from drills import open_drill_lab
from helpers import NO_IMAGE_OPTIONS

from touchgym.errors import RobotStopped
from touchgym.sim2real.backends.force_monitor import ForceMonitor
from touchgym.sim2real.calibration.device_check import check_devices

LOAD_MESSAGE = r"arm has a load of (6[5-9]|7[0-5]) N"
X_AXIS = np.array([1.0, 0.0, 0.0])


def assert_reset_is_refused(env, hardware):
    hardware.commands.clear()
    with pytest.raises(RobotStopped, match=LOAD_MESSAGE) as error:
        env.reset()
    assert error.value.reason == "too_much_force"
    assert not np.any(hardware.commands)
    assert not env.get_wrapper_attr("backend").session.is_engaged


@pytest.mark.parametrize("robot", ["franka", "ur5"])
def test_a_loaded_arm_is_refused_until_the_load_is_removed(robot):
    with open_drill_lab(robot, "episodes") as (env, hardware):
        env.reset(seed=0)
        hardware.inject_fault("push")
        action = np.zeros(env.action_space.shape)
        assert next(filter(None, (env.step(action)[-1]["failure"] for _ in range(9)))) in ("too_much_force", "reflex")
        hardware.clock.sleep(0.2)
        assert_reset_is_refused(env, hardware)
        assert_reset_is_refused(env, hardware)
        env.close()

        # A new env shares no state with the first, as in a new process.
        with gym.make(env.spec.id, lab=hardware.site, **(NO_IMAGE_OPTIONS if robot == "franka" else {})) as new_env:
            assert_reset_is_refused(new_env, hardware)
            hardware.clear_fault()
            hardware.clock.sleep(0.2)
            new_env.reset(seed=0)
            assert not new_env.step(action)[-1]["failure"]


@pytest.mark.parametrize("prompt", ["request_consent", "request_setup"])
def test_a_load_that_starts_during_a_prompt_is_refused(prompt):
    with open_drill_lab("franka", "episodes") as (env, hardware):

        def apply_load(*arguments):
            hardware.inject_fault("push")
            hardware.clock.sleep(0.2)
            hardware.commands.clear()

        setattr(hardware, prompt, apply_load)
        with pytest.raises(RobotStopped, match=LOAD_MESSAGE):
            env.reset()
        assert not hardware.commands


def test_engaging_again_within_an_episode_keeps_the_baseline(monkeypatch):
    with open_drill_lab("ur5", "episodes") as (env, hardware):
        env.reset(seed=0)
        session = env.get_wrapper_attr("backend").session
        session.halt_arms()
        hardware.inject_fault("push")
        hardware.clock.sleep(0.1)
        with pytest.raises(RobotStopped, match=LOAD_MESSAGE):
            session.engage_arms()
        assert not session.is_engaged

        for monitor in session._force_monitors:
            monkeypatch.setattr(monitor, "_force_limit", 100.0)
        session.engage_arms()
        assert np.linalg.norm(session.get_tared_force(0, session.read_arm_states()[0])) == pytest.approx(70, abs=1)


def test_check_reports_a_loaded_arm():
    with open_drill_lab("franka", "episodes") as (_, hardware):
        hardware.inject_fault("push")
        problems = {report.key: report.problem for report in check_devices(hardware.site) if report.problem}
    assert list(problems) == ["usb.arm"]
    assert "70 N at rest" in problems["usb.arm"]


def test_repeated_tares_cannot_raise_the_limit():
    monitor = ForceMonitor("arm", force_limit=60.0)
    monitor.set_baseline(25 * X_AXIS)
    with pytest.raises(RobotStopped, match="50 N at rest"):
        monitor.set_baseline(50 * X_AXIS)
    monitor.check_limit(59 * X_AXIS)
    with pytest.raises(RobotStopped, match="load of 61 N"):
        monitor.check_limit(61 * X_AXIS)


def test_an_offset_in_the_estimate_cannot_hide_the_load_that_stopped_the_arm():
    monitor = ForceMonitor("arm", force_limit=60.0)
    offset = -30 * X_AXIS
    monitor.set_baseline(offset)
    with pytest.raises(RobotStopped, match="load of 70 N"):
        monitor.check_limit(offset + 70 * X_AXIS)
    with pytest.raises(RobotStopped, match="50 N at rest"):
        monitor.set_baseline(offset + 50 * X_AXIS)


def test_a_nan_estimate_is_refused():
    with pytest.raises(RobotStopped, match="nan N"):
        ForceMonitor("arm", force_limit=60.0).set_baseline(np.nan * X_AXIS)
