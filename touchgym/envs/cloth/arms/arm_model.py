"""The collision geometry and differential kinematics of a UR5 with its gripper. Lengths are in metres."""

import itertools
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from touchgym.envs.cloth.arms import kinematics
from touchgym.envs.cloth.arms.model import FINGER_SIZE, PALM_SIZE
from touchgym.envs.link_clearance import compute_table_clearances, transform_capsules
from touchgym.specs import ur5
from touchgym.specs.cloth_gripper import PAD_SIZE

LINK_NAMES = ("base", "shoulder", "upper arm", "forearm", "wrist 1", "wrist 2", "flange", "gripper", "reported link")
BASE, SHOULDER, UPPER_ARM, FOREARM, WRIST_1, WRIST_2, FLANGE, GRIPPER, REPORTED_LINK = range(len(LINK_NAMES))
STAND_RADIUS = 0.09
# The joint angles around which each arm works. Wrist 3 has room for the left's full turn and the right's half turn.
REFERENCE_JOINTS = np.pi * np.array([(0, -0.5, -0.5, 0, 0.5, 1), (1, -0.5, -0.5, 0, 0.5, -0.5)])

_FINGER_TIP_X = PAD_SIZE[1] / 2
_FINGER_ROOT_X = _FINGER_TIP_X - FINGER_SIZE[0]
_PALM_BACK_X = _FINGER_ROOT_X - PALM_SIZE[0]


def _enclose_cylinder(cylinder: ur5.Cylinder) -> np.ndarray:
    """Return a capsule through both rims. A housing's is shorter and wider, to reduce the excess at its ends."""
    axis = np.subtract(cylinder.end, cylinder.start)
    length = float(np.linalg.norm(axis))
    inset = min(cylinder.radius, length) / 2 if cylinder.is_housing else 0.0
    offset = axis * inset / length
    return np.array([*(cylinder.start + offset), *(cylinder.end - offset), np.hypot(cylinder.radius, inset)])


def _make_gripper_capsules() -> np.ndarray:
    """Return two capsules for the palm and one for each closed finger, in the tool frame."""
    palm_y = (PALM_SIZE[1] - PALM_SIZE[2]) / 2
    palm_radius = PALM_SIZE[2] / np.sqrt(2)
    finger_y = FINGER_SIZE[1] / 2
    finger_radius = np.hypot(FINGER_SIZE[1], FINGER_SIZE[2]) / 2
    palm = [(_PALM_BACK_X, y, 0, _FINGER_ROOT_X, y, 0, palm_radius) for y in (palm_y, -palm_y)]
    fingers = [(_FINGER_ROOT_X, y, 0, _FINGER_TIP_X, y, 0, finger_radius) for y in (finger_y, -finger_y)]
    return np.array(palm + fingers)


_GRIPPER_CAPSULES = _make_gripper_capsules()
_GRIPPER_CAPSULE_SHIFTS = np.outer([0, 0, 0.5, -0.5], [0, 1, 0, 0, 1, 0, 0])  # per metre of opening width
_PALM_CORNERS = np.array(
    list(
        itertools.product(
            (_PALM_BACK_X, _FINGER_ROOT_X), (PALM_SIZE[1] / 2, -PALM_SIZE[1] / 2), (PALM_SIZE[2] / 2, -PALM_SIZE[2] / 2)
        )
    )
)
_FINGER_CORNERS = np.array(
    list(
        itertools.product(
            (_FINGER_ROOT_X, _FINGER_TIP_X),
            (FINGER_SIZE[1], -FINGER_SIZE[1]),
            (FINGER_SIZE[2] / 2, -FINGER_SIZE[2] / 2),
        )
    )
)
_GRIPPER_CORNERS = np.vstack([_PALM_CORNERS, _FINGER_CORNERS])
_GRIPPER_CORNER_SHIFTS = np.vstack([np.zeros_like(_PALM_CORNERS), np.sign(_FINGER_CORNERS) * (0, 0.5, 0)])
_MODEL_LINK_INDICES = np.array([BASE, *(cylinder.link_index for cylinder in ur5.LINK_CYLINDERS), FLANGE])
_GRIPPER_ROWS = slice(len(_MODEL_LINK_INDICES), len(_MODEL_LINK_INDICES) + len(_GRIPPER_CAPSULES))


@cache
def get_link_indices(reported_count: int) -> np.ndarray:
    """Return the index in `LINK_NAMES` of each capsule, for an arm that has `reported_count` reported capsules."""
    tool_indices = np.repeat([GRIPPER, REPORTED_LINK], [len(_GRIPPER_CAPSULES), reported_count])
    return np.concatenate([_MODEL_LINK_INDICES, tool_indices])


