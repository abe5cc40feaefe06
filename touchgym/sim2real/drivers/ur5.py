"""A UR5, through ur_rtde."""

import math
import threading
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from touchgym.errors import RobotStopped
from touchgym.sim2real.devices import ArmState
from touchgym.sim2real.drivers.ur5_process import WorkerProcess
from touchgym.sim2real.drivers.ur5_worker import ControllerState
from touchgym.sim2real.lab import Ur5Config
from touchgym.sim2real.site import Site
from touchgym.specs import ur5

STATE_TIMEOUT = 0.15  # s without a new controller timestamp
REPLY_TIMEOUT = 0.3  # s
LOST_CONNECTION_STOP_TIMEOUT = 0.05  # s; a reply is unlikely, and the controller's watchdog stops the arm without one
CONNECT_TIMEOUT = 15.0  # s; ur_rtde itself allows the script 5 s to start
ROBOT_MODE_RUNNING = 7


class Ur5Arm:
    """Commands one arm through a child process, which sets a twist to zero 0.1 s after the last `drive`.

    Reading needs no script on the controller, so only `engage` uploads one. A protective stop is never cleared from
    here: the operator does that on the pendant. Poses are those of the pendant's TCP, and forces are never zeroed.
    """

    def __init__(self, config: Ur5Config, site: Site) -> None:
        site.load_sdk("rtde_control", "ur5")  # raises an error that names the extra to install
        self._config = config
        self._clock = site.clock
        self._start_worker = site.mock_sdks.get("ur5_worker", WorkerProcess)
        self._lock = threading.RLock()
        self._worker: WorkerProcess | None = None
        self._is_engaged = False
        self._connection_error: RobotStopped | None = None
        self._timestamp = math.nan
        self._timestamp_received_at = math.inf
        self._call_worker("get_state")

    def state(self) -> ArmState:
        state = self._read_state()
        pose = np.array(state["pose"])
        joints = np.array(state["joints"])
        rotation = Rotation.from_rotvec(pose[3:]).as_matrix()[:, [2, 0, 1]]
        skeleton = np.array(ur5.compute_forward_kinematics(np.zeros(3), joints))[2:, :3, 3]
        return ArmState(pose[:3], rotation, np.array(state["force"]), skeleton, joints[5], joints)

    def find_setup_problems(self) -> list[str]:
        """Return one sentence for each controller setting that prevents `engage`. Nothing is uploaded or moved."""
        problems = []
        state: ControllerState = self._call_worker("get_state")
        if state["robot_mode"] != ROBOT_MODE_RUNNING:
            problems.append(f"robot mode is {state['robot_mode']}; power the arm on and release its brakes")
        if state["is_safety_stopped"]:
            problems.append("the arm is in a protective or emergency stop; clear that on its pendant")
        if self._call_worker("is_in_local_control", timeout=CONNECT_TIMEOUT):
            problems.append("the pendant is in local control; switch it to remote control")
        return problems

    def engage(self, force: float) -> None:
        self.release()
        self._read_state()
        try:
            self._call_worker("start_script", self._config.tool, timeout=CONNECT_TIMEOUT)
        except BaseException:
            self.close()
            raise
        self._is_engaged = True

    def drive(self, twist: np.ndarray) -> None:
        if not self._is_engaged:
            return
        with self._lock:
            self._read_state()
            if self._is_engaged:
                self._call_worker("set_twist", twist.tolist())

    def release(self) -> None:
        """The worker is ended too, since a connected ur_rtde uploads its script again after a network error."""
        if self._is_engaged:
            self.close()

    def close(self) -> None:
        with self._lock:
            self._is_engaged = False
            worker = self._worker
            self._worker = None
            if worker is None:
                return
            timeout = REPLY_TIMEOUT if self._connection_error is None else LOST_CONNECTION_STOP_TIMEOUT
            try:
                with suppress(RobotStopped):
                    worker.call("stop_script", timeout=timeout)
            finally:
                worker.kill()

    def _read_state(self) -> ControllerState:
        """Raise RobotStopped if the arm has stopped, or its state is older than `STATE_TIMEOUT`."""
        address = self._config.address
        with self._lock:
            requested_at = self._clock.now()
            state: ControllerState = self._call_worker("get_state")
            if state["is_safety_stopped"]:
                raise RobotStopped("protective_stop", f"the UR5 at {address} has stopped; clear that on its pendant")
            if state["timestamp"] != self._timestamp:
                self._timestamp = state["timestamp"]
                self._timestamp_received_at = self._clock.now()
            if requested_at - self._timestamp_received_at > STATE_TIMEOUT:
                self._connection_error = RobotStopped("lost_connection", f"the UR5 at {address} does not answer")
                raise self._connection_error
            return state

    def _call_worker(self, method: str, *arguments: object, timeout: float = REPLY_TIMEOUT) -> Any:
        """Call the worker, starting one if there is none. After a lost connection the arm must be opened again."""
        with self._lock:
            if self._connection_error is not None:
                raise self._connection_error
            try:
                if self._worker is None:
                    self._worker = self._connect_worker()
                return self._worker.call(method, *arguments, timeout=timeout)
            except RobotStopped as error:
                if error.reason == "lost_connection":
                    self._connection_error = error
                    self.close()
                raise

    def _connect_worker(self) -> WorkerProcess:
        worker = self._start_worker(self._config.address, self._clock)
        try:
            worker.call("connect", timeout=CONNECT_TIMEOUT)
        except BaseException:
            worker.kill()
            raise
        return worker
