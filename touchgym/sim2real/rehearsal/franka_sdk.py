"""The real franky, with its own threads kept in step with the simulated clock."""

import time
import weakref
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import franky  # type: ignore[import-untyped]
import numpy as np

from touchgym.sim2real.rehearsal.franka import ArmServer
from touchgym.sim2real.rehearsal.franka_hand import STATE_PERIOD
from touchgym.sim2real.site import Clock

SYNCHRONIZATION_INTERVAL = 5e-4  # s of wall-clock time


class SynchronizedSdk:
    """`module` replaces franky in a `Site`. `record_goal` receives each position that is sent to the arm."""

    def __init__(self, server: ArmServer, clock: Clock, record_goal: Callable[[np.ndarray], None]) -> None:
        self._server = server
        self._clock = clock
        self._robots = weakref.WeakSet[franky.Robot]()
        self._grippers = weakref.WeakSet[_Gripper]()
        replacements = {
            "Robot": self._connect_robot,
            "Gripper": self._connect_gripper,
            "CartesianImpedanceTracker": partial(_Tracker, record_goal),
        }
        self.module = SimpleNamespace(**vars(franky) | replacements)

    def wait_for_threads(self) -> None:
        """Block while a motion has started or ended on only one side of the connection."""
        while self._server.is_reachable and self._has_message_in_transit():
            time.sleep(SYNCHRONIZATION_INTERVAL)

    def _has_message_in_transit(self) -> bool:
        if not self._server.is_streaming and any(robot.is_in_control for robot in self._robots):
            return True
        return not self._server.hand.is_busy and any(gripper.is_waiting for gripper in self._grippers)

    def _connect_robot(self, address: str, realtime_config: franky.RealtimeConfig) -> franky.Robot:
        robot = franky.Robot(address, realtime_config=realtime_config)
        self._robots.add(robot)
        return robot

    def _connect_gripper(self, address: str) -> "_Gripper":
        gripper = _Gripper(address, self._clock)
        self._grippers.add(gripper)
        return gripper


class _Tracker(franky.CartesianImpedanceTracker):
    def __init__(self, record_goal: Callable[[np.ndarray], None], robot: franky.Robot, **options: object) -> None:
        super().__init__(robot, **options)
        self._record_goal = record_goal

    def set_target(self, pose: franky.Affine) -> None:
        self._record_goal(pose.translation.copy())
        super().set_target(pose)


class _Gripper:
    """franky's `Gripper`, whose wait for the hand's next state passes on the simulated clock."""

    def __init__(self, address: str, clock: Clock) -> None:
        self._gripper = franky.Gripper(address)
        self._clock = clock
        self._future: franky.BoolFuture | None = None

    @property
    def is_waiting(self) -> bool:
        return self._future is not None and not self._future.wait(0)

    @property
    def state(self) -> franky.GripperState:
        self._clock.sleep_until_next_period(STATE_PERIOD)
        return self._gripper.state

    def homing_async(self) -> franky.BoolFuture:
        self._future = self._gripper.homing_async()
        return self._future

    def move_async(self, width: float, speed: float) -> franky.BoolFuture:
        self._future = self._gripper.move_async(width, speed)
        return self._future

    def grasp_async(
        self, width: float, speed: float, force: float, epsilon_inner: float, epsilon_outer: float
    ) -> franky.BoolFuture:
        self._future = self._gripper.grasp_async(width, speed, force, epsilon_inner, epsilon_outer)
        return self._future
