import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import tomlkit
from drills import REASONS_BY_HARDWARE_FAULT, list_faults, open_drill_lab, run_fault_drill
from helpers import CLOTH, NO_IMAGE_OPTIONS, UNFOLD, USB

import touchgym
from touchgym.data.episodes import load_episode
from touchgym.data.grasp_actions import TURN_ACTION
from touchgym.envs.cloth.options import GraspOptions
from touchgym.errors import RobotStopped
from touchgym.policies.unfolding.motions import apply_yaw
from touchgym.sim2real.devices import ArmState
from touchgym.sim2real.drivers.franka import FrankaArm
from touchgym.sim2real.lab import TEMPLATE_PATH
from touchgym.sim2real.rehearsal.cloth import MockClothHardware
from touchgym.sim2real.site import Operator, Site
from touchgym.specs.workcell_geometry import DOWN
from touchgym.studies.robot.rehearsal import open_rehearsal

OPEN = np.tile([0, 0, 0, 0, 0, 0, 1.0], 2)


@pytest.mark.parametrize("robot", ["franka", "ur5"])
def test_every_fault_leaves_the_arms_at_rest_and_only_consent_resumes_them(robot):
    with open_drill_lab(robot, "episodes") as (env, hardware):
        for seed, fault in enumerate(list_faults(robot)):
            request_count = len(hardware.requests)
            assert run_fault_drill(env, hardware, fault, np.random.default_rng(seed)) < 1.5
            assert "slowly" in hardware.requests[request_count]
            if fault in REASONS_BY_HARDWARE_FAULT:
                with pytest.raises(gym.error.ResetNeeded):
                    env.step(env.action_space.sample())


def test_a_step_does_not_wait_for_replies_from_two_disconnected_ur5s():
    with open_drill_lab("ur5", "episodes") as (env, hardware):
        env.reset(seed=0)
        hardware.inject_fault("disconnect", 0.1)
        failures = (env.step(np.zeros(14))[-1]["failure"] for _ in range(30))
        assert next(filter(None, failures)) == "lost_connection"
        assert hardware.time - hardware.fault_start_time < 0.7


@pytest.mark.parametrize("robot", ["franka", "ur5"])
def test_nothing_moves_without_a_person_at_a_terminal(robot):
    with open_drill_lab(robot, "episodes") as (rehearsed_env, hardware):
        unattended_site = Site(hardware.site.lab, hardware.clock, Operator(), hardware.site.mock_sdks)
        with gym.make(
            rehearsed_env.spec.id, lab=unattended_site, **NO_IMAGE_OPTIONS if robot == "franka" else {}
        ) as env:
            initial_positions = hardware.get_tool_motion().positions
            with pytest.raises(RobotStopped, match="operator at a terminal"):
                env.reset()
            hardware.clock.sleep(0.3)
        assert not hardware.commands
        assert hardware.get_tool_motion().positions == pytest.approx(initial_positions, abs=1e-5)
        assert robot == "franka" or not any(servo.read_register(64, 1) for servo in hardware.servos)


def test_the_first_motion_is_slow():
    with open_drill_lab("ur5", "episodes") as (env, hardware):
        hardware.physics.positions[:, 2] -= 0.05
        hardware.physics.rotations[0] = apply_yaw(DOWN, 0.5)
        env.reset()
        speeds = np.linalg.norm(np.reshape(hardware.commands, (-1, 2, 3)), axis=2).max(axis=0)
        assert speeds == pytest.approx([0.08, 0.4])


@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_a_reset_unwinds_a_wound_up_wrist():
    with open_drill_lab("ur5", "episodes") as (env, hardware):
        hardware.controllers[0].joints[5] -= 2 * np.pi
        env.reset()
        assert 0 < hardware.controllers[0].joints[5] < 2 * np.pi


@pytest.mark.parametrize("yaw", [3.0, 3.3])
@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_a_reset_reverses_a_half_turn_of_the_wrist(yaw):
    with open_drill_lab("ur5", "episodes") as (env, hardware):
        hardware.physics.rotations[1] = apply_yaw(DOWN, yaw)
        hardware.controllers[1].joints[5] = -yaw
        hardware.publish_state()
        env.reset()
        assert hardware.controllers[1].joints[5] == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("yaw", [-0.2, 0.2])
