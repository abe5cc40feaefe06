"""The MuJoCo model: a flex towel, the floor and two grippers. The arms' links are not part of it."""

from dataclasses import dataclass

import mujoco
import numpy as np

from touchgym.envs.cloth.arms.towel_samples import TowelSample
from touchgym.envs.cloth.fabric import BODY_THICKNESS
from touchgym.envs.cloth.flex import AIR_DAMPING, FlexMaterial, build_towel_xml
from touchgym.specs.cloth_gripper import CONTROL_PERIOD, FINGER_STIFFNESS, FORCE_LIMIT, MAX_WIDTH, PAD_SIZE

GRIPPER_NAMES = ("left", "right")
PAD_FRICTION = 0.4  # gel on terry cloth
HOUSING_FRICTION = 0.15
TABLE_FRICTION = 0.3  # under a trailing towel
MAT_FRICTION = 0.8  # under a crumpled towel; the elastic flex would spring flat on the table
FLOOR_IMPEDANCE = 0.95
EQUALITY_IMPEDANCE = 0.99

FINGER_SIZE = (0.07, 0.01, PAD_SIZE[0])  # m along the gripper's axes; the pad is the first 20 mm of its inner face
FINGER_RECESS = 0.003  # m by which the rest of that face is set back
PALM_SIZE = (0.06, 0.075, 0.04)
# A pad is two boxes between two capsules. Folds catch on the sides of a bare box, and spheres squeeze an edge out.
PAD_CAPSULE_RADIUS = 0.005  # m; also each capsule's distance from the pad's center
CONTACT_RAMP_WIDTH = 0.0004  # m in front of the pad over which its contact stiffens, so that it does not chatter
PAD_GEOM_GROUP = 3
CLAMP_VERTEX_COUNT = 4  # each has a connect constraint to the gripper

MEMBRANE_STIFFNESS = 5000.0  # N/m; that of a hanging drape would stretch by 10% under a sliding grip
# A mesh this coarse has membrane locking unless its shear and bending stiffness are lower than those of a fine mesh.
SHEAR_STIFFNESS = 40.0  # N/m
BENDING_SCALE = 0.6

# The soft contacts of fast physics, which model the compliance of the gel and the pile. A sliding MuJoCo contact
# separates by friction * speed * timestep, so at a long timestep a stiff one chatters and loses the edge.
SOFT_PADDING = 0.6e-3  # m in front of the pad at which a contact starts
SOFT_RAMP_WIDTH = 1.8e-3  # m of penetration over which it stiffens
SOFT_PAD_STIFFNESS_RANGE = (60.0, 600.0)  # N/m of each contact
SOFT_HOUSING_STIFFNESS = 60.0  # N/m of each contact


@dataclass(frozen=True)
class ModelSettings:
    """A crumpled towel lies on a mat and uses IPC for self-collision, without which layers pass through each other."""

    is_crumpled: bool
    substep_count: int = 4  # per control period
    is_fast: bool = False  # use soft contacts, and Newton's method for a sliding towel


