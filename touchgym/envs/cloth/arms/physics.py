"""The MuJoCo simulation of the towel and the grippers."""

from copy import deepcopy
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from touchgym.envs import stepping
from touchgym.envs.cloth.arms.backend import Command
from touchgym.envs.cloth.arms.model import (
    CLAMP_VERTEX_COUNT,
    PAD_FRICTION,
    PAD_GEOM_GROUP,
    ModelSettings,
    build_model,
    scale_rigid_impedances,
    set_soft_timestep,
)
from touchgym.envs.cloth.arms.towel_samples import TowelSample
from touchgym.envs.cloth.fabric import Fabric, Pinch
from touchgym.envs.cloth.towel import Surface
from touchgym.envs.randomization import Randomization, sample_offsets
from touchgym.errors import ClothTornError
from touchgym.specs.cloth_gripper import (
    CONTROL_PERIOD,
    FINGER_STIFFNESS,
    FORCE_LIMIT,
    GEL_PROTRUSION,
    MAX_WIDTH,
    get_pad_axes,
)
from touchgym.tactile import gel
from touchgym.tactile.contact import Contact

FINGER_SPEED = 0.08  # m/s, of the width
PINCH_MARGIN = 4e-3  # m added to the width, because the cloth's mid-surface can penetrate the pads
SINGLE_STEP_PINCH_MARGIN = 8e-3  # m; with one substep in a period, it penetrates further
MAX_CONTACT_WIDTH = 0.016  # m; at this width or more, the pads have no contact
MIN_GRIP_FORCE = 0.2  # N
MAX_STRETCH = 1.8  # the ratio of an edge's length to its rest length at which the cloth is torn
# A long step overshoots where cloth buckles. Fast physics detects that by the stretch, and repeats the period.
REFINEMENT_STRETCH = 1.3
REFINEMENT_FACTOR = 4  # of the substep count
SLIDING_GRIP_FACTOR = 2  # of the substep count, while a gripper in the unfolding task pinches without a clamp
REFERENCE_SUBSTEP_COUNT = 2  # at which the sliding widths give their intended squeeze
LIFT_COEFFICIENT = 1.8  # measured: the lift of a sliding pad, over friction * speed * timestep
MAX_CLAMP_FORCE = 60.0  # N of tension at which a clamp slips; the lab template stops a real arm at the same force

# The columns of a gripper's load.
_FORCE = slice(0, 3)
_WRENCH = slice(0, 6)
_SQUEEZE_FORCE = 6


@dataclass(frozen=True)
class PhysicsState:
    mujoco_state: np.ndarray
    extra_arrays: list[np.ndarray]  # they affect the next step, but are not in `mujoco_state`


