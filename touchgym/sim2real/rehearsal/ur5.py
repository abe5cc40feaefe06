"""A UR5 for rehearsals: the loopback server's handle, and the lock step between it and the driver's worker."""

import math
import os
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

import numpy as np

from touchgym.errors import RobotStopped
from touchgym.sim2real.drivers.ur5_process import WorkerProcess
from touchgym.sim2real.rehearsal.ur_controller import ControllerConfig
from touchgym.sim2real.rehearsal.ur_server import Status, Step
from touchgym.sim2real.site import Clock

SERVER_PROGRAM = "from touchgym.sim2real.rehearsal.ur_server import main; main()"
STATE_POLL_INTERVAL = 1e-4  # s of wall time
TIMEOUT_STEP = 0.1  # s by which the clock advances while a call cannot complete


class UrServer:
    """Runs a `ControllerServer` in a child process. See that class for the meaning of each method."""

    def __init__(self, config: ControllerConfig, is_real_time: bool = False) -> None:
        self.is_disconnected = False
        self.worker: LockstepWorker | None = None
        self._timestamp = 0.0
        self._pending_reply_count = 0
        self._connection, child_connection = Pipe()
        with child_connection:
            descriptor = child_connection.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-c", SERVER_PROGRAM, str(descriptor)],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                pass_fds=[descriptor],
                start_new_session=True,
            )
        self._connection.send((config, is_real_time))

    def get_address(self) -> str:
        return self._call_server("get_address")

    def get_status(self) -> Status:
        return self._call_server("get_status")

    def run_until(self, end_time: float) -> Step:
        return self._call_server("run_until", end_time)

    def drop_connections(self) -> None:
        self._call_server("drop_connections")

    def set_conditions(self, **changes: np.ndarray | float) -> None:
        """Return once a lock-step worker has received the new state, and has sent its command in response."""
        self.is_disconnected = bool(changes.get("is_disconnected", self.is_disconnected))
        self._timestamp = self._call_server("set_conditions", changes)
        if self.worker is not None:
            self.worker.wait_for_timestamp(self._timestamp)

    def start_worker(self, clock: Clock) -> WorkerProcess:
        self.worker = LockstepWorker(self, clock)
        return self.worker

    def close(self) -> None:
        if self.worker is not None:
            self.worker.kill()
        self._process.kill()
        self._process.wait()
        self._connection.close()

    def _call_server(self, method: str, *arguments: object) -> Any:
        self._connection.send((method, arguments))
        self._pending_reply_count += 1  # above 1 after an interrupted call
        while self._pending_reply_count:
            result = self._connection.recv()
            self._pending_reply_count -= 1
        return result


class LockstepWorker(WorkerProcess):
    """The driver's real worker process, whose calls take simulated time only when the controller delays them."""

    def __init__(self, server: UrServer, clock: Clock) -> None:
        super().__init__(server.get_address(), clock)
        self.is_suspended = False  # set it after sending SIGSTOP
        self._server = server
        self._is_busy = False

    def call(self, method: str, *arguments: object, timeout: float) -> Any:
        self._is_busy = True
        try:
            return super().call(method, *arguments, timeout=timeout)
        finally:
            self._is_busy = False

    def wait_for_timestamp(self, timestamp: float) -> None:
        if self._is_busy or self.is_suspended or self.process.poll() is not None:
            return
        with suppress(RobotStopped):
            while self.call("get_state", timeout=math.inf)["timestamp"] < timestamp:
                time.sleep(STATE_POLL_INTERVAL)

    def _poll_reply(self, method: str) -> bool:
        if self.is_suspended or (method == "stop_script" and self._server.is_disconnected):
            self._clock.sleep(TIMEOUT_STEP)
            return False
        if super()._poll_reply(method):
            return True
        if method == "start_script" and math.isfinite(self._server.get_status().script_start_time):
            self._clock.sleep(TIMEOUT_STEP)
        return False


class RehearsedArm(UrServer):
    """A stepped server with the state that a `MockClothHardware` keeps for its arm."""

    def __init__(self, config: ControllerConfig, wrist_angle: float) -> None:
        super().__init__(config)
        self.joints = np.array([0, 0, 0, 0, 0, wrist_angle])  # each solution is unwrapped from the one before
        self.twist = np.zeros(6)  # the mean over the last period

    @property
    def is_running(self) -> bool:
        return self.get_status().is_running