@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_edge_grasp_reset_leaves_the_right_wrist_in_the_middle_of_its_range(yaw):
    with MockClothHardware(GraspOptions(), "episodes") as hardware, gym.make(CLOTH, lab=hardware.site) as env:
        hardware.physics.rotations[1] = apply_yaw(DOWN, yaw)
        hardware.publish_state()
        env.reset(seed=0)
        assert hardware.controllers[1].joints[5] == pytest.approx(-np.pi, abs=0.3)


@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_an_arm_that_reports_no_wrist_angle_takes_the_shortest_turn(monkeypatch):
    monkeypatch.setattr("touchgym.sim2real.drivers.ur5.ArmState", lambda *fields: ArmState(*fields[:4]))
    with open_drill_lab("ur5", "episodes") as (env, hardware):
        hardware.physics.rotations[0] = apply_yaw(DOWN, -1.0)
        hardware.publish_state()
        env.reset()
        assert np.array(hardware.commands)[:, 5].min() > -0.05
        assert np.array(hardware.commands)[:, 5].max() > 0.3


def test_an_arm_outside_its_box_is_not_moved():
    with open_drill_lab("ur5", "episodes") as (env, hardware):
        hardware.physics.positions[1, 2] = 0.4
        with pytest.raises(RobotStopped, match=r"cloth.right.arm is at .* guide it in"):
            env.reset()
        assert not np.any(hardware.commands)


def test_two_arms_driven_at_each_other_stop_before_their_wrists_touch():
    with MockClothHardware(GraspOptions(), "episodes") as hardware, gym.make(UNFOLD, lab=hardware.site) as env:
        env.reset()
        while not (info := env.step(OPEN + np.eye(14)[0] - np.eye(14)[7])[-1])["failure"]:
            pass
        hardware.clock.sleep(0.3)
        assert info["failure"] == "arms_too_near"
        assert 0.095 < np.ptp(hardware.get_tool_motion().positions[:, 0]) < 0.2


def test_a_franka_driven_into_the_table_presses_with_no_more_than_its_limit():
    lab_overrides = {"usb.limits.low": [0.38, -0.2, 0.0], "usb.limits.force": 16}
    with open_rehearsal(USB, "episodes", lab_overrides, **NO_IMAGE_OPTIONS, layout="fixed", start="grasped") as (
        env,
        _,
    ):
        env.reset(seed=0)
        infos = [env.step(np.array([0, 0, -0.06 if step < 45 else -1, -1]))[-1] for step in range(55)]
        assert not infos[-1]["failure"]
        assert 8 < infos[-1]["force"][2] < 16


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_program_that_dies_leaves_the_franka_at_rest_and_its_steps_on_disk(signal_number):
    program = """
import gymnasium as gym, numpy as np, touchgym
from touchgym.sim2real import site
from touchgym.sim2real.backends import device_threads, hand
from touchgym.sim2real.drivers import franka
site.Operator.ask_question = lambda self, question: True
device_threads.STALE_TIMEOUT = franka.STATE_TIMEOUT = 60  # this runs on the wall clock, and the computer may be busy
hand.MOTION_TIMEOUT = hand.HOMING_TIMEOUT = 600
env = gym.make("touchgym/UsbInsert-v0", lab="lab.toml", cameras=(), sensor=None)
env.reset()
for step in range(200):
    print(env.step(np.array([0, 0.3 * (-1) ** (step // 8), 0, 0]))[-1]["failure"] or "moving", flush=True)
"""
    with open_rehearsal(USB, "unused", **NO_IMAGE_OPTIONS) as (_, hardware):
        lab = tomlkit.parse(TEMPLATE_PATH.read_text())
        del lab["cloth"], lab["usb"]["cameras"], lab["usb"]["touch"]
        lab["usb"]["arm"].update(address=hardware.site.lab.usb.arm.address, realtime=False)
        lab["usb"]["hand"]["address"] = hardware.site.lab.usb.arm.address
        Path("lab.toml").write_text(tomlkit.dumps(lab))
        hardware.server._end_tick = 10**9  # run without waiting for the simulated clock, as a real robot does
        with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as child:
            assert [child.stdout.readline() for _ in range(5)] == ["moving\n"] * 5
            assert hardware.get_tool_motion().positions[0, 1] > -0.045
            child.send_signal(signal_number)
        end_time = hardware.time + 0.3
        while hardware.time < end_time:
            time.sleep(0.01)
        assert hardware.get_tool_motion().speeds[0] < 0.002
    (path,) = Path("real-episodes").iterdir()
    episode = load_episode(path)
    assert path.suffix == (".hdf5" if signal_number == signal.SIGINT else ".unfinished")
    assert child.returncode == -signal_number
    assert episode.outcome == "interrupted"
    assert len(episode) >= 4


