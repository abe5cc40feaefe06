"""The UR5 driver on the real ur_rtde. The servers are stepped, so no result depends on the machine's speed."""

import os
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from drills import open_drill_lab
from ur5_drills import (
    MAX_STOPPING_DISTANCE,
    STEP_DURATION,
    drive_at_full_speed,
    measure_stopping_distance,
    open_arm,
    run_two_arm_episode,
    start_servers,
)

from touchgym.errors import RobotStopped
from touchgym.sim2real.rehearsal.ur5 import RehearsedArm
from touchgym.sim2real.rehearsal.ur_controller import Controller, ControllerConfig

FORCE_LIMIT = 60.0


def make_speed_inputs(twist, duration):
    values = [*twist, 4.0, duration]
    return {"input_int_register_0": 10} | {f"input_double_register_{i}": value for i, value in enumerate(values)}


def run_cycles(controller, count):
    for _ in range(count):
        controller.run_cycle()


@pytest.fixture
def controller():
    controller = Controller(ControllerConfig())
    controller.upload_script()
    controller.run_cycle()
    return controller


def test_controller_keeps_its_speed_when_a_stop_is_overwritten_within_one_cycle(controller):
    controller.write_inputs(make_speed_inputs([0.25, 0, 0, 0, 0, 0], 0.008))
    controller.run_cycle()
    controller.write_inputs(make_speed_inputs([0] * 6, 0.008))
    controller.write_inputs({"input_int_register_0": 0})  # what kickWatchdog sends
    run_cycles(controller, 125)
    assert controller.twist[0] == pytest.approx(0.25)


@pytest.mark.parametrize(("duration", "expected_rate"), [(0.0, 1.5), (0.008, 0.0)])
def test_controller_reaches_a_speed_without_a_duration_before_it_reads_the_next(controller, duration, expected_rate):
    controller.write_inputs(make_speed_inputs([0, 0, 0, 0, 0, 1.5], duration))
    controller.run_cycle()
    controller.write_inputs(make_speed_inputs([0] * 6, duration))
    run_cycles(controller, 46)
    assert controller.twist[5] == pytest.approx(expected_rate)


@pytest.mark.parametrize("rate", [125, 500])
def test_stalled_policy_stops_the_arm_and_can_continue(rate):
    rng = np.random.default_rng(0)
    with start_servers(rate=rate) as (site, (server,)), open_arm(site) as arm:
        arm.engage(FORCE_LIMIT)
        for _ in range(3):
            twist = drive_at_full_speed([arm], site.clock, rng)
            # 0.1 s at 0.3 m/s, and then 0.3^2 / (2 * 4) m of braking, give 41 mm.
            assert 0.038 < measure_stopping_distance(server, site.clock, partial(arm.drive, twist)) < 0.045
        assert server.get_status().watchdog_trip_count == 0


def test_stop_interrupts_an_acceleration():
    with start_servers() as (site, (server,)), open_arm(site) as arm:
        arm.engage(FORCE_LIMIT)
        arm.drive(np.array([0, 0, 0, 0, 0, 1.5]))
        site.clock.sleep(2 * STEP_DURATION)
        assert server.get_status().twist[5] > 0
        arm.drive(np.zeros(6))
        site.clock.sleep(3 * STEP_DURATION)
        assert not server.get_status().twist.any()


