"""The poses and motions that several stages share: waiting beside the towel, clamping it and dropping it."""

from touchgym.policies.unfolding.motions import (
    CLAMP_WIDTH,
    Z_AXIS,
    Actions,
    ArmCommander,
    Pose,
    Stage,
    apply_yaw,
)
from touchgym.specs.cloth_gripper import MAX_WIDTH
from touchgym.specs.workcell_geometry import (
    DOWN,
    HANG_POSITION,
    HOME_POSITIONS,
    LEFT,
    LEFTWARD,
    RIGHT,
    RIGHTWARD,
    STANDBY_POSITIONS,
)

LEFT_STANDBY_POSE = Pose(STANDBY_POSITIONS[LEFT], RIGHTWARD)
RIGHT_STANDBY_POSE = Pose(STANDBY_POSITIONS[RIGHT], LEFTWARD)
# From DOWN to RIGHT_STANDBY_POSE is a half turn. This waypoint fixes its direction, so that the wrist does not wind up.
RIGHT_VIA_POSE = Pose(HOME_POSITIONS[RIGHT] + 0.08 * Z_AXIS, apply_yaw(DOWN, 1.2))
MAX_GRASP_ATTEMPTS = 4
MAX_EMPTY_WIDTH = 0.3e-3  # m between closed pads that hold nothing


def close_and_clamp(arms: ArmCommander, arm: int) -> Stage:
    """Close the gripper of `arm`. Clamp if there is cloth between the pads, and otherwise reopen."""
    yield from arms.set_grip(arm, 0.0)
    has_cloth = arms.get_width(arm) > MAX_EMPTY_WIDTH
    if has_cloth:
        yield from arms.set_grip(arm, CLAMP_WIDTH, 0.2)
    else:
        yield from arms.set_grip(arm, MAX_WIDTH, 0.5)
    return has_cloth


def drop_towel(arms: ArmCommander) -> Actions:
    """Lower the towel until it buckles on the floor, so that it lies with ridges to pick. One gripper may hold it."""
    holding_arm = LEFT if arms.widths[LEFT] == CLAMP_WIDTH else RIGHT
    if arms.widths[holding_arm] == CLAMP_WIDTH:
        lowered_goals = {holding_arm: Pose(HANG_POSITION - 0.3 * Z_AXIS, arms.get_pose(holding_arm).rotation)}
        yield from arms.move_to({RIGHT: RIGHT_VIA_POSE} | lowered_goals)
    arms.widths[:] = MAX_WIDTH
    yield from arms.hold_position(0.6)
    yield from arms.move_to({arm: Pose(HOME_POSITIONS[arm], DOWN) for arm in (LEFT, RIGHT)})
