"""The limits that every command to the two arms is checked against, in simulation and on real robots."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from touchgym.envs.cloth.arms.arm_model import (
    GRIPPER,
    LINK_NAMES,
    REPORTED_LINK,
    SHOULDER,
    UPPER_ARM,
    WRIST_1,
    WRIST_2,
    ArmConfiguration,
    get_link_indices,
)
from touchgym.envs.link_clearance import compute_box_clearances, compute_capsule_clearances
from touchgym.specs import ur5
from touchgym.specs.cloth_gripper import CONTROL_PERIOD

UNREACHABLE = "unreachable"
ARMS_TOO_NEAR = "arms_too_near"
LINK_COLLISION = "link_collision"

MIN_LINK_CLEARANCE = 0.01  # m from a link to the table, and from a link or a gripper to an obstacle
MIN_ARM_CLEARANCE = 0.003  # m between the capsules of different arms
MIN_PAD_DISTANCE = 0.035  # m between the two tool points
JOINT_LIMIT_MARGIN = 0.2  # rad
MIN_SINGULARITY_SINE = 0.1  # of the elbow and wrist 2 angles, which are singular at multiples of pi
MIN_SHOULDER_DISTANCE = 0.05  # m from the wrist center to the plane of the base and shoulder axes
MARGIN_TOLERANCE = 1e-9  # a smaller decrease is rounding error


@dataclass(frozen=True)
class Violation:
    reason: str  # for info["failure"]
    detail: str  # for info["detail"]


class _Constraint(NamedTuple):
    """An array of margins, each of which is violated if negative."""

    reason: str
    margins: np.ndarray
    template: str  # has one {} for each axis of `margins`
    labels: Sequence[Sequence[object]] = ()  # for each axis

    def describe_violation(self, flat_index: int) -> Violation:
        indices = np.unravel_index(flat_index, self.margins.shape)
        labels = [axis_labels[int(index)] for axis_labels, index in zip(self.labels, indices, strict=True)]
        return Violation(self.reason, self.template.format(*labels))


class _CapsuleLayout(NamedTuple):
    """The properties of an arm's capsules that do not depend on its pose. An exempt margin has an infinite offset."""

    link_names: list[str]
    table_offsets: np.ndarray  # (n,), added to the clearances to give margins
    obstacle_offsets: np.ndarray  # (n, 1)
    self_offsets: np.ndarray  # (n, n)


@dataclass(frozen=True, eq=False)
class Workcell:
    """Both arms at one instant, left first, and the obstacles (n, 6): each low corner, then high corner."""

    arms: tuple[ArmConfiguration, ...]
    obstacles: np.ndarray = field(default_factory=lambda: np.zeros((0, 6)))

    def predict(self, twists: np.ndarray, widths: np.ndarray, duration: float) -> "Workcell":
        """Return the workcell after `duration` seconds of `twists` (2, 6) with the commanded `widths`."""
        commands = zip(self.arms, twists, widths, strict=True)
        return Workcell(tuple(arm.predict(twist, width, duration) for arm, twist, width in commands), self.obstacles)

    def find_violation(self, twists: np.ndarray, widths: np.ndarray) -> Violation | None:
        """Return a limit that one period of this command would violate, or None.

        An arm that already violates a limit may make any motion that does not increase the violation.
        """
        predicted = self.predict(twists, widths, CONTROL_PERIOD)
        for arm, predicted_arm, twist in zip(self.arms, predicted.arms, twists, strict=True):
            if twist.any() and (violation := _find_speed_violation(arm, predicted_arm, twist)):
                return violation
        return predicted.find_position_violation(self)

    def find_position_violation(self, previous: "Workcell") -> Violation | None:
        """Return the first limit in `find_violated_margins`, or None."""
        if self.margins.min() >= 0:
            return None
        is_violated = self.find_violated_margins(previous)
        return self._describe_violation(int(is_violated.argmax())) if is_violated.any() else None

    def find_violated_margins(self, previous: "Workcell") -> np.ndarray:
        """Return a mask of the `margins` that are negative and smaller than in `previous`."""
        return self.margins < np.minimum(previous.margins - MARGIN_TOLERANCE, 0)

    @cached_property
    def margins(self) -> np.ndarray:
        """The margin to every position limit, as a flat array of mixed units. Negative means violated."""
        return np.concatenate([constraint.margins.ravel() for constraint in self._constraints])

    @cached_property
    def _constraints(self) -> list[_Constraint]:
        constraints = list(_compute_pair_constraints(*self.arms))
        for arm in self.arms:
            constraints.extend(_compute_collision_constraints(arm, self.obstacles))
            constraints.extend(_compute_joint_constraints(arm))
        return constraints

    def _describe_violation(self, margin_index: int) -> Violation:
        for constraint in self._constraints:
            if margin_index < constraint.margins.size:
                break
            margin_index -= constraint.margins.size
        return constraint.describe_violation(margin_index)


