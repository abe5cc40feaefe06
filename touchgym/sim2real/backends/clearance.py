"""The real arms' models from a lab file and measured joints, and the speeds from which the arms can stop in time."""

import math
from dataclasses import replace

import numpy as np

from touchgym.envs.cloth.arms.arm_model import REFERENCE_JOINTS, ArmConfiguration, ArmModel
from touchgym.envs.cloth.arms.motion_limits import UNREACHABLE, Workcell
from touchgym.envs.cloth.arms.task import clip_to_unit_norm
from touchgym.errors import RobotStopped
from touchgym.sim2real.devices import ArmState
from touchgym.sim2real.lab import Limits, Ur5Config
from touchgym.specs import ur5

REACTION_TIME = 0.2  # s for which a command can stay in force: the stall timeout, one period and a late packet
DECELERATION = 4.0  # m/s^2 and rad/s^2
LOOKAHEAD = 0.25  # s; the minimum, which covers the reaction time and braking from 0.4 m/s
MAX_SAMPLE_DISTANCE = 0.02  # m of tool motion between the checked points of a stopping path
MAX_SAMPLE_ANGLE = 0.1  # rad
MAX_MODEL_ERROR = 0.02  # m between the measured tool point and the one computed from the measured joints

LINK_RADIUS = 0.05  # m


class ArmTracker:
    """Converts one arm's measured states, in the workcell frame, into configurations for the limit check."""

    def __init__(self, key: str, config: Ur5Config, arm_index: int) -> None:
        model = ArmModel(key, ur5.make_base_pose(config.position, config.yaw), config.tool)
        self._models = (model, replace(model, link_offsets=ur5.E_SERIES_LINK_OFFSETS))
        self._estimated_joints = REFERENCE_JOINTS[arm_index].copy()
        self._estimated_joints[0] = 0.0  # the base may have any yaw

    def get_configuration(self, state: ArmState, width: float) -> ArmConfiguration:
        """Return the configuration of the UR5 or UR5e that matches `state`, or raise RobotStopped."""
        if len(state.joints) != len(ur5.JOINT_NAMES):
            return self._estimate_configuration(state, width)
        for model in self._models:
            arm = ArmConfiguration(model, state.joints, state.position, state.rotation, width)
            model_position = ur5.compute_tool_position(arm.link_poses, model.tool_length)
            if math.dist(model_position, state.position) < MAX_MODEL_ERROR:
                return arm
        expected = f"a UR5 or UR5e with tool = {model.tool_length} m"
        raise RobotStopped(
            UNREACHABLE, f"the joint angles and the tool position of {model.name} do not match {expected}"
        )

    def _estimate_configuration(self, state: ArmState, width: float) -> ArmConfiguration:
        """Assume a UR5 with its elbow up, and add the links in `state.skeleton`, rigidly attached to the tool."""
        model = self._models[0]
        joints = model.solve_joints(state.position, state.rotation, self._estimated_joints)
        if joints is None:
            raise RobotStopped(
                UNREACHABLE, f"{model.name} is out of a UR5's reach at {state.position.round(3).tolist()}"
            )
        if math.isfinite(state.wrist):
            joints[-1] = state.wrist
        self._estimated_joints = joints
        points = (state.skeleton - state.position) @ state.rotation
        capsules = np.column_stack([points[:-1], points[1:], np.full(len(points[1:]), LINK_RADIUS)])
        return ArmConfiguration(model, joints, state.position, state.rotation, width, capsules)


def limit_twists(
    workcell: Workcell, twists: np.ndarray, widths: np.ndarray, limits: Limits, max_speeds: tuple[float, float]
) -> np.ndarray:
    """Return `twists` (2, 6), slowed to `max_speeds` in m/s and rad/s, and so that both arms can stop in time.

    Raises RobotStopped if the next period would violate a limit.
    """
    speed_limits = np.minimum(max_speeds, (limits.speed, limits.turn))[:, None]
    twists = (clip_to_unit_norm(twists.reshape(2, 2, 3) / speed_limits) * speed_limits).reshape(2, 6)
    positions = np.array([arm.position for arm in workcell.arms])
    min_velocities = np.minimum(limits.low - positions, 0) / LOOKAHEAD
    max_velocities = np.maximum(limits.high - positions, 0) / LOOKAHEAD
    twists[:, :3] = np.clip(twists[:, :3], min_velocities, max_velocities)
    if violation := workcell.find_violation(twists, widths):
        raise RobotStopped(violation.reason, violation.detail)
    return twists * _compute_stoppable_fraction(workcell, twists, widths)


def _compute_stoppable_fraction(workcell: Workcell, twists: np.ndarray, widths: np.ndarray) -> float:
    """Return the fraction of the stopping path of `twists` that precedes the first violated limit."""
    speed, angular_speed = np.linalg.norm(twists.reshape(2, 2, 3), axis=2).max(axis=0)
    duration = max(LOOKAHEAD, REACTION_TIME + max(speed, angular_speed) / (2 * DECELERATION))
    sample_count = math.ceil(duration * max(speed / MAX_SAMPLE_DISTANCE, angular_speed / MAX_SAMPLE_ANGLE))
    for sample_index in range(sample_count):
        predicted = workcell.predict(twists, widths, duration / sample_count)
        is_violated = predicted.find_violated_margins(workcell)
        if is_violated.any():
            start_margins = np.maximum(workcell.margins[is_violated], 0)
            sample_fraction = (start_margins / (start_margins - predicted.margins[is_violated])).min()
            return float(sample_index + sample_fraction) / sample_count
        workcell = predicted
    return 1.0
