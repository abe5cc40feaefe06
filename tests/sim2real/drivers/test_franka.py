"""The Franka's drivers and backend, on the real franky against the rehearsal's loopback server."""

import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import NO_IMAGE_OPTIONS, USB

from touchgym.envs.connector import arm_limits, kinematics
from touchgym.errors import RobotStopped
from touchgym.sim2real.devices import Grip
from touchgym.sim2real.drivers.franka import FrankaArm
from touchgym.sim2real.twin import build_twin_fields
from touchgym.studies.robot.rehearsal import open_rehearsal

WALL = {"low": [0.2, 0.27, 0.0], "high": [0.8, 0.275, 0.6]}
CLOSE = np.array([0, 0, 0, -1.0])
OPEN = np.array([0, 0, 0, 1.0])


def rehearse_usb(changes=None, **options):
    return open_rehearsal(USB, "episodes", changes, **NO_IMAGE_OPTIONS, **options)


@contextmanager
def open_device(name):
    with rehearse_usb() as (_, hardware):
        device = hardware.site.open_device(f"usb.{name}", getattr(hardware.site.lab.usb, name))
        with closing(device):
            yield device, hardware


def run_until_terminated(env, action):
    for _ in range(40):
        _, _, terminated, _, info = env.step(action)
        if terminated:
            return info
    raise AssertionError("the episode did not end")


def test_wall_clock_pause_longer_than_libfrankas_timeout_changes_nothing():
    trajectories = []
    for pause in (0.0, 1.3):
        with rehearse_usb() as (env, hardware):
            env.reset(seed=0)
            env.step(np.array([0, 0.5, 0, -1]))
            time.sleep(pause)
            states = [env.step(np.array([0, 0.5, 0, -1]))[0]["state"] for _ in range(4)]
            trajectories.append(np.append(states, hardware.time))
    assert trajectories[1] == pytest.approx(trajectories[0], abs=1e-6)


def test_lab_and_twin_stop_at_an_obstacle_and_the_next_reset_leaves_it():
    with rehearse_usb({"usb.obstacles": [WALL], "usb.hand.force": 45}, start="grasped") as (env, hardware):
        env.reset(seed=0)
        assert abs(hardware.physics.data.sensor("left_grip").data[2]) == pytest.approx(45, rel=0.02)
        lab_info = run_until_terminated(env, np.array([0, 1.0, 0, -1]))
        hardware.clock.sleep(0.3)
        assert hardware.physics.tool_position[1] + 0.105 < WALL["low"][1]  # the hand's half width
        env.reset(seed=1)
        twin = build_twin_fields(hardware.site.lab.usb, (96, 96))
    assert twin["grip_force"] == 45
    twin_env = gym.make(USB, **NO_IMAGE_OPTIONS, twin=twin, start="grasped")
    twin_env.reset(seed=0)
    twin_info = run_until_terminated(twin_env, np.array([0, 1.0, 0, -1]))
    assert lab_info["failure"] == twin_info["failure"] == "link_collision"
    assert lab_info["detail"] == twin_info["detail"]
    assert len(kinematics.predict_motion.signatures) == len(arm_limits._find_violation.signatures) == 1


def test_reset_stops_before_an_obstacle_on_its_path():
    obstacle = {"low": [0.4, -0.21, 0.0], "high": [0.6, -0.16, 0.4]}
    with rehearse_usb({"usb.obstacles": [obstacle]}) as (env, hardware):
        hardware.physics.set_tool_position(np.array([0.48, 0.02, 0.2]))
        with pytest.raises(RobotStopped, match=r"usb.obstacles\[0\]") as stop:
            env.reset()
        assert stop.value.reason == "link_collision"
        assert -0.16 + 0.105 < hardware.physics.tool_position[1] < 0.01


def test_obstacles_are_rejected_if_the_driver_reports_no_joints(monkeypatch):
    read_state = FrankaArm.state
    monkeypatch.setattr(FrankaArm, "state", lambda arm: replace(read_state(arm), joints=np.zeros(0)))
    with rehearse_usb({"usb.obstacles": [WALL]}) as (env, hardware):
        with pytest.raises(ValueError, match=r"ArmState\.joints"):
            env.reset()
        assert not hardware.commands


@pytest.mark.parametrize("hand_settings", [{"width_offset": 0.007}, {"max_width": 0.0}], ids=["new fingers", "unhomed"])
def test_first_reset_homes_the_hand_after_consent(hand_settings):
    with rehearse_usb() as (env, hardware):
        vars(hardware.server.hand).update(hand_settings)
        widths_at_consent = []
        hardware.request_consent = lambda request: widths_at_consent.append((hardware.physics.width, "home" in request))
        observation, _ = env.reset()
        assert widths_at_consent == [(pytest.approx(0.04, abs=1e-4), True)]
        assert observation["state"][3] == pytest.approx(hardware.physics.width, abs=5e-4)
        env.reset()
        assert env.get_wrapper_attr("backend").session.grippers[0].gripper.homing_count == 1


