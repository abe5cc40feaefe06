"""Two UR5s in MuJoCo, as an oracle for collisions and joint limits.

It shares no kinematics or geometry with the package: the chain has the offsets of the manufacturer's robot description
rather than Denavit-Hartenberg parameters, links are cylinders and boxes, and joints follow MuJoCo's Jacobians.
"""

import itertools

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from touchgym.specs.workcell_geometry import BASE_POSITIONS

SIDES = ("left", "right")
JOINT_LIMITS = np.tile(np.radians([360, 360, 180, 360, 360, 360]), 2)
MAX_DISTANCE = 0.05  # m; larger distances are not resolved


def _make_arm_xml(side, position, yaw, tool_length):
    def make_cylinder(start_and_end, radius):
        return f'<geom type="cylinder" fromto="{start_and_end}" size="{radius}"/>'

    def make_finger(sign):
        return f'<geom name="{side}{sign:+}" type="box" size="0.035 0.005 0.0076" pos="-0.02485 {sign * 0.025} 0"/>'

    return f"""
    <body name="{side}" pos="{" ".join(map(str, position))}" euler="0 0 {yaw + np.pi}">
      {make_cylinder("0 0 0 0 0 0.015", 0.075)}
      <body pos="0 0 0.089159"><joint axis="0 0 1"/>{make_cylinder("0 0 -0.06 0 0 0.065", 0.06)}
        <body pos="0 0.13585 0" euler="0 {np.pi / 2} 0"><joint axis="0 1 0"/>
          {make_cylinder("0 -0.065 0 0 0.064 0", 0.059)}{make_cylinder("0 0 0 0 0 0.425", 0.043)}
          {make_cylinder("0 -0.065 0.425 0 0.064 0.425", 0.059)}
          <body pos="0 -0.1197 0.425"><joint axis="0 1 0"/>
            {make_cylinder("0 -0.046 0 0 0.053 0", 0.052)}{make_cylinder("0 0 0 0 0 0.39225", 0.036)}
            {make_cylinder("0 -0.05 0.39225 0 0.045 0.39225", 0.039)}
            <body pos="0 0 0.39225" euler="0 {np.pi / 2} 0"><joint axis="0 1 0"/>
              {make_cylinder("0 0.093 -0.055 0 0.093 0.048", 0.039)}
              <body pos="0 0.093 0"><joint axis="0 0 1"/>{make_cylinder("0 -0.055 0.09465 0 0.048 0.09465", 0.039)}
                <body pos="0 0 0.09465"><joint axis="0 1 0"/>{make_cylinder("0 0.048 0 0 0.0823 0", 0.037)}
                  <body name="{side} tool" pos="0 {0.0823 + tool_length} 0" xyaxes="0 1 0 1 0 0">
                    <geom type="box" size="0.03 0.0375 0.02" pos="-0.08985 0 0"/>{make_finger(1)}{make_finger(-1)}
                  </body></body></body></body></body></body></body></body>"""


class Ur5Oracle:
    def __init__(self, bases=BASE_POSITIONS, yaws=(0, 0), tool_length=0.15, obstacles=()):
        arms = "".join(_make_arm_xml(*arm, tool_length) for arm in zip(SIDES, bases, yaws, strict=True))
        boxes = ""
        for low, high in obstacles:
            center = " ".join(map(str, np.add(low, high) / 2))
            half_size = " ".join(map(str, np.subtract(high, low) / 2))
            boxes += f'<geom type="box" pos="{center}" size="{half_size}"/>'
        self.model = mujoco.MjModel.from_xml_string(f"""
            <mujoco><compiler angle="radian"/>
              <worldbody><geom type="plane" size="1 1 1"/>{boxes}{arms}</worldbody>
            </mujoco>""")
        self.data = mujoco.MjData(self.model)
        bodies = self.model.geom_bodyid
        roots = self.model.body_rootid[bodies]
        self._geom_pairs = np.array(
            [
                (first, second)
                for first, second in itertools.combinations(range(self.model.ngeom), 2)
                if roots[first] != roots[second] or bodies[second] - bodies[first] >= 4
            ]
        )

    def set_joints(self, joints, widths=(0.04, 0.04)):
        for (side, width), sign in itertools.product(zip(SIDES, widths, strict=True), (1, -1)):
            self.model.geom(f"{side}{sign:+}").pos[1] = sign * (width / 2 + 0.005)
        self.data.qpos[:] = np.ravel(joints)
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)

    def follow_poses(self, positions, rotations, widths):
        """Move the joints continuously to the given tool poses by Newton's method, and return their displacements."""
        initial_joints = self.data.qpos.copy()
        jacobian = np.zeros((2, 6, 12))
        for _ in range(20):
            tools = [self.data.body(f"{side} tool") for side in SIDES]
            current_rotations = np.array([tool.xmat.reshape(3, 3) for tool in tools])
            angle_errors = Rotation.from_matrix(rotations @ current_rotations.swapaxes(1, 2)).as_rotvec()
            errors = np.hstack([positions - [tool.xpos for tool in tools], angle_errors])
            if np.abs(errors).max() < 1e-5:
                self.set_joints(self.data.qpos, widths)
                return self.data.qpos - initial_joints
            for tool, rows in zip(tools, jacobian, strict=True):
                mujoco.mj_jacBody(self.model, self.data, rows[:3], rows[3:], tool.id)
            self.set_joints(self.data.qpos + np.linalg.solve(jacobian.reshape(12, 12), errors.ravel()), widths)
        raise AssertionError(f"the tool poses are out of reach: {positions}")

    def compute_min_distance(self):
        """Return the smallest distance between an arm and the table, an obstacle, the other arm or itself."""
        first, second = self._geom_pairs.T
        centers = self.data.geom_xpos
        radii = self.model.geom_rbound
        bounds = np.linalg.norm(centers[first] - centers[second], axis=1) - radii[first] - radii[second]
        near_pairs = self._geom_pairs[(first == 0) | (bounds < MAX_DISTANCE)].tolist()
        return min(mujoco.mj_geomDistance(self.model, self.data, *pair, MAX_DISTANCE, None) for pair in near_pairs)
