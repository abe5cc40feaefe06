import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from touchgym.specs import ur5
from touchgym.specs.workcell_geometry import BASE_POSITIONS, DOWN, HANG_POSITION, LEFTWARD


def test_the_flange_position_at_zero_angles_matches_the_published_value():
    flange_position = ur5.compute_forward_kinematics(np.zeros(3), np.zeros(6))[-1][:3, 3]
    assert flange_position == pytest.approx([-0.81725, -0.19145, -0.005491], abs=1e-6)


@given(st.integers(0, 1), st.lists(st.floats(-3, 3), min_size=6, max_size=6))
def test_forward_kinematics_inverts_inverse_kinematics(arm, joints):
    flange_pose = ur5.compute_forward_kinematics(BASE_POSITIONS[arm], np.array(joints) + 0.01)[-1]
    gripper_position = flange_pose[:3, 3] + ur5.TOOL_LENGTH * flange_pose[:3, 2]
    gripper_rotation = flange_pose[:3, [2, 0, 1]]
    solution = ur5.solve_inverse_kinematics(arm, gripper_position, gripper_rotation)
    if solution is not None:
        solution_pose = ur5.compute_forward_kinematics(BASE_POSITIONS[arm], solution)[-1]
        assert solution_pose == pytest.approx(flange_pose, abs=1e-6)


@pytest.mark.parametrize(("arm", "rotation"), [(0, DOWN), (1, DOWN), (1, LEFTWARD)])
def test_the_hang_position_is_reachable_with_the_elbow_up_and_a_point_1m_further_is_not(arm, rotation):
    joints = ur5.solve_inverse_kinematics(arm, HANG_POSITION, rotation)
    link_poses = ur5.compute_forward_kinematics(BASE_POSITIONS[arm], joints)
    shoulder_height, elbow_height, wrist_height = (pose[2, 3] for pose in link_poses[1:4])
    assert elbow_height > (shoulder_height + wrist_height) / 2
    assert ur5.solve_inverse_kinematics(arm, HANG_POSITION - (0, 1, 0), rotation) is None
