"""A drape from the bank as a substitute for the flex: it turns with the left gripper, and does not deform."""

import numpy as np
from scipy.spatial.transform import Rotation

from touchgym.envs.cloth import grasp_contact
from touchgym.envs.cloth.arms.backend import Command
from touchgym.envs.cloth.arms.physics import FINGER_SPEED
from touchgym.envs.cloth.backend import TURN_ANGLE
from touchgym.envs.cloth.fabric import Fabric
from touchgym.envs.cloth.options import GraspOptions
from touchgym.envs.cloth.simulation import DrapeBackend
from touchgym.envs.cloth.towel import Surface
from touchgym.envs.cloth.views import rotate_drape
from touchgym.specs.cloth_gripper import CONTROL_PERIOD, MAX_WIDTH
from touchgym.specs.workcell_geometry import DOWN, HANG_POSITION, HOME_POSITIONS, LEFT, RIGHT
from touchgym.tactile import gel
from touchgym.tactile.contact import Contact


class StaticDrapePhysics:
    """The subset of `ClothPhysics` that a rehearsal uses."""

    def __init__(self, options: GraspOptions) -> None:
        self.towel = options.towel
        self.positions = HOME_POSITIONS.copy()
        self.rotations = np.array([DOWN, DOWN])
        self.widths = np.full(2, MAX_WIDTH)
        self._backend = DrapeBackend(options)
        self._reset_options: dict[str, int] = {}
        self.hang_towel(0)
        self.fabric = Fabric(
            Surface.from_towel(self.towel, self.vertices), ("thin", "thick"), grasp_contact.TACTILE_SIZE
        )

    def select_drape(self, episode_index: int) -> None:
        """Make `hang_towel` use the drape of the test episode `episode_index`."""
        self._reset_options = {"drape": episode_index % len(self._backend.drapes)}

    def hang_towel(self, seed: int) -> None:
        self._backend.reset(seed, self._reset_options)
        state = self._backend.get_state()
        self._drape = rotate_drape(self._backend.drapes[state.drape], state.turn * TURN_ANGLE)

    @property
    def vertices(self) -> np.ndarray:
        x, y, _ = self.rotations[LEFT][:, 1]
        return HANG_POSITION + rotate_drape(self._drape, np.arctan2(-x, y))

    def step_period(self, command: Command) -> None:
        self.positions += CONTROL_PERIOD * command.velocities[:, :3]
        self.rotations = Rotation.from_rotvec(CONTROL_PERIOD * command.velocities[:, 3:]).as_matrix() @ self.rotations
        change = np.maximum(command.widths, 0) - self.widths
        self.widths = self.widths + np.clip(change, -FINGER_SPEED * CONTROL_PERIOD, FINGER_SPEED * CONTROL_PERIOD)

    def get_gel_contact(self, arm: int, grid: tuple[int, int], rng: np.random.Generator) -> Contact | None:
        if arm != RIGHT or self.widths[arm] > MAX_WIDTH / 4:
            return None
        pinch = self.fabric.compute_pinch(self.vertices, self.positions[arm], self.rotations[arm], MAX_WIDTH)
        return Contact(
            gel.resize_map(pinch.compute_gap_map(rng), grid),
            float(grasp_contact.compute_squeeze_forces(pinch, self.widths[arm])),
        )
