import numpy as np
import pytest
from kinematic_backend import get_workcell, make_kinematic_env
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from touchgym.sim2real.backends.arm_mask import CALIBRATION_MARGIN, ArmMask
from touchgym.specs import ur5
from touchgym.specs.cloth_gripper import CONTROL_PERIOD, MAX_WIDTH
from touchgym.specs.workcell_geometry import DOWN, HOME_POSITIONS


@pytest.fixture
def workcell():
    """The left wrist points up, so its housings face the camera."""
    rotation = Rotation.from_euler("y", -1.4).as_matrix()
    env = make_kinematic_env([(-0.16, 0, 0.36), HOME_POSITIONS[1]], [rotation, DOWN])
    env.reset()
    return get_workcell(env)


def is_arm_enclosed(arm, spheres):
    rng = np.random.default_rng(0)
    points = [arm.position]
    for cylinder in ur5.LINK_CYLINDERS:
        axis = np.subtract(cylinder.end, cylinder.start)
        normals = np.cross(axis, rng.normal(size=(100, 3)))
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        local_points = cylinder.start + np.linspace(0, 1, 100)[:, None] * axis + cylinder.radius * normals
        pose = arm.link_poses[cylinder.link_index]
        points.append(local_points @ pose[:3, :3].T + pose[:3, 3])
    return (cdist(np.vstack(points), spheres[:, :3]) <= spheres[:, 3] - CALIBRATION_MARGIN).any(axis=1).all()


def test_the_mask_encloses_stationary_arms(workcell):
    spheres = ArmMask().update_spheres(0.0, workcell)
    assert all(is_arm_enclosed(arm, spheres) for arm in workcell.arms)


def test_the_mask_encloses_a_moving_arm_in_frames_that_are_older_or_newer_than_its_pose(workcell):
    twists = np.array([(0, 0, 0.3, 0, 1.0, 0), (0, 0.3, 0, 0, 0, 0)])
    workcells = [workcell]
    for _ in range(7):
        workcells.append(workcells[-1].predict(twists, np.full(2, MAX_WIDTH), CONTROL_PERIOD))
    mask = ArmMask()
    for index, measured in enumerate(workcells[:-1]):
        spheres = mask.update_spheres(index * CONTROL_PERIOD, measured)
    assert all(is_arm_enclosed(arm, spheres) for captured in workcells[-5:] for arm in captured.arms)

    stationary_spheres = ArmMask().update_spheres(0.0, measured)
    assert not is_arm_enclosed(workcells[-5].arms[1], stationary_spheres)
    assert mask.update_spheres(1.0, measured) == pytest.approx(stationary_spheres)
