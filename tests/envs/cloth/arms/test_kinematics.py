"""The compiled kinematics equal the NumPy implementation in `touchgym.specs.ur5`."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from touchgym.envs.cloth.arms import kinematics
from touchgym.specs import ur5


@pytest.mark.parametrize("link_offsets", [ur5.LINK_OFFSETS, ur5.E_SERIES_LINK_OFFSETS])
def test_link_poses_and_joint_velocities_equal_the_reference(link_offsets):
    rng = np.random.default_rng(0)
    for _ in range(200):
        base_pose = ur5.make_base_pose(rng.normal(size=3), rng.uniform(-3, 3))
        joints = rng.uniform(-6, 6, 6)
        twist = rng.normal(size=6)
        expected_poses = ur5.compute_link_poses(base_pose, joints, link_offsets)
        expected_velocities = ur5.compute_joint_velocities(expected_poses, 0.15, twist)
        poses = kinematics.compute_link_poses(base_pose, joints, link_offsets)
        np.testing.assert_allclose(poses, expected_poses, rtol=0, atol=1e-13)
        velocity_error = kinematics.compute_joint_velocities(poses, 0.15, twist) - expected_velocities
        assert np.abs(velocity_error).max() < 1e-6 * np.abs(expected_velocities).max()


def test_inverse_kinematics_equals_the_reference_and_is_within_pi_of_the_previous_joints():
    rng = np.random.default_rng(0)
    unreachable_count = 0
    for _ in range(500):
        position = rng.uniform(-0.8, 0.8, 3)
        rotation = Rotation.from_rotvec(rng.uniform(-3, 3, 3)).as_matrix()
        previous_joints = rng.uniform(-6, 6, 6)
        expected = ur5.solve_flange_pose(position, rotation[:, [1, 2, 0]])
        joints = kinematics.solve_joints(position, rotation, previous_joints)
        if expected is None:
            assert joints is None
            unreachable_count += 1
            continue
        np.testing.assert_allclose(np.exp(1j * joints), np.exp(1j * expected), rtol=0, atol=1e-9)
        assert np.abs(joints - previous_joints).max() <= np.pi
    assert 50 < unreachable_count < 450


@pytest.mark.parametrize("rotation_vector", [(0, 0, 0), (1e-9, 0, 0), (0.3, -2, 1)])
def test_applying_a_rotation_vector_equals_scipy(rotation_vector):
    rotation = Rotation.from_rotvec((0.4, 0.5, -0.6)).as_matrix()
    expected = Rotation.from_rotvec(rotation_vector).as_matrix() @ rotation
    np.testing.assert_allclose(kinematics.apply_rotation_vector(rotation_vector, rotation), expected, atol=1e-14)


def test_an_array_of_the_wrong_shape_does_not_reach_a_kernel():
    with pytest.raises(ValueError, match=r"shape \(6,\), not \(7,\)"):
        kinematics.compute_link_poses(np.eye(4), np.zeros(7), ur5.LINK_OFFSETS)
