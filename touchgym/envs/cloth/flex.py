"""Drapes simulated as a MuJoCo flex: for users without Blender, and as a second simulator for transfer."""

from dataclasses import dataclass

import mujoco
import numpy as np

from touchgym.envs.cloth.blender_worker import FPS, MAX_FRAME_COUNT, is_at_rest
from touchgym.envs.cloth.pleats import DrapeResult, DrapeStart
from touchgym.envs.cloth.towel import Towel

SUBSTEP_COUNT = 4  # per frame
MEMBRANE_STIFFNESS = 1500.0  # N/m: Young's modulus times thickness
BENDING_RIGIDITY = 6e-5  # N m; a bending length of 25 mm at 0.4 kg/m^2
AIR_DAMPING = 6.0  # 1/s


@dataclass(frozen=True)
class FlexMaterial:
    contact_radius: float  # m
    bending_scale: float  # multiplies BENDING_RIGIDITY
    membrane_stiffness: float = MEMBRANE_STIFFNESS
    shear_stiffness: float = 0.0  # N/m of the weave; 0 makes the material isotropic
    use_ipc: bool = False


def build_towel_xml(towel: Towel, rest_vertices: np.ndarray, material: FlexMaterial, pin_xml: str = "") -> str:
    """Return the towel's flexcomp element, with `rest_vertices` as its rest shape."""
    thickness = np.sqrt(12 * BENDING_RIGIDITY * material.bending_scale / material.membrane_stiffness)
    return f"""
        <flexcomp name="towel" type="direct" dim="2" mass="{towel.total_mass}" radius="{material.contact_radius}"
                  point="{_format_array(rest_vertices)}" element="{_format_array(towel.faces)}"
                  texcoord="{_format_array(towel.vertex_uvs)}">
          <elasticity young="{material.membrane_stiffness / thickness}" shear="{material.shear_stiffness / thickness}"
                      poisson="0" thickness="{thickness}" elastic2d="both"/>
          <contact selfcollide="auto" friction="0.5" ipc="{str(material.use_ipc).lower()}"/>
          {pin_xml}
        </flexcomp>"""


def simulate_flex_drape(towel: Towel, start: DrapeStart) -> DrapeResult:
    """Hang the towel from `start` until it is at rest, for at most `MAX_FRAME_COUNT` frames."""
    material = FlexMaterial(contact_radius=min(7.5e-4, towel.cell_size / 10), bending_scale=start.bending)
    towel_xml = build_towel_xml(towel, start.vertices, material, f'<pin id="{start.pinned_index}"/>')
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <option timestep="{1 / FPS / SUBSTEP_COUNT}" integrator="discrete" solver="CG" tolerance="1e-6">
            <flag autoreset="disable"/>
          </option>
          <size memory="200M"/>
          <worldbody>{towel_xml}</worldbody>
        </mujoco>""")
    model.dof_damping[:] = AIR_DAMPING * towel.total_mass / len(start.vertices)
    data = mujoco.MjData(model)
    frames: list[np.ndarray] = []
    while len(frames) < MAX_FRAME_COUNT and not is_at_rest(frames) and not data.warning.number.any():
        mujoco.mj_step(model, data, SUBSTEP_COUNT)
        frames.append(data.flexvert_xpos.copy())
    return DrapeResult(frames[-1], is_at_rest(frames) and not data.warning.number.any())


def _format_array(array: np.ndarray) -> str:
    return " ".join(map(str, array.ravel().tolist()))