@pytest.mark.parametrize("rate", [125, 500])
def test_two_arms_start_and_halt_without_a_watchdog_trip(rate):
    with start_servers(2, rate=rate) as (site, servers), open_arm(site, 0) as left, open_arm(site, 1) as right:
        for seed in range(2):
            run_two_arm_episode([left, right], site.clock, np.random.default_rng(seed))
        site.clock.sleep(0.2)
        for status in (server.get_status() for server in servers):
            assert (status.script_start_count, status.watchdog_trip_count, status.is_running) == (2, 0, False)
            assert not status.twist.any()


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "suspended"])
def test_watchdog_stops_the_arm_if_the_worker_fails(signal_number):
    with start_servers() as (site, (server,)), open_arm(site) as arm:
        arm.engage(FORCE_LIMIT)
        drive_at_full_speed([arm], site.clock, np.random.default_rng(0))

        def signal_worker():
            server.worker.process.send_signal(signal_number)
            os.waitid(os.P_PID, server.worker.process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
            server.worker.is_suspended = signal_number == signal.SIGSTOP

        assert measure_stopping_distance(server, site.clock, signal_worker) < MAX_STOPPING_DISTANCE
        assert server.get_status().watchdog_trip_count == 1
        with pytest.raises(RobotStopped) as stop:
            arm.drive(np.zeros(6))
        assert stop.value.reason == "lost_connection"


def test_killed_program_stops_the_script_without_a_watchdog_trip():
    program = """
import signal, sys
from touchgym.sim2real.drivers.ur5_process import WorkerProcess
from touchgym.sim2real.site import Clock
worker = WorkerProcess(sys.argv[1], Clock())
worker.call("connect", timeout=600)
worker.call("start_script", 0.2, timeout=600)
worker.call("set_twist", [0.3, 0, 0, 0, 0, 0], timeout=600)
print("moving", flush=True)
signal.pause()
"""
    with start_servers(tool_length=0.2, script_start_delay=0.0) as (_, (server,)):
        command = [sys.executable, "-c", program, server.get_address()]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            try:
                assert child.stdout.readline() == "moving\n"
                assert server.run_until(0.04).mean_twist[0] > 0
            finally:
                child.kill()
            child.stdout.read()  # returns when the worker, which shares this pipe, has exited
        server.run_until(1.0)
        status = server.get_status()
        assert (status.is_running, status.watchdog_trip_count, status.twist.any()) == (False, 0, False)


def test_script_paused_by_a_safeguard_does_not_resume_its_speed():
    with start_servers() as (site, (server,)), open_arm(site) as arm:
        arm.engage(FORCE_LIMIT)
        drive_at_full_speed([arm], site.clock, np.random.default_rng(0))
        server.set_conditions(is_safeguard_stopped=True)
        with pytest.raises(RobotStopped) as stop:
            arm.drive(np.zeros(6))
        assert stop.value.reason == "protective_stop"
        arm.release()
        assert not server.get_status().is_running


def test_arm_does_not_resume_after_its_connections_are_closed():
    with start_servers(script_start_delay=0.0) as (site, (server,)), open_arm(site) as arm:
        arm.engage(FORCE_LIMIT)
        drive_at_full_speed([arm], site.clock, np.random.default_rng(0))
        assert measure_stopping_distance(server, site.clock, server.drop_connections) < MAX_STOPPING_DISTANCE
        with pytest.raises(RobotStopped) as stop:
            arm.drive(np.array([0.3, 0, 0, 0, 0, 0]))
        assert stop.value.reason == "lost_connection"


def test_state_is_read_without_a_script():
    joints = np.linspace(-1, 1, 6)
    with start_servers() as (site, (server,)), open_arm(site) as arm:
        server.set_conditions(pose=np.array([0.1, 0.2, 0.3, 0, 0, 0]), joints=joints, force=np.arange(6.0))
        state = arm.state()
        assert state.position.tolist() == [0.1, 0.2, 0.3]
        assert state.joints.tolist() == joints.tolist()
        assert state.force.tolist() == [0, 1, 2]
        assert arm.find_setup_problems() == []
        assert server.get_status().script_start_count == 0


def test_local_control_and_engaged_brakes_are_reported_and_refused():
    with start_servers(rate=500, is_remote_control=False, robot_mode=5) as (site, (server,)), open_arm(site) as arm:
        brakes, local_control = arm.find_setup_problems()
        assert "release its brakes" in brakes
        assert "remote control" in local_control
        with pytest.raises(RobotStopped, match="enable remote control"):
            arm.engage(FORCE_LIMIT)
        assert server.get_status().script_start_count == 0


@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_wrist_whose_angle_never_changes_is_not_turned_indefinitely(monkeypatch):
    set_conditions = RehearsedArm.set_conditions

    def set_with_fixed_wrist(self, joints, **changes):
        set_conditions(self, joints=np.append(joints[:5], -5.0), **changes)

    monkeypatch.setattr(RehearsedArm, "set_conditions", set_with_fixed_wrist)
    with open_drill_lab("ur5", "episodes") as (env, _), pytest.raises(RobotStopped, match="does not follow its turns"):
        env.reset()