class ClothPhysics:
    """Arrays have one row per arm. `vertices`, `positions` and `rotations` are views of MuJoCo's arrays."""

    def __init__(self, sample: TowelSample, settings: ModelSettings, tactile_size: tuple[int, int]) -> None:
        self._settings = settings
        self._tactile_size = tactile_size
        self.load_towel(sample)

    def load_towel(self, sample: TowelSample) -> None:
        """Replace the model, its data and every view of them. Call `reset` or `set_state` afterwards."""
        self.sample = sample
        self.towel = sample.towel
        self.model = build_model(sample, self._settings)
        self.data = mujoco.MjData(self.model)
        self._rest_vertices = sample.rest_vertices
        surface = Surface.from_towel(self.towel, self._rest_vertices)
        self.fabric = Fabric(surface, sample.hems, self._tactile_size, sample.loop_pitch)

        # Each gripper is three bodies: a free joint, then two fingers' slide joints.
        cloth_dof_count = self._rest_vertices.size
        self._gripper_qpos = self.data.qpos[cloth_dof_count:].reshape(2, 9)
        self._gripper_qvel = self.data.qvel[cloth_dof_count:].reshape(2, 8)
        self._finger_qpos = self._gripper_qpos[:, 7:]
        self._finger_ctrl = self.data.ctrl.reshape(2, 2)
        self._clamp_active = self.data.eq_active[: 2 * CLAMP_VERTEX_COUNT].reshape(2, CLAMP_VERTEX_COUNT)
        self.vertices = self.data.flexvert_xpos
        self.positions = self._gripper_qpos[:, :3]
        self.rotations = self.data.xmat.reshape(-1, 3, 3)[self.model.body("left").id :: 3]

        self.pinches: list[Pinch | None] = [None, None]
        self._mean_loads = np.zeros((2, 7))  # over the last period
        self.friction = PAD_FRICTION
        self.stiffness = FINGER_STIFFNESS
        self.latency = 0.0

    @property
    def widths(self) -> np.ndarray:
        return self._finger_qpos.sum(axis=1)

    def randomize_parameters(self, randomization: Randomization, rng: np.random.Generator) -> None:
        """Sample this episode's pad friction, finger stiffness and latency."""
        self.friction = PAD_FRICTION * (1 + sample_offsets(rng, randomization.friction, 1)[0, 0])
        self.stiffness = FINGER_STIFFNESS * (1 + sample_offsets(rng, randomization.gains, 1)[0, 0])
        self.latency = rng.uniform(*randomization.latency)
        self.model.geom_friction[self.model.geom_group == PAD_GEOM_GROUP, 0] = self.friction
        self.model.actuator_gainprm[:, 0] = self.stiffness
        self.model.actuator_biasprm[:, 1] = -self.stiffness

    def reset(self, vertices: np.ndarray, positions: np.ndarray, rotations: np.ndarray, widths: np.ndarray) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self._mean_loads[:] = 0
        self.data.qpos[: self._rest_vertices.size] = (vertices - self._rest_vertices).ravel()
        self.positions[:] = positions
        self._gripper_qpos[:, 3:7] = Rotation.from_matrix(rotations).as_quat(scalar_first=True)
        self._finger_qpos[:] = widths[:, None] / 2
        self._finger_ctrl[:] = self._finger_qpos
        self._update_derived_state()

    def step_period(self, command: Command, timestep_scale: int = 1) -> None:
        """Simulate one control period. Raise ClothTornError or PhysicsDiverged if the result is invalid.

        With fast physics, `timestep_scale` lengthens the period and its substeps, for stationary grippers.
        """
        if self._settings.is_fast:
            scale_rigid_impedances(self.model, timestep_scale)
            stretch = self._run_adaptive_substeps(command, timestep_scale * CONTROL_PERIOD)
        else:
            stretch = self._run_substeps(command, self._settings.substep_count)
        if stretch >= MAX_STRETCH:
            raise ClothTornError(f"the cloth tore at {self.data.time:.2f} s: an edge is {stretch:.1f} times its length")

    def _run_adaptive_substeps(self, command: Command, duration: float) -> float:
        """Call `_run_substeps` with more substeps where the default count would be inaccurate."""
        substep_count = self._settings.substep_count
        has_sliding_grip = any(self.is_gripping(arm) and not command.clamped[arm] for arm in range(2))
        if self._settings.is_crumpled and has_sliding_grip:
            substep_count *= SLIDING_GRIP_FACTOR
        initial_state = deepcopy(self.get_state())
        set_soft_timestep(self.model, duration / substep_count)
        stretch = self._run_substeps(command, substep_count)
        if stretch <= REFINEMENT_STRETCH:
            return stretch
        substep_count *= REFINEMENT_FACTOR
        self.set_state(initial_state)
        set_soft_timestep(self.model, duration / substep_count)
        return self._run_substeps(command, substep_count)

    def _run_substeps(self, command: Command, substep_count: int) -> float:
        """Execute `command`, and return the largest ratio of an edge's length to its rest length."""
        self._gripper_qvel[:, :3] = command.velocities[:, :3]
        self._gripper_qvel[:, 3:6] = np.einsum("aij,ai->aj", self.rotations, command.velocities[:, 3:])
        finger_targets = self._compute_finger_targets(command)
        self._update_clamps(command.clamped)
        max_finger_step = FINGER_SPEED / 2 * self.model.opt.timestep
        self._mean_loads[:] = 0
        for _ in range(substep_count):
            self._finger_ctrl += np.clip(finger_targets - self._finger_ctrl, -max_finger_step, max_finger_step)
            stepping.step_physics(self.model, self.data)
            clamp_forces = self._get_clamp_forces()
            self._mean_loads += self._compute_loads(clamp_forces) / substep_count
            # Only friction holds an overloaded clamp's cloth until the next period, which attaches it again.
            self._clamp_active[np.linalg.norm(clamp_forces, axis=1) > MAX_CLAMP_FORCE] = False
        self._update_derived_state()
        edges = np.diff(self.vertices[self.model.flex_edge], axis=1)[:, 0]
        return float((np.linalg.norm(edges, axis=1) / self.model.flexedge_length0).max())

    def get_squeeze_force(self, arm: int) -> float:
        """Return the normal force in newtons of the pads on the cloth, or on each other."""
        return max(float(self._mean_loads[arm, _SQUEEZE_FORCE]), 0.0) if self.pinches[arm] else 0.0

    def is_gripping(self, arm: int) -> bool:
        pinch = self.pinches[arm]
        return pinch is not None and len(pinch.faces) > 0 and self.get_squeeze_force(arm) > MIN_GRIP_FORCE

    def is_clamp_attached(self, arm: int) -> bool:
        return bool(self._clamp_active[arm].any())

    def get_grasp_uv(self, arm: int) -> np.ndarray:
        """Return the uv of the cloth that this arm holds, or NaN."""
        pinch = self.pinches[arm]
        if pinch and self.is_gripping(arm):
            return pinch.uv
        # Between the vertices that a clamp holds, the coarse mesh can swing out from under the pad.
        constraint_ids = np.flatnonzero(self._clamp_active[arm]) + arm * CLAMP_VERTEX_COUNT
        if len(constraint_ids) == 0:
            return np.full(2, np.nan)
        vertex_index = self.model.eq_obj2id[constraint_ids[0]] - self.model.flex_vertbodyid[0]
        return self.towel.vertex_uvs[vertex_index]

    def get_gel_contact(self, arm: int, grid: tuple[int, int], rng: np.random.Generator) -> Contact | None:
        """Return the contact on this arm's gel, with a gap map of shape `grid`, or None if there is none."""
        pinch = self.pinches[arm]
        normal_force = self.get_squeeze_force(arm)
        if pinch is None or normal_force == 0:
            return None
        force, torque = (self._mean_loads[arm, _WRENCH].reshape(2, 3) @ get_pad_axes(self.rotations[arm])).tolist()
        gap_map = gel.resize_map(pinch.compute_gap_map(rng), grid)
        return Contact(gap_map, normal_force, (force[0], force[1]), torque[2], self.friction)

    def get_state(self) -> PhysicsState:
        """Return the state. Its `extra_arrays` are not copies."""
        return PhysicsState(stepping.copy_state(self.model, self.data), self._get_extra_arrays())

    def set_state(self, state: PhysicsState) -> None:
        for array, saved_array in zip(self._get_extra_arrays(), state.extra_arrays, strict=True):
            array[:] = saved_array
        mujoco.mj_setState(self.model, self.data, state.mujoco_state, stepping.STATE_SIGNATURE)
        self._update_derived_state()

    def _get_extra_arrays(self) -> list[np.ndarray]:
        model, data = self.model, self.data
        return [model.eq_obj2id, model.eq_data, data.flexvert_lambda, data.flexvert_conage, self._mean_loads]

    def _compute_finger_targets(self, command: Command) -> np.ndarray:
        """Return the position targets (2, 1) of each gripper's finger servos."""
        full_force_targets = self._finger_qpos.mean(axis=1) - FORCE_LIMIT / FINGER_STIFFNESS
        # The flex has a uniform thickness, so hems and corners between the pads are modelled as a narrower command.
        hem_thicknesses = [pinch.hem_thickness if pinch else 0 for pinch in self.pinches]
        widths = np.minimum(command.widths, MAX_WIDTH) - GEL_PROTRUSION - hem_thicknesses
        return np.where(command.clamped, full_force_targets, widths / 2 - self._compute_lift_deficits(command))[:, None]

    def _compute_lift_deficits(self, command: Command) -> np.ndarray:
        """Return how much less each arm's pads lift off the cloth than at `REFERENCE_SUBSTEP_COUNT`, in metres.

        Closing by this deficit makes the squeeze in the sliding task's fast physics independent of the timestep.
        """
        settings = self._settings
        if not settings.is_fast or settings.is_crumpled:
            return np.zeros(2)
        timestep_deficit = CONTROL_PERIOD * (1 / REFERENCE_SUBSTEP_COUNT - 1 / settings.substep_count)
        return LIFT_COEFFICIENT * self.friction * np.linalg.norm(command.velocities[:, :3], axis=1) * timestep_deficit

    def _update_clamps(self, clamped: tuple[bool, bool]) -> None:
        for arm, pinch in enumerate(self.pinches):
            if not clamped[arm]:
                self._clamp_active[arm] = False
            elif pinch and self.is_gripping(arm) and not self.is_clamp_attached(arm):
                self._attach_clamp(arm, pinch)

    def _attach_clamp(self, arm: int, pinch: Pinch) -> None:
        """Constrain the nearest vertices of the pinched faces to their current positions in the gripper frame."""
        vertex_indices = np.unique(self.towel.faces[pinch.faces])
        anchors = (self.vertices[vertex_indices] - self.positions[arm]) @ self.rotations[arm]
        nearest = np.argsort(np.linalg.norm(anchors, axis=1))[:CLAMP_VERTEX_COUNT]
        for constraint_id, index in enumerate(nearest, arm * CLAMP_VERTEX_COUNT):
            self.model.eq_obj2id[constraint_id] = self.model.flex_vertbodyid[vertex_indices[index]]
            self.model.eq_data[constraint_id, :3] = anchors[index]
            self.model.eq_data[constraint_id, 3:6] = 0
            self.data.eq_active[constraint_id] = True

    def _get_clamp_forces(self) -> np.ndarray:
        """Return the net force (2, 3) of each gripper's clamp constraints in the last step, in newtons."""
        forces = np.zeros((2, 3))
        row_count = 3 * self._clamp_active.sum()  # these constraints' rows come first
        arm_indices = self.data.efc_id[:row_count:3] // CLAMP_VERTEX_COUNT
        np.add.at(forces, arm_indices, self.data.efc_force[:row_count].reshape(-1, 3))
        return forces

    def _compute_loads(self, clamp_forces: np.ndarray) -> np.ndarray:
        """Return each gel's load (2, 7): its contact force plus half of `clamp_forces`, torque, and squeeze force."""
        squeeze_forces = -self.data.actuator_force.reshape(2, 2).mean(axis=1)
        loads = np.column_stack([self.data.sensordata.reshape(2, 6), squeeze_forces])
        loads[:, _FORCE] += clamp_forces / 2
        return loads

    def _update_derived_state(self) -> None:
        """Recompute the poses, which lag one step behind `qpos`, and the pinches. Raise PhysicsDiverged if invalid."""
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        mujoco.mj_flex(self.model, self.data)
        stepping.check_divergence(self.data, bool(np.isfinite(self.vertices).all()), "a vertex is not finite")
        self.pinches = [self._compute_pinch(arm, width) for arm, width in enumerate(self.widths)]

    def _compute_pinch(self, arm: int, width: float) -> Pinch | None:
        if width >= MAX_CONTACT_WIDTH:
            return None
        margin = PINCH_MARGIN if self._settings.substep_count > 1 else SINGLE_STEP_PINCH_MARGIN
        search_width = max(width, 0) + margin
        return self.fabric.compute_pinch(self.vertices, self.positions[arm], self.rotations[arm], search_width)