def test_only_the_frankas_control_thread_has_real_time_priority():
    priority_program = "import os; os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(99))"
    is_permitted = subprocess.run([sys.executable, "-c", priority_program], capture_output=True).returncode == 0
    with open_rehearsal(USB, "episodes", **NO_IMAGE_OPTIONS) as (env, _):
        for _ in range(2):
            env.reset()
            policies = [os.sched_getscheduler(int(task.name)) for task in Path("/proc/self/task").iterdir()]
            assert os.sched_getscheduler(0) == os.SCHED_OTHER
            assert policies.count(os.SCHED_FIFO) == is_permitted


def test_what_needs_the_simulator_is_refused_before_anything_connects():
    with MockClothHardware(GraspOptions(), "episodes") as hardware:
        env = gym.make(UNFOLD, lab=hardware.site)
        for attempt, message in [
            (lambda: touchgym.expert(env), "cannot drive a real robot"),
            (lambda: touchgym.snapshot(env), "no snapshots"),
            (lambda: gym.make(UNFOLD, lab=hardware.site, privileged=True), "need the simulator"),
            (lambda: gym.make_vec(UNFOLD, 2, lab=hardware.site), "one robot"),
            (lambda: gym.make(USB, lab=hardware.site), r"no \[usb\]"),
        ]:
            with pytest.raises(ValueError, match=message):
                attempt()
        assert not hardware.requests
        assert not hardware.clock._sleeping_threads


def test_a_disconnection_while_libfranka_waits_for_a_reply_ends_the_reset(monkeypatch):
    engage = FrankaArm.engage

    def disconnect_and_engage(arm, force):
        hardware.inject_fault("disconnect")
        time.sleep(0.05)
        engage(arm, force)

    with open_drill_lab("franka", "episodes") as (env, hardware):
        with monkeypatch.context() as patch, pytest.raises(RobotStopped, match="does not answer"):
            patch.setattr(FrankaArm, "engage", disconnect_and_engage)
            env.reset()
        assert not hardware.commands
        hardware.clear_fault()
        env.reset()


@pytest.mark.parametrize("method_name", ["drive", "release"])
def test_an_exception_in_one_arms_driver_does_not_leave_the_other_engaged(method_name, monkeypatch):
    def raise_driver_error(*arguments):
        raise RuntimeError("driver bug")

    with open_drill_lab("ur5", "episodes") as (env, hardware):
        env.reset(seed=0)
        env.step(OPEN + np.eye(14)[8])
        session = env.get_wrapper_attr("backend").session
        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="driver bug"):
            patch.setattr(session.arms[0], method_name, raise_driver_error)
            session.halt_arms()
        assert not hardware.controllers[1].is_running
        assert not session.is_engaged


@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_a_stop_reports_no_grasp_for_the_interrupted_step():
    with (
        MockClothHardware(GraspOptions(), "episodes") as hardware,
        gym.make(CLOTH, lab=hardware.site, judge=lambda depths: 1.0) as env,
    ):
        _, info = env.reset(seed=0)
        info["grasped"] = True  # the wrapper's last info, as after a step that grasped
        hardware.inject_fault("reflex")
        info = env.step(TURN_ACTION)[-1]
        assert (info["failure"], info["grasped"]) == ("protective_stop", False)
