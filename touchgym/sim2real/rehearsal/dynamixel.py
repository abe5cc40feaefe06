"""A Dynamixel XM430 on a pseudo-terminal, which implements protocol 2.0 for the real SDK."""

import math
import os
import select
import threading
import time
import tty
from contextlib import suppress
from types import SimpleNamespace

from touchgym.sim2real.site import Clock, import_sdk

HEADER = b"\xff\xff\xfd\x00"
READ, WRITE, REBOOT, STATUS = 2, 3, 8, 0x55  # instructions
INSTRUCTION_ERROR, ACCESS_ERROR = 2, 7
# The control table's addresses, defined here again so that the mock checks the driver's.
ID_ADDRESS = 7
OPERATING_MODE_ADDRESS = 11
SHUTDOWN_ADDRESS = 63
TORQUE_ENABLE_ADDRESS = 64
HARDWARE_ERROR_ADDRESS = 70
GOAL_CURRENT_ADDRESS = 102
PROFILE_VELOCITY_ADDRESS = 112
GOAL_POSITION_ADDRESS = 116
PRESENT_POSITION_ADDRESS = 132
WRITABLE_RAM = slice(64, 120)  # EEPROM precedes it
POSITION_CONTROL_MODE = 3
MAX_GOAL_CURRENT = 1193
ALERT_BIT = 0x80  # in the error field of every status packet, while a hardware error is latched
INPUT_VOLTAGE_ERROR, OVERLOAD_ERROR = 0x01, 0x20  # bits of the hardware error status
DEFAULT_SHUTDOWN = 0x34  # the hardware errors that disable the torque
BOOT_DURATION = 0.3  # s without answers after a reboot; an assumption


def make_sdk_without_timeout() -> SimpleNamespace:
    """Return the real SDK with a port that waits for each reply. A busy computer can exceed its 34 ms timeout."""
    sdk = import_sdk("dynamixel_sdk", "ur5")

    class PortHandler(sdk.PortHandler):  # type: ignore[name-defined]
        def readPort(self, length: int) -> bytes:
            select.select([self.ser], [], [], 5)
            return super().readPort(length)

    return SimpleNamespace(**vars(sdk) | {"PortHandler": PortHandler})


class MockServo:
    """`table` is its control table.

    `reply_latency` is in seconds of wall time. An FTDI adapter's default is 0.016.
    """

    def __init__(self, clock: Clock | None = None, reply_latency: float = 0.0) -> None:
        self.reboot_count = 0
        self._clock = clock or Clock()
        self._reply_latency = reply_latency
        self._boot_end_time = -math.inf
        self._packets = import_sdk("dynamixel_sdk", "ur5").PacketHandler(2.0)
        self._servo_fd, self._port_fd = os.openpty()
        tty.setraw(self._port_fd)
        self.port = os.ttyname(self._port_fd)
        self.table = bytearray(148)
        self.table[ID_ADDRESS] = 1
        self.table[OPERATING_MODE_ADDRESS] = POSITION_CONTROL_MODE
        self.table[SHUTDOWN_ADDRESS] = DEFAULT_SHUTDOWN
        self._thread = threading.Thread(target=self._serve_requests, daemon=True)
        self._thread.start()

    def read_register(self, address: int, length: int) -> int:
        return int.from_bytes(self.table[address : address + length], "little", signed=True)

    def write_register(self, address: int, length: int, value: int) -> None:
        self.table[address : address + length] = value.to_bytes(length, "little", signed=True)

    @property
    def goal(self) -> int:
        return self.read_register(
            GOAL_POSITION_ADDRESS if self.table[TORQUE_ENABLE_ADDRESS] else PRESENT_POSITION_ADDRESS, 4
        )

    def latch_hardware_error(self, error_bit: int) -> None:
        """Set a bit of the hardware error status, which only a reboot clears."""
        self.table[HARDWARE_ERROR_ADDRESS] |= error_bit
        self._apply_shutdown()

    def close(self) -> None:
        os.close(self._port_fd)

    def _serve_requests(self) -> None:
        with suppress(OSError), open(self._servo_fd, "rb") as stream:  # noqa: PTH123
            while len(prefix := stream.read(7)) == 7:  # the header, the id and the remaining length
                packet = list(prefix + stream.read(int.from_bytes(prefix[5:], "little")))
                is_addressed = prefix[:5] == HEADER + bytes([self.table[ID_ADDRESS]])
                is_booted = self._clock.now() >= self._boot_end_time
                if is_booted and is_addressed and packet[-2:] == self._compute_checksum(packet[:-2]):
                    reply = self._handle_packet(self._packets.removeStuffing(packet))
                    if self._reply_latency:
                        time.sleep(self._reply_latency)
                    os.write(self._servo_fd, reply)

    def _handle_packet(self, packet: list[int]) -> bytes:
        """Execute an instruction packet, and return the status packet."""
        alert_bit = ALERT_BIT if self.table[HARDWARE_ERROR_ADDRESS] else 0
        body = bytearray(self._execute_instruction(packet[7], bytes(packet[8 : packet[5] + 5])))
        body[0] |= alert_bit
        reply = self._packets.addStuffing([*packet[:5], len(body) + 3, 0, STATUS, *body, *[0] * 8])
        reply = reply[: reply[5] + 5]
        return bytes(reply + self._compute_checksum(reply))

    def _compute_checksum(self, packet: list[int]) -> list[int]:
        return list(self._packets.updateCRC(0, packet, len(packet)).to_bytes(2, "little"))

    def _execute_instruction(self, instruction: int, parameters: bytes) -> bytes:
        """Return an error code, followed by any data."""
        address = int.from_bytes(parameters[:2], "little")
        data = parameters[2:]
        if instruction == READ:
            return b"\0" + self.table[address : address + int.from_bytes(data, "little")]
        if instruction == REBOOT:
            self._reboot()
            return b"\0"
        if instruction != WRITE or (address < WRITABLE_RAM.start and self.table[TORQUE_ENABLE_ADDRESS]):
            return bytes([ACCESS_ERROR if instruction == WRITE else INSTRUCTION_ERROR])
        if address == TORQUE_ENABLE_ADDRESS and not self.table[TORQUE_ENABLE_ADDRESS]:
            self.write_register(GOAL_POSITION_ADDRESS, 4, self.read_register(PRESENT_POSITION_ADDRESS, 4))
        self.table[address : address + len(data)] = data
        if address == OPERATING_MODE_ADDRESS:
            self.write_register(GOAL_CURRENT_ADDRESS, 2, MAX_GOAL_CURRENT)
            self.write_register(PROFILE_VELOCITY_ADDRESS, 4, 0)
        self._apply_shutdown()
        return b"\0"

    def _apply_shutdown(self) -> None:
        if self.table[HARDWARE_ERROR_ADDRESS] & self.table[SHUTDOWN_ADDRESS]:
            self.table[TORQUE_ENABLE_ADDRESS] = 0

    def _reboot(self) -> None:
        """Reset the writable RAM fields, which disables the torque and clears the hardware error status."""
        self.reboot_count += 1
        self._boot_end_time = self._clock.now() + BOOT_DURATION
        self.table[WRITABLE_RAM] = bytes(WRITABLE_RAM.stop - WRITABLE_RAM.start)
        self.write_register(GOAL_CURRENT_ADDRESS, 2, MAX_GOAL_CURRENT)
