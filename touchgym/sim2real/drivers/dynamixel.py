"""A parallel gripper on a Dynamixel XM430, whose width is taken to be linear in the servo's angle."""

import math
import select
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from touchgym.errors import RobotStopped
from touchgym.sim2real.devices import Grip
from touchgym.sim2real.lab import ServoConfig
from touchgym.sim2real.site import Site
from touchgym.specs.cloth_gripper import MAX_WIDTH


class Register(NamedTuple):
    """An entry of the servo's control table."""

    address: int
    size: int  # bytes


class Reply(NamedTuple):
    data: Sequence[int]
    communication_result: int
    error_bits: int


OPERATING_MODE = Register(11, 1)
TORQUE_ENABLE = Register(64, 1)
HARDWARE_ERROR = Register(70, 1)
GOAL_CURRENT = Register(102, 2)
PROFILE_VELOCITY = Register(112, 4)
GOAL_POSITION = Register(116, 4)
PRESENT_POSITION = Register(132, 4)

CURRENT_BASED_POSITION_MODE = 5
CURRENT_UNIT = 2.69e-3  # A
VELOCITY_UNIT = 0.229 * 4096 / 60  # ticks/s
FINGER_SPEED = 0.08  # m/s of width
CLAMP_WIDTH = -0.008  # m; an unreachable goal, so that the servo applies its full goal current
MAX_ATTEMPT_COUNT = 6  # each may wait 34 ms
ALERT_BIT = 0x80  # in a status packet's error field, while a hardware error is latched
HARDWARE_ERRORS = {0x01: "input voltage", 0x04: "overheating", 0x08: "encoder", 0x10: "electrical", 0x20: "overload"}
REBOOT_DURATION = 0.5  # s for which the servo is not addressed after a reboot


def open_port(sdk: Any, address: str, baud: int) -> Any:
    """Return an open `PortHandler` that blocks while it waits for a reply; the SDK's class polls in a busy loop."""

    class BlockingPortHandler(sdk.PortHandler):
        def readPort(self, length: int) -> bytes:
            remaining_ms = self.packet_timeout - self.getTimeSinceStart()
            if length > 0:
                select.select([self.ser], [], [], max(remaining_ms, 0) / 1000)
            return super().readPort(length)

    port = BlockingPortHandler(address)
    if not port.setBaudRate(baud):  # which opens it
        raise ValueError(f"a baud of {baud} is not one that Dynamixels use")
    with suppress(ValueError, NotImplementedError):  # not every serial driver has this setting
        port.ser.set_low_latency_mode(True)  # lowers an FTDI adapter's latency timer from 16 ms to 1 ms
    return port


class DynamixelGripper:
    """The servo is only read until the first grip, and keeps its last grip after `close`.

    A latched hardware error needs a reboot, which disables the torque. The servo is therefore rebooted only if the
    first grip opens it fully, as a reset does after the operator's consent. With any other grip the error is raised.
    """

    def __init__(self, config: ServoConfig, site: Site) -> None:
        self._sdk = site.load_sdk("dynamixel_sdk", "ur5")
        self._config = config
        self._clock = site.clock
        self._port = open_port(self._sdk, config.address, config.baud)
        self._packets = self._sdk.PacketHandler(2.0)
        self._ticks_per_metre = (config.open - config.closed) / MAX_WIDTH
        self._goal: int | None = None
        self._width = math.nan
        self._has_alert = False  # in the last status packet
        self._reboot_end_time: float | None = None

    def exchange(self, grip: Grip | None) -> float:
        if self._reboot_end_time is not None and self._clock.now() < self._reboot_end_time:
            return self._width
        self._width = (self._read_register(PRESENT_POSITION) - self._config.closed) / self._ticks_per_metre
        if self._has_alert:
            self._handle_alert(grip)
        elif grip is not None:
            self._start_grip(grip)
        return self._width

    def find_setup_problems(self) -> list[str]:
        """Return a sentence that names the latched hardware error, if there is one."""
        description = self._describe_hardware_error()
        return [description] if self._has_alert else []

    def close(self) -> None:
        self._port.closePort()

    def _start_grip(self, grip: Grip) -> None:
        width = CLAMP_WIDTH if grip.clamped else min(max(grip.width, 0), MAX_WIDTH)
        goal = self._config.closed + round(width * self._ticks_per_metre)
        if self._goal is None:
            self._enable_torque()
        if goal != self._goal:
            self._write_register(GOAL_POSITION, goal)
            self._goal = goal

    def _handle_alert(self, grip: Grip | None) -> None:
        if self._goal is not None or self._reboot_end_time is not None:
            raise RobotStopped("gripper_fault", self._describe_hardware_error())
        if grip is None:
            return
        if grip.clamped or grip.width < MAX_WIDTH:
            raise RobotStopped("gripper_fault", self._describe_hardware_error())
        self._packets.reboot(self._port, self._config.id)  # sent once: the next exchange shows whether it worked
        self._reboot_end_time = self._clock.now() + REBOOT_DURATION

    def _describe_hardware_error(self) -> str:
        status = self._read_register(HARDWARE_ERROR)
        names = ", ".join(name for bit, name in HARDWARE_ERRORS.items() if status & bit)
        return (
            f"servo {self._config.id} has a latched hardware error ({names or status}); remove its cause, "
            "and the next reset reboots the servo as the gripper opens"
        )

    def _enable_torque(self) -> None:
        if self._read_register(OPERATING_MODE) != CURRENT_BASED_POSITION_MODE:
            self._write_register(TORQUE_ENABLE, 0)  # the mode is in EEPROM, which is locked while the torque is enabled
            self._write_register(OPERATING_MODE, CURRENT_BASED_POSITION_MODE)
        # A new mode resets both limits, so they are written after it, and before the torque is enabled.
        self._write_register(GOAL_CURRENT, round(self._config.current / CURRENT_UNIT))
        self._write_register(PROFILE_VELOCITY, max(round(FINGER_SPEED * abs(self._ticks_per_metre) / VELOCITY_UNIT), 1))
        self._write_register(TORQUE_ENABLE, 1)

    def _read_register(self, register: Register) -> int:
        def send_read() -> Reply:
            reply = Reply(*self._packets.readTxRx(self._port, self._config.id, register.address, register.size))
            if reply.communication_result == self._sdk.COMM_SUCCESS and len(reply.data) != register.size:
                return reply._replace(communication_result=self._sdk.COMM_RX_CORRUPT)
            return reply

        return int.from_bytes(bytes(self._send_with_retries(send_read).data), "little", signed=True)

    def _write_register(self, register: Register, value: int) -> None:
        data = list(value.to_bytes(register.size, "little", signed=True))

        def send_write() -> Reply:
            result, error_bits = self._packets.writeTxRx(self._port, self._config.id, *register, data)
            return Reply((), result, error_bits)

        self._send_with_retries(send_write)

    def _send_with_retries(self, send: Callable[[], Reply]) -> Reply:
        for _ in range(MAX_ATTEMPT_COUNT):
            reply = send()
            if instruction_error := reply.error_bits & ~ALERT_BIT:
                raise RobotStopped("gripper_fault", self._packets.getRxPacketError(instruction_error))
            if reply.communication_result == self._sdk.COMM_SUCCESS:
                self._has_alert = bool(reply.error_bits & ALERT_BIT)
                return reply
        description = self._packets.getTxRxResult(reply.communication_result)
        raise RobotStopped("lost_connection", f"servo {self._config.id}: {description}")