def build_model(sample: TowelSample, settings: ModelSettings) -> mujoco.MjModel:
    """Return the compiled model. It takes 5 ms for 15 x 15 vertices, so each varied towel has its own."""
    towel = sample.towel
    rest_vertices = sample.rest_vertices
    is_crumpled = settings.is_crumpled
    bending_scale = BENDING_SCALE * towel.stiffness
    material = FlexMaterial(BODY_THICKNESS / 2, bending_scale, MEMBRANE_STIFFNESS, SHEAR_STIFFNESS, use_ipc=is_crumpled)
    if is_crumpled:
        # With IPC, CG terminates early, and a hanging towel never comes to rest. Landing can take over 300 iterations.
        solver_attributes = 'solver="Newton" tolerance="1e-6" iterations="2000"'
    elif settings.is_fast:
        # CG is as fast only at a tolerance so loose that the edge drifts out of a sliding grip.
        solver_attributes = 'solver="Newton" tolerance="1e-5" iterations="50"'
    else:
        solver_attributes = 'solver="CG" tolerance="1e-8" iterations="300"'
    timestep = CONTROL_PERIOD / settings.substep_count
    floor_friction = MAT_FRICTION if is_crumpled else TABLE_FRICTION
    padding = SOFT_PADDING if settings.is_fast else CONTACT_RAMP_WIDTH
    grippers = "".join(_build_gripper_xml(name, padding) for name in GRIPPER_NAMES)
    actuators = "".join(_build_actuator_xml(name, sign) for name in GRIPPER_NAMES for sign in (1, -1))
    sensors = "".join(f'<contact body2="{name}+1" data="force torque" reduce="netforce"/>' for name in GRIPPER_NAMES)
    clamps = "".join(
        f'<connect body1="{name}" body2="towel_0" anchor="0 0 0" active="false"/>' * CLAMP_VERTEX_COUNT
        for name in GRIPPER_NAMES
    )
    finger_couplings = "".join(f'<joint joint1="{name}+1" joint2="{name}-1"/>' for name in GRIPPER_NAMES)
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <option timestep="{timestep}" integrator="discrete" cone="elliptic" {solver_attributes}>
            <flag autoreset="disable" island="disable"/>
          </option>
          <size memory="40M"/>
          <default>
            <geom contype="0" priority="1" friction="{PAD_FRICTION}" solref="0.003 1"
                  solimp="0.5 0.995 {CONTACT_RAMP_WIDTH}"/>
            <equality solref="0.003 1" solimp="{EQUALITY_IMPEDANCE} {EQUALITY_IMPEDANCE} 0.001"/>
            <default class="housing"><geom friction="{HOUSING_FRICTION}" solimp="0.95 0.95 0.001"/></default>
          </default>
          <worldbody>
            <geom name="floor" type="plane" size="1 1 1" friction="{floor_friction}" solref="0.01 1"
                  solimp="{FLOOR_IMPEDANCE} {FLOOR_IMPEDANCE} 0.001"/>
            {build_towel_xml(towel, rest_vertices, material)}
            {grippers}
          </worldbody>
          <actuator>{actuators}</actuator>
          <sensor>{sensors}</sensor>
          <equality>{clamps}{finger_couplings}</equality>
        </mujoco>""")
    if sample.has_stiff_hems:
        model.flex_stiffness.reshape(len(towel.faces), -1)[:] *= sample.compute_ply_counts()[:, None]
    vertex_masses = model.body_mass[model.flex_vertbodyid]
    model.dof_damping[: rest_vertices.size] = AIR_DAMPING * np.repeat(vertex_masses, 3)
    return model


def set_soft_timestep(model: mujoco.MjModel, timestep: float) -> None:
    """Set `timestep`, and the impedances that give the grippers' contacts their soft stiffnesses at it.

    At these timesteps, a MuJoCo contact of impedance d has a stiffness of d / (1 - d) * mass / timestep^2.
    """
    model.opt.timestep = timestep
    vertex_mass = model.body_mass[model.flex_vertbodyid[0]]
    odds = np.array([*SOFT_PAD_STIFFNESS_RANGE, SOFT_HOUSING_STIFFNESS]) * timestep**2 / vertex_mass
    min_impedance, max_impedance, housing_impedance = odds / (1 + odds)
    model.geom_solimp[model.geom_bodyid > 0, :2] = housing_impedance
    model.geom_solimp[model.geom_group == PAD_GEOM_GROUP, :3] = min_impedance, max_impedance, SOFT_RAMP_WIDTH


def scale_rigid_impedances(model: mujoco.MjModel, timestep_scale: int) -> None:
    """Keep the stiffness of the floor and the clamps at a timestep that is `timestep_scale` times the usual one."""
    for solimp, impedance in ((model.geom("floor").solimp, FLOOR_IMPEDANCE), (model.eq_solimp, EQUALITY_IMPEDANCE)):
        solimp[..., :2] = impedance * timestep_scale**2 / (1 + impedance * (timestep_scale**2 - 1))


def _build_gripper_xml(name: str, padding: float) -> str:
    """Return a free body whose armature is so large that it keeps any velocity that it is given."""
    return f"""
        <body name="{name}" gravcomp="1">
          <joint name="{name}" type="free" armature="1000"/>
          <geom class="housing" type="box" size="{PALM_SIZE[0] / 2} {PALM_SIZE[1] / 2} {PALM_SIZE[2] / 2}"
                pos="{PAD_SIZE[1] / 2 - FINGER_SIZE[0] - PALM_SIZE[0] / 2} 0 0"/>
          {_build_finger_xml(name, 1, padding)}
          {_build_finger_xml(name, -1, padding)}
        </body>"""


def _build_finger_xml(gripper_name: str, sign: int, padding: float) -> str:
    """Return the finger on the side of the gripper where y has this `sign`."""
    name = f"{gripper_name}{sign:+}"
    length, thickness, _ = FINGER_SIZE
    housing_y = sign * (thickness + FINGER_RECESS) / 2
    return f"""
        <body name="{name}" gravcomp="1">
          <joint name="{name}" type="slide" axis="0 {sign} 0" range="0 {MAX_WIDTH / 2}" armature="0.02"
                 solreflimit="0.003 1" solimplimit="0.999 0.999 0.001"/>
          {_build_pad_xml(sign, padding)}
          <geom class="housing" type="capsule" size="{(thickness - FINGER_RECESS) / 2}"
                fromto="{-PAD_SIZE[1] / 2} {housing_y} 0 {-length} {housing_y} 0"/>
        </body>"""


def _build_pad_xml(sign: int, padding: float) -> str:
    """Return the geoms of a pad, which extend `padding` metres in front of its face."""
    capsule_x = PAD_SIZE[1] / 2 - PAD_CAPSULE_RADIUS / 3
    capsule_y = sign * PAD_CAPSULE_RADIUS
    capsules = "".join(
        f'<geom group="{PAD_GEOM_GROUP}" type="capsule" size="{PAD_CAPSULE_RADIUS + padding}" '
        f'fromto="{capsule_x} {capsule_y} {z} {-capsule_x} {capsule_y} {z}"/>'
        for z in (PAD_CAPSULE_RADIUS, -PAD_CAPSULE_RADIUS)
    )
    box_size = f"{PAD_SIZE[1] / 4} {FINGER_SIZE[1] / 2} {PAD_CAPSULE_RADIUS}"
    box_y = sign * (FINGER_SIZE[1] / 2 - padding)
    boxes = "".join(
        f'<geom group="{PAD_GEOM_GROUP}" type="box" size="{box_size}" pos="{x} {box_y} 0"/>'
        for x in (PAD_SIZE[1] / 4, -PAD_SIZE[1] / 4)
    )
    return capsules + boxes


def _build_actuator_xml(gripper_name: str, sign: int) -> str:
    force_range = f"{-FORCE_LIMIT} {FORCE_LIMIT}"
    return f'<position joint="{gripper_name}{sign:+}" kp="{FINGER_STIFFNESS}" kv="20" forcerange="{force_range}"/>'