@dataclass(frozen=True, eq=False)
class ArmModel:
    """An arm's constant properties."""

    name: str
    base_pose: np.ndarray  # 4 x 4, in the workcell frame, whose plane z = 0 is the table
    tool_length: float = ur5.TOOL_LENGTH
    link_offsets: tuple[float, ...] = ur5.LINK_OFFSETS  # the Denavit-Hartenberg parameters d

    @cached_property
    def link_capsules(self) -> np.ndarray:
        """The capsules (n, 7) of the stand, the links and the tool adapter, each in its link's frame."""
        stand = ur5.Cylinder(BASE, (0, 0, -max(self.base_pose[2, 3], 0.01)), (0, 0, 0), STAND_RADIUS)
        adapter_length = max(self.tool_length + _PALM_BACK_X, 0.001)
        adapter = ur5.Cylinder(FLANGE, (0, 0, 0), (0, 0, adapter_length), ur5.FLANGE_RADIUS)
        return np.array([_enclose_cylinder(cylinder) for cylinder in (stand, *ur5.LINK_CYLINDERS, adapter)])

    def compute_link_poses(self, joints: np.ndarray) -> np.ndarray:
        """Return the poses (7, 4, 4) of the base and the six links, in the workcell frame."""
        return kinematics.compute_link_poses(self.base_pose, joints, self.link_offsets)

    def solve_joints(self, position: np.ndarray, rotation: np.ndarray, reference: np.ndarray) -> np.ndarray | None:
        """Return a UR5's elbow-up angles for a tool pose, each within pi of `reference`, or None if out of reach."""
        base_rotation = self.base_pose[:3, :3]
        flange_position = position - self.tool_length * rotation[:, 0] - self.base_pose[:3, 3]
        return kinematics.solve_joints(flange_position @ base_rotation, base_rotation.T @ rotation, reference)


@dataclass(frozen=True, eq=False)
class ArmConfiguration:
    """An arm at one instant, in the workcell frame."""

    model: ArmModel
    joints: np.ndarray  # rad, continuous in time
    position: np.ndarray  # of the tool point
    rotation: np.ndarray
    width: float
    # Capsules in the tool frame, from a driver that reports link positions but no joint angles.
    reported_capsules: np.ndarray = field(default_factory=lambda: np.zeros((0, 7)))

    @cached_property
    def link_poses(self) -> np.ndarray:
        return self.model.compute_link_poses(self.joints)

    @cached_property
    def capsules(self) -> np.ndarray:
        """The capsules (n, 7) in the workcell frame, in the order of `get_link_indices`."""
        gripper_capsules = _GRIPPER_CAPSULES + self.width * _GRIPPER_CAPSULE_SHIFTS
        local_capsules = np.concatenate([self.model.link_capsules, gripper_capsules, self.reported_capsules])
        poses = np.empty((len(LINK_NAMES), 3, 4))
        poses[:GRIPPER] = self.link_poses[:, :3]
        poses[GRIPPER:, :, :3] = self.rotation
        poses[GRIPPER:, :, 3] = self.position
        return transform_capsules(local_capsules, poses[get_link_indices(len(self.reported_capsules))])

    def compute_table_clearances(self) -> np.ndarray:
        """Return each capsule's height. The gripper's is exact, because fingertips work within 1 mm of the table."""
        clearances = compute_table_clearances(self.capsules)
        corners = _GRIPPER_CORNERS + self.width * _GRIPPER_CORNER_SHIFTS
        clearances[_GRIPPER_ROWS] = self.position[2] + (corners @ self.rotation[2]).min()
        return clearances

    def compute_joint_velocities(self, twist: np.ndarray) -> np.ndarray:
        return kinematics.compute_joint_velocities(self.link_poses, self.model.tool_length, twist)

    def predict(self, twist: np.ndarray, commanded_width: float, duration: float) -> "ArmConfiguration":
        """Return the configuration after `duration` seconds of `twist`. Fingers open at once and never close."""
        width = max(self.width, commanded_width)
        if not twist.any():
            return self if width == self.width else replace(self, width=width)
        midpoint = self.model.compute_link_poses(self.joints + duration / 2 * self.compute_joint_velocities(twist))
        joints = self.joints + duration * kinematics.compute_joint_velocities(midpoint, self.model.tool_length, twist)
        position = self.position + duration * twist[:3]
        rotation = kinematics.apply_rotation_vector(duration * twist[3:], self.rotation)
        return ArmConfiguration(self.model, joints, position, rotation, width, self.reported_capsules)