def test_reset_waits_for_a_delayed_move_and_reports_one_that_never_starts():
    with rehearse_usb() as (env, hardware):
        env.reset()
        for _ in range(8):
            env.step(CLOSE)
        widths_at_prompt = []
        request_setup = hardware.request_setup
        hardware.request_setup = lambda *request: (
            widths_at_prompt.append(hardware.physics.width),
            request_setup(*request),
        )
        hardware.server.hand.start_delay_ticks = 1200
        env.reset()
        assert widths_at_prompt == [pytest.approx(0.04, abs=1e-3)]
        hardware.server.hand.start_delay_ticks = 0
        for _ in range(8):
            env.step(CLOSE)
        hardware.server.hand.start_delay_ticks = 7000
        with pytest.raises(RobotStopped, match="did not complete") as stop:
            env.reset()
        assert stop.value.reason == "gripper_fault"


def test_queued_grip_does_not_start_after_a_halt():
    with rehearse_usb() as (env, hardware):
        env.reset()
        for action in (OPEN, OPEN, CLOSE):
            env.step(action)
        env.get_wrapper_attr("backend").session.halt_arms()
        hardware.clock.sleep(1.2)
        assert hardware.physics.width == pytest.approx(0.08, abs=1e-3)


def test_hand_limits_moves_to_max_width_and_reports_a_rejected_command():
    with open_device("hand") as (hand, hardware):
        hardware.server.hand.max_width = 0.07
        hand.exchange(None)
        start_time = hardware.time
        widths = [hand.exchange(Grip(0.08)) for _ in range(6)]
        assert widths[-1] == pytest.approx(0.07, abs=1e-3)
        assert hardware.time - start_time == pytest.approx(0.6)
        hardware.server.hand.max_width = 0.0
        with pytest.raises(RobotStopped, match="rejected") as stop:
            for _ in range(3):
                hand.exchange(Grip(0.0, clamped=True))
        assert stop.value.reason == "gripper_fault"
        assert "not homed" in hand.find_setup_problems()[0]


def test_closing_a_busy_hand_does_not_block_other_threads():
    """The server is a Python thread, so a destructor that waited with the GIL held would never return."""
    with open_device("hand") as (hand, hardware):
        hardware.server.hand.start_delay_ticks = 10_000
        hand.exchange(Grip(0.06))
        start_time = hardware.time
        threads_before = set(threading.enumerate())
        hand.close()
        assert hardware.time - start_time < 2.1
        (waiting_thread,) = set(threading.enumerate()) - threads_before
        hand.close = lambda: None
    waiting_thread.join()


def test_release_stops_a_controller_that_an_interrupted_engage_left_running():
    with open_device("arm") as (arm, hardware):
        arm.engage(40.0)
        arm._tracker = None
        hardware.clock.sleep(0.01)
        assert hardware.server.is_streaming
        arm.release()
        assert not hardware.server.is_streaming


def test_the_state_is_current_after_a_wait_outside_control():
    with open_device("arm") as (arm, hardware):
        arm.state()
        hardware.inject_fault("push", 0.1)
        hardware.clock.sleep(0.2)
        assert np.linalg.norm(arm.state().force) == pytest.approx(70, abs=1)


def test_setup_check_names_a_wrong_mass_and_a_load_without_moving():
    with open_device("arm") as (arm, hardware):
        assert arm.find_setup_problems() == []
        hardware.server.panda.end_effector_mass = 0.0
        hardware.inject_fault("push")
        hardware.clock.sleep(0.2)
        mass_problem, force_problem = arm.find_setup_problems()
        assert "mass in Desk is 0.00 kg" in mass_problem
        assert "70 N at rest" in force_problem
        assert not hardware.server.current_motion_id


@pytest.mark.parametrize("name", ["arm", "hand"])
def test_refused_connection_names_fci(name):
    with rehearse_usb() as (_, hardware):
        hardware.server.close()
        with pytest.raises(RobotStopped, match="activate FCI"):
            hardware.site.open_device(f"usb.{name}", getattr(hardware.site.lab.usb, name))


@pytest.mark.parametrize("name", ["arm", "hand"])
def test_server_binds_udp_to_its_loopback_address(name):
    with open_device(name) as (_, hardware):
        server = hardware.server.hand if name == "hand" else hardware.server
        host, _ = server._FrankaServer__udp_socket.getsockname()
        assert host == hardware.server.hostname
        assert host.startswith("127.")