def _find_speed_violation(arm: ArmConfiguration, predicted: ArmConfiguration, twist: np.ndarray) -> Violation | None:
    """Check the joint speeds at the start and the end of the period, and their means."""
    mean_velocities = (predicted.joints - arm.joints) / CONTROL_PERIOD
    velocities = [arm.compute_joint_velocities(twist), mean_velocities, predicted.compute_joint_velocities(twist)]
    speeds = np.abs(velocities).max(axis=0)
    if speeds.max() <= ur5.MAX_JOINT_SPEED:
        return None
    joint = f"the {ur5.JOINT_NAMES[speeds.argmax()]} joint of {arm.model.name}"
    detail = f"{joint} would turn at {speeds.max():.2f} rad/s; the limit is {ur5.MAX_JOINT_SPEED:.2f} rad/s"
    return Violation(UNREACHABLE, detail)


def _get_layout(arm: ArmConfiguration) -> _CapsuleLayout:
    return _make_layout(len(arm.reported_capsules))


@cache
def _make_layout(reported_count: int) -> _CapsuleLayout:
    links = get_link_indices(reported_count)
    is_moving = links > SHOULDER  # the base and the shoulder always occupy the same volume
    link_offsets = np.where(is_moving, -MIN_LINK_CLEARANCE, np.inf)
    return _CapsuleLayout(
        link_names=[LINK_NAMES[index] for index in links],
        table_offsets=np.where(links == GRIPPER, 0.0, link_offsets),
        obstacle_offsets=link_offsets[:, None],
        self_offsets=np.where(_make_self_collision_mask()[links][:, links], 0.0, np.inf),
    )


def _compute_pair_constraints(left: ArmConfiguration, right: ArmConfiguration) -> Iterator[_Constraint]:
    pad_margin = np.array(math.dist(left.position.tolist(), right.position.tolist()) - MIN_PAD_DISTANCE)
    yield _Constraint(ARMS_TOO_NEAR, pad_margin, f"the grippers' pads would be within {MIN_PAD_DISTANCE} m")
    margins = compute_capsule_clearances(left.capsules, right.capsules) - MIN_ARM_CLEARANCE
    template = f"the {{}} of {left.model.name} would collide with the {{}} of {right.model.name}"
    yield _Constraint(ARMS_TOO_NEAR, margins, template, [_get_layout(left).link_names, _get_layout(right).link_names])


def _compute_collision_constraints(arm: ArmConfiguration, obstacles: np.ndarray) -> Iterator[_Constraint]:
    layout = _get_layout(arm)
    names = layout.link_names
    prefix = f"the {{}} of {arm.model.name} would collide with"
    table_margins = arm.compute_table_clearances() + layout.table_offsets
    yield _Constraint(LINK_COLLISION, table_margins, f"{prefix} the table", [names])
    if len(obstacles):
        box_margins = compute_box_clearances(arm.capsules, obstacles) + layout.obstacle_offsets
        yield _Constraint(LINK_COLLISION, box_margins, f"{prefix} obstacles[{{}}]", [names, range(len(obstacles))])
    self_margins = compute_capsule_clearances(arm.capsules, arm.capsules) + layout.self_offsets
    yield _Constraint(LINK_COLLISION, self_margins, f"{prefix} its own {{}}", [names, names])


def _compute_joint_constraints(arm: ArmConfiguration) -> Iterator[_Constraint]:
    name = arm.model.name
    limit_margins = ur5.JOINT_LIMITS - JOINT_LIMIT_MARGIN - np.abs(arm.joints)
    template = f"the {{}} joint of {name} would be within {JOINT_LIMIT_MARGIN} rad of its limit"
    yield _Constraint(UNREACHABLE, limit_margins, template, [ur5.JOINT_NAMES])
    shoulder_pose = arm.link_poses[SHOULDER]
    shoulder_distance = abs((arm.link_poses[WRIST_2, :3, 3] - shoulder_pose[:3, 3]) @ shoulder_pose[:3, 0])
    elbow_margin = abs(math.sin(arm.joints[2])) - MIN_SINGULARITY_SINE
    wrist_margin = abs(math.sin(arm.joints[4])) - MIN_SINGULARITY_SINE
    singularity_margins = np.array([shoulder_distance - MIN_SHOULDER_DISTANCE, elbow_margin, wrist_margin])
    template = f"{name} would be too near its {{}} singularity"
    yield _Constraint(UNREACHABLE, singularity_margins, template, [("shoulder", "elbow", "wrist")])


def _make_self_collision_mask() -> np.ndarray:
    """Return whether link [i] can collide with the earlier link [j]. Nearer links overlap at their joints."""
    indices = np.arange(len(LINK_NAMES))
    mask = indices[:, None] - indices >= 3
    mask[WRIST_1, UPPER_ARM] = True
    mask[GRIPPER, WRIST_1] = False
    mask[REPORTED_LINK] = False
    return mask
