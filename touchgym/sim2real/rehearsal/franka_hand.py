"""A server that behaves as the Franka Hand does: a minimum force, a start delay, 10 Hz states, and homing."""

import socket
from collections.abc import Generator
from typing import TYPE_CHECKING

from franky_sim.franka_gripper_protocol import GripperCommand, GripperCommandStatus, GripperState
from franky_sim.franka_gripper_server import FrankaGripperServer
from franky_sim.franka_server import BaseCommand

from touchgym.sim2real.lab import MIN_HAND_FORCE
from touchgym.sim2real.rehearsal.franka_transport import LoopbackServer

if TYPE_CHECKING:
    from touchgym.sim2real.rehearsal.franka import Panda

STATE_PERIOD = 0.1  # s (franky issue 35)
STROKE = 0.08  # m
MAX_FORCE = 70.0  # N
HOMING_SPEED = 0.1  # m/s
MOVE_TOLERANCE = 0.002  # m
SETTLED_TICK_COUNT = 30
SETTLED_CHANGE = 1e-5  # m in one tick

Motion = Generator[None, None, GripperCommandStatus]  # yields once per tick


class HandServer(LoopbackServer, FrankaGripperServer):
    """Set `width_offset` to rehearse a finger change, and `max_width` to 0 for a hand that has never been homed."""

    def __init__(self, panda: "Panda", hostname: str) -> None:
        super().__init__(panda, hostname)
        self._panda = panda
        self._command: Generator[None, None, None] | None = None
        self.start_delay_ticks = 50
        self.width_offset = 0.0  # m by which the reported width exceeds the true width, until homing
        self.max_width = STROKE

    @property
    def is_busy(self) -> bool:
        return self._command is not None

    def step(self) -> None:
        """Advance the running command by one tick."""
        if self._command is not None:
            next(self._command, None)

    def start_move(self, width: float, speed: float, command_id: int, tcp_socket: socket.socket) -> None:
        self._command = self._run_command(self._move(width, speed), GripperCommand.kMove, command_id, tcp_socket)

    def start_grasp(
        self,
        width: float,
        speed: float,
        force: float,
        epsilon_inner: float,
        epsilon_outer: float,
        command_id: int,
        tcp_socket: socket.socket,
    ) -> None:
        motion = self._grasp(width, speed, force, width - epsilon_inner, width + epsilon_outer)
        self._command = self._run_command(motion, GripperCommand.kGrasp, command_id, tcp_socket)

    def start_homing(self, command_id: int, tcp_socket: socket.socket) -> None:
        self._command = self._run_command(self._home(), GripperCommand.kHoming, command_id, tcp_socket)

    def _get_state_bytes(self) -> bytes:
        return GripperState(width=self._get_width(), max_width=self.max_width, is_grasping=False, temperature=20).pack()

    def _get_width(self) -> float:
        return self._panda.hand_width + self.width_offset

    def _run_command(
        self, motion: Motion, command_type: GripperCommand, command_id: int, tcp_socket: socket.socket
    ) -> Generator[None, None, None]:
        for _ in range(self.start_delay_ticks):
            yield
        status = yield from motion
        self._command = None
        if tcp_socket is self._tcp_socket:  # otherwise its client has disconnected
            BaseCommand.send_response(
                tcp_socket, command_type, command_id, status, command_type_struct="H", status_type_struct="H"
            )

    def _move(self, width: float, speed: float) -> Motion:
        if self.max_width == 0 or width > self.max_width:
            return GripperCommandStatus.kFail
        yield from self._drive_fingers(width - self.width_offset, speed, MAX_FORCE)
        return _get_status(abs(self._get_width() - width) < MOVE_TOLERANCE)

    def _grasp(self, width: float, speed: float, force: float, min_width: float, max_width: float) -> Motion:
        if self.max_width == 0:
            return GripperCommandStatus.kFail
        yield from self._drive_fingers(width - self.width_offset, speed, max(force, MIN_HAND_FORCE))
        return _get_status(min_width < self._get_width() < max_width)

    def _home(self) -> Motion:
        yield from self._drive_fingers(0.0, HOMING_SPEED, MAX_FORCE)
        self.width_offset = -self._panda.hand_width
        yield from self._drive_fingers(STROKE, HOMING_SPEED, MAX_FORCE)
        self.max_width = self._get_width()
        return GripperCommandStatus.kSuccess

    def _drive_fingers(self, true_width: float, speed: float, force: float) -> Generator[None, None, None]:
        self._panda.set_hand_goal(true_width, speed, force)
        settled_tick_count = 0
        while settled_tick_count < SETTLED_TICK_COUNT or not self._panda.is_hand_setpoint_at_goal:
            previous_width = self._panda.hand_width
            yield
            is_still = abs(self._panda.hand_width - previous_width) < SETTLED_CHANGE
            settled_tick_count = settled_tick_count + 1 if is_still else 0


def _get_status(succeeded: bool) -> GripperCommandStatus:
    return GripperCommandStatus.kSuccess if succeeded else GripperCommandStatus.kUnsuccessful
