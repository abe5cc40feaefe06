"""The child process that runs ur_rtde for one arm. Usage: `python ur5_worker.py FILE_DESCRIPTOR ADDRESS`.

ur_rtde holds the GIL while it connects and disconnects, and raises its thread's priority, so it shares no process with
a policy or another arm. This file is run by path and imports nothing from touchgym, so that it starts quickly.

Each request is `{"id", "method", "arguments"}`, and its reply is `{"id", "result"}` or `{"id", "reason", "message"}`.
"""

import importlib
import math
import os
import signal
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, TypedDict

RTDE_RATE = 125.0  # Hz, which CB3 and e-Series controllers both support
ACCELERATION = 4.0  # m/s^2; the controller applies the same value in rad/s^2
COMMAND_TIMEOUT = 0.1  # s of controller time after which a twist is replaced by zero
WATCHDOG_TIMEOUT = 0.1  # s without an RTDE input after which the controller stops the script
POLL_INTERVAL = 0.002  # s
EXIT_TIMEOUT = 2  # s
TCP_TOLERANCE = 0.002  # m and rad
ZERO_TWIST = (0.0,) * 6
PAUSED_RUNTIME_STATES = (3, 4)  # pausing, paused
STATE_VARIABLES = [
    "timestamp",
    "actual_TCP_pose",
    "actual_q",
    "actual_TCP_force",
    "robot_mode",
    "runtime_state",
    "safety_status_bits",
]


class ControllerState(TypedDict):
    timestamp: float
    pose: list[float]  # position and rotation vector of the TCP
    joints: list[float]
    force: list[float]
    robot_mode: int
    is_safety_stopped: bool


class WorkerError(Exception):
    """`reason` becomes the `reason` of the parent's `RobotStopped`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class ArmWorker:
    """The only writer of the controller's command register.

    The control script reads that register once a cycle and keeps the last speed, so a single write can be lost. The
    current twist is therefore sent again for each new controller state. Those writes also reset the watchdog;
    `kickWatchdog` would overwrite a speed that the script has not read yet.
    """

    def __init__(self, address: str) -> None:
        self._address = address
        self._receive: Any = None
        self._control: Any = None
        self._control_error: WorkerError | None = None
        self._timestamp = -math.inf
        self._twist: Sequence[float] = ZERO_TWIST
        self._twist_deadline = -math.inf

    def connect(self) -> None:
        sdk = importlib.import_module("rtde_receive")
        self._receive = sdk.RTDEReceiveInterface(self._address, RTDE_RATE, STATE_VARIABLES)

    def get_state(self) -> ControllerState:
        receive = self._receive
        if not receive.isConnected():
            raise WorkerError("lost_connection", "the RTDE connection is closed")
        is_safety_stopped = receive.isProtectiveStopped() or receive.isEmergencyStopped()
        if self._control_error is not None and not is_safety_stopped:
            raise self._control_error
        return ControllerState(
            timestamp=self._timestamp,
            pose=receive.getActualTCPPose(),
            joints=receive.getActualQ(),
            force=receive.getActualTCPForce()[:3],
            robot_mode=receive.getRobotMode(),
            is_safety_stopped=is_safety_stopped,
        )

    def is_in_local_control(self) -> bool:
        """Return whether the pendant blocks remote scripts. PolyScope reports that from version 5.6."""
        dashboard = self._connect_dashboard()
        version = tuple(map(int, dashboard.polyscopeVersion().split(".")[:2]))
        return version >= (5, 6) and not dashboard.isInRemoteControl()

    def start_script(self, tool_length: float) -> None:
        """Upload the control script and arm the watchdog. Raise ValueError if the TCP is not at `tool_length`."""
        self._control = importlib.import_module("rtde_control").RTDEControlInterface(self._address, RTDE_RATE)
        offset = self._control.getTCPOffset()
        expected_offset = (0, 0, tool_length, 0, 0, 0)
        if any(abs(value - expected) > TCP_TOLERANCE for value, expected in zip(offset, expected_offset, strict=True)):
            raise ValueError(f"the TCP of {self._address} is {offset}; set it to {tool_length} m along z")
        if not self._control.setWatchdog(1 / WATCHDOG_TIMEOUT):
            raise WorkerError("protective_stop", "the control script stopped before its watchdog was set")
        self._send_twist()

    def set_twist(self, twist: Sequence[float]) -> None:
        if self._control_error is None:
            self._twist = twist
            self._twist_deadline = self._timestamp + COMMAND_TIMEOUT
            self._send_twist()
        if self._control_error is not None:
            raise self._control_error

    def stop_script(self) -> None:
        """End the script, which brakes the arm. `speedStop` blocks for long enough to trip the watchdog."""
        if self._control is None:
            return
        self._control_error = self._control_error or WorkerError("protective_stop", "the control script has stopped")
        self._control.stopScript()
        if self._receive.getRuntimeState() in PAUSED_RUNTIME_STATES:
            self._connect_dashboard().stop()  # a paused script reads no commands, and would resume at its last speed

    def update(self) -> None:
        """Send the twist once for each new controller state. Without states nothing is sent, and the watchdog trips."""
        if self._receive is None:
            return
        timestamp = self._receive.getTimestamp()
        if timestamp == self._timestamp:
            return
        self._timestamp = timestamp
        if timestamp >= self._twist_deadline:
            self._twist = ZERO_TWIST
        if self._control is not None and self._control_error is None:
            self._send_twist()

    def _send_twist(self) -> None:
        # Without a `time`, the script ignores new speeds until it has reached this one.
        is_running = self._control.speedL(self._twist, ACCELERATION, 1 / RTDE_RATE)
        # After a connection error ur_rtde reconnects by itself, and starts a script that has no watchdog.
        was_blocked = self._receive.getTimestamp() - self._timestamp > WATCHDOG_TIMEOUT
        if not (self._receive.isConnected() and self._control.isConnected()) or (was_blocked and any(self._twist)):
            self._control_error = WorkerError("lost_connection", "the RTDE connection was interrupted")
        if self._control_error is not None or not is_running:
            self.stop_script()

    def _connect_dashboard(self) -> Any:
        dashboard = importlib.import_module("dashboard_client").DashboardClient(self._address)
        dashboard.connect()
        return dashboard


def handle_request(worker: ArmWorker, request: dict[str, Any]) -> dict[str, object]:
    try:
        return {"id": request["id"], "result": getattr(worker, request["method"])(*request["arguments"])}
    except WorkerError as error:
        return {"id": request["id"], "reason": error.reason, "message": str(error)}
    except ValueError as error:
        return {"id": request["id"], "reason": "invalid_value", "message": str(error)}
    except RuntimeError as error:  # pybind11 raises this for ur_rtde's exceptions
        return {"id": request["id"], "reason": "lost_connection", "message": str(error)}


def serve_parent(connection: Connection, worker: ArmWorker) -> None:
    """Return when the parent exits. A process that it forked may keep `connection` open, so its id is checked too."""
    parent_id = os.getppid()
    try:
        while os.getppid() == parent_id:
            has_request = connection.poll(POLL_INTERVAL)
            worker.update()
            if has_request:
                connection.send(handle_request(worker, connection.recv()))
    except (EOFError, ConnectionError):
        return


def main() -> None:
    worker = ArmWorker(sys.argv[2])
    try:
        serve_parent(Connection(int(sys.argv[1])), worker)
    finally:
        signal.alarm(EXIT_TIMEOUT)  # on a dead connection `stopScript` blocks for minutes
        worker.stop_script()
    os._exit(0)  # each of ur_rtde's destructors sleeps for 0.5 s


if __name__ == "__main__":
    main()
