"""The simulated workcell of the two-arm tasks, and the limit check of each command."""

from dataclasses import replace

import numpy as np

from touchgym.envs.cloth.arms.arm_model import REFERENCE_JOINTS, ArmConfiguration, ArmModel
from touchgym.envs.cloth.arms.backend import BackendState, Command
from touchgym.envs.cloth.arms.motion_limits import UNREACHABLE, Violation, Workcell
from touchgym.envs.link_clearance import compile_clearance_kernels
from touchgym.render.camera import Camera
from touchgym.specs import ur5, workcell_geometry
from touchgym.specs.cloth_gripper import CONTROL_PERIOD
from touchgym.specs.workcell_geometry import DOWN, HOME_POSITIONS, WORKSPACE_HIGH, WORKSPACE_LOW

KINECT = Camera(
    workcell_geometry.KINECT_POSITION,
    workcell_geometry.KINECT_AXES,
    workcell_geometry.KINECT_SIZE,
    (workcell_geometry.KINECT_FOCAL_LENGTH,) * 2,
)
KINECT_FROM_HANG = replace(KINECT, position=workcell_geometry.KINECT_POSITION - workcell_geometry.HANG_POSITION)
SIMULATED_ARMS = (
    ArmModel("the left arm", ur5.make_base_pose(workcell_geometry.BASE_POSITIONS[workcell_geometry.LEFT])),
    ArmModel("the right arm", ur5.make_base_pose(workcell_geometry.BASE_POSITIONS[workcell_geometry.RIGHT])),
)


def solve_workcell(
    positions: np.ndarray, rotations: np.ndarray, widths: np.ndarray, previous_joints: np.ndarray
) -> Workcell:
    """Return the simulated arms at these gripper poses, with joint angles continuous with `previous_joints` (2, 6).

    An arm whose pose is unreachable keeps its previous angles.
    """
    arms = []
    for index, model in enumerate(SIMULATED_ARMS):
        position = positions[index].copy()
        rotation = rotations[index].copy()
        joints = model.solve_joints(position, rotation, previous_joints[index])
        if joints is None:
            joints = previous_joints[index].copy()
        arms.append(ArmConfiguration(model, joints, position, rotation, widths[index]))
    return Workcell(tuple(arms))


def compile_limit_kernels() -> None:
    """Compile or load the kernels of the limit check now, so that the first check cannot stall a control loop."""
    compile_clearance_kernels()
    workcell = solve_workcell(HOME_POSITIONS, np.array([DOWN, DOWN]), np.zeros(2), REFERENCE_JOINTS)
    workcell.predict(np.ones((2, 6)), np.zeros(2), CONTROL_PERIOD)


def get_limit_violation(command: Command, workcell: Workcell) -> Violation | None:
    """Return the limit that `command` would violate, or None if it may be sent."""
    for arm, twist in zip(workcell.arms, command.velocities, strict=True):
        if not twist.any():
            continue
        position = arm.position + CONTROL_PERIOD * twist[:3]
        if ((position < WORKSPACE_LOW) | (position > WORKSPACE_HIGH)).any():
            detail = f"the pads of {arm.model.name} would leave the workspace at {position.round(3).tolist()}"
            return Violation(UNREACHABLE, detail)
    return workcell.find_violation(command.velocities, command.widths)


def make_stop_command(command: Command, state: BackendState) -> Command:
    """Return `command` with zero velocities, and with no opening of the fingers if that alone violates a limit."""
    stop_command = replace(command, velocities=np.zeros((2, 6)))
    if get_limit_violation(stop_command, state.workcell) is None:
        return stop_command
    return replace(stop_command, widths=np.minimum(command.widths, state.widths))
