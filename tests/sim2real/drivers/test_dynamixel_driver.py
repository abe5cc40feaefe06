from contextlib import closing
from types import SimpleNamespace

import dynamixel_sdk
import pytest
from drills import open_drill_lab
from helpers import write_lab_file

from touchgym.errors import RobotStopped
from touchgym.sim2real.devices import Grip
from touchgym.sim2real.lab import load_lab
from touchgym.sim2real.rehearsal.clock import LockstepClock
from touchgym.sim2real.rehearsal.dynamixel import (
    INPUT_VOLTAGE_ERROR,
    OVERLOAD_ERROR,
    MockServo,
    make_sdk_without_timeout,
)
from touchgym.sim2real.site import Site
from touchgym.specs.cloth_gripper import MAX_WIDTH

KEY = "cloth.left.gripper"
TORQUE_ADDRESS = 64


class EmptySimulation:
    time = 0.0

    def run_until(self, end_time):
        self.time = end_time


@pytest.fixture
def clock():
    return LockstepClock(EmptySimulation())


@pytest.fixture
def servo(clock):
    with closing(MockServo(clock)) as servo:
        yield servo


def open_gripper(servo, clock, sdk=None):
    lab = load_lab(write_lab_file({f"{KEY}.address": servo.port}))
    site = Site(lab, clock, mock_sdks={"dynamixel_sdk": sdk or make_sdk_without_timeout()})
    return closing(site.open_device(KEY, lab.cloth.left.gripper))


def test_waiting_for_a_reply_does_not_poll(clock):
    read_lengths = []

    class CountingPortHandler(dynamixel_sdk.PortHandler):
        def setPacketTimeout(self, packet_length):
            self.setPacketTimeoutMillis(60_000)

        def readPort(self, length):
            read_lengths.append(length)
            return super().readPort(length)

    counting_sdk = SimpleNamespace(**vars(dynamixel_sdk) | {"PortHandler": CountingPortHandler})
    with closing(MockServo(clock, reply_latency=0.016)) as servo, open_gripper(servo, clock, counting_sdk) as gripper:
        gripper.exchange(None)
    assert len(read_lengths) <= 16  # the reply has 15 bytes


def test_alert_is_reported_and_not_cleared_by_reading(servo, clock):
    with open_gripper(servo, clock) as gripper:
        assert gripper.find_setup_problems() == []
        servo.latch_hardware_error(OVERLOAD_ERROR)
        gripper.exchange(None)
        (problem,) = gripper.find_setup_problems()
    assert "overload" in problem
    assert servo.reboot_count == 0


@pytest.mark.parametrize("grip", [Grip(MAX_WIDTH, clamped=True), Grip(0.001)])
def test_servo_that_holds_an_object_is_not_rebooted(servo, clock, grip):
    with open_gripper(servo, clock) as gripper:
        gripper.exchange(Grip(0.0, clamped=True))
        servo.latch_hardware_error(INPUT_VOLTAGE_ERROR)  # which leaves the torque enabled
        with pytest.raises(RobotStopped, match="input voltage"):
            gripper.exchange(Grip(MAX_WIDTH))
    with open_gripper(servo, clock) as gripper, pytest.raises(RobotStopped, match="input voltage"):
        gripper.exchange(grip)
    assert (servo.reboot_count, servo.table[TORQUE_ADDRESS]) == (0, 1)


def test_error_that_returns_after_a_reboot_is_raised(servo, clock):
    servo.latch_hardware_error(OVERLOAD_ERROR)
    with open_gripper(servo, clock) as gripper:
        gripper.exchange(Grip(MAX_WIDTH))
        servo.latch_hardware_error(OVERLOAD_ERROR)
        clock.sleep(1.0)
        with pytest.raises(RobotStopped, match="overload"):
            gripper.exchange(Grip(MAX_WIDTH))
    assert servo.reboot_count == 1


def test_alert_ends_the_episode_and_is_cleared_only_after_consent():
    with open_drill_lab("ur5", "episodes") as (env, hardware):
        env.reset(seed=0)
        servo = hardware.servos[0]
        servo.latch_hardware_error(OVERLOAD_ERROR)
        assert env.step([0.0] * 14)[-1]["failure"] == "gripper_fault"

        def decline(request):
            hardware.clock.sleep(0.2)
            raise RobotStopped("declined", request)

        hardware.request_consent = decline
        with pytest.raises(RobotStopped, match="grippers will open"):
            env.reset(seed=0)
        assert servo.reboot_count == 0

        del hardware.request_consent
        env.reset(seed=0)
        assert (servo.reboot_count, servo.table[TORQUE_ADDRESS]) == (1, 1)
        assert servo.read_register(102, 2) * 2.69e-3 == pytest.approx(0.15, abs=0.002)  # the current limit is set again
