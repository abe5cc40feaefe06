"""Low-polygon visual meshes of the Panda's links, in the frames of assets/panda.xml."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from touchgym.render.shapes import Mesh, build_box, build_revolution, build_tube, compute_z_alignment, sample_bezier

Vector3 = tuple[float, float, float]
SIDE_COUNT = 18  # of each surface of revolution


class VisualMesh(NamedTuple):
    """A mesh in the frame of the MuJoCo body named `body`, with the name of its material."""

    body: str
    material: str
    mesh: Mesh


def _build_joint_housing(body: str, origin: Vector3, axis: Vector3, radius: float, length: float) -> list[VisualMesh]:
    """Return a cylinder from the seam at `origin` along `axis`: a dark band, a white domed shell, and a dark cap."""
    dome = [(1, length - 0.4 * radius), (0.93, length - 0.17 * radius), (0.75, length - 0.03 * radius), (0.55, length)]
    shell = build_revolution([(radius, 0.003), *((radius * fraction, z) for fraction, z in dome)], SIDE_COUNT)
    band = build_tube(np.array([(0, 0, 0), (0, 0, 0.003)]), radius - 0.001, SIDE_COUNT)
    cap = build_revolution([(0.5 * radius, length), (0.48 * radius, length + 0.001)], SIDE_COUNT)
    rotation = compute_z_alignment(axis)
    return [
        VisualMesh(body, "white", shell.apply_transform(origin, rotation)),
        VisualMesh(body, "dark", band.apply_transform(origin, rotation)),
        VisualMesh(body, "dark", cap.apply_transform(origin, rotation)),
    ]


def _build_curved_tube(body: str, control_points: list[Vector3], end_radius: float) -> list[VisualMesh]:
    """Return a tube along a Bezier curve, which starts at a dark seam and ends inside a joint housing."""
    start_radius = 0.056
    path = sample_bezier(control_points, 7)
    # This extra point makes the tube start perpendicular to the seam.
    tangent_point = path[0] + 0.05 * np.subtract(control_points[1], control_points[0])
    path = np.insert(path, 1, tangent_point, axis=0)
    tube = build_tube(path, np.linspace(start_radius, end_radius, len(path)), SIDE_COUNT)
    seam = build_revolution([(start_radius + 0.0005, -0.003), (start_radius + 0.0005, 0.001)], SIDE_COUNT)
    return [
        VisualMesh(body, "white", tube),
        VisualMesh(body, "dark", seam.apply_transform(path[0], compute_z_alignment(path[1] - path[0]))),
    ]


def _build_base_meshes() -> Iterator[VisualMesh]:
    plate = build_box((0.23, 0.19, 0.012), 0.07, 0.0, 4)
    yield VisualMesh("world", "dark", plate.apply_transform((-0.035, 0, 0.006)))
    housing = build_box((0.21, 0.17, 0.07), 0.07, 0.012, 4)
    yield VisualMesh("world", "white", housing.apply_transform((-0.035, 0, 0.04)))
    yield VisualMesh("world", "white", build_revolution([(0.075, 0.06), (0.062, 0.095), (0.056, 0.137)], SIDE_COUNT))


def _build_upper_arm_meshes() -> Iterator[VisualMesh]:
    """Yield links 1 to 4."""
    yield from _build_curved_tube("link1", [(0, 0, -0.192), (0, 0, -0.1), (0, -0.055, -0.1), (0, -0.055, 0)], 0.05)
    yield from _build_joint_housing("link1", (0, 0, 0), (0, -1, 0), 0.056, 0.125)
    yield from _build_curved_tube("link2", [(0, -0.193, 0), (0, -0.1, 0), (0, -0.1, 0.055), (0, 0, 0.055)], 0.05)
    yield from _build_joint_housing("link2", (0, 0, 0), (0, 0, 1), 0.056, 0.125)
    link3_points: list[Vector3] = [(0, 0, -0.119), (0, 0, -0.06), (0.03, 0.05, -0.05), (0.0825, 0.05, 0)]
    yield from _build_curved_tube("link3", link3_points, 0.044)
    yield from _build_joint_housing("link3", (0.0825, 0, 0), (0, 1, 0), 0.053, 0.108)
    link4_points: list[Vector3] = [(-0.0825, 0.122, 0), (-0.0825, 0.06, 0), (-0.05, 0.05, 0.05), (0, 0, 0.05)]
    yield from _build_curved_tube("link4", link4_points, 0.044)
    yield from _build_joint_housing("link4", (0, 0, 0), (0, 0, 1), 0.053, 0.108)


def _build_wrist_meshes() -> Iterator[VisualMesh]:
    """Yield links 5 to 7."""
    forearm_profile = [(0.056, -0.259), (0.055, -0.22), (0.048, -0.18), (0.03, -0.155)]
    yield VisualMesh("link5", "white", build_revolution(forearm_profile, SIDE_COUNT))
    forearm_path = sample_bezier([(0, 0.01, -0.23), (0, 0.02, -0.15), (0, 0.07, -0.13), (0, 0.07, 0)], 7)
    yield VisualMesh("link5", "white", build_tube(forearm_path, 0.033, SIDE_COUNT))
    yield from _build_joint_housing("link5", (0, 0.035, 0), (0, 1, 0), 0.045, 0.075)
    yield from _build_joint_housing("link6", (0, 0, -0.035), (0, 0, 1), 0.045, 0.085)
    yield from _build_joint_housing("link6", (0.088, -0.052, 0), (0, 1, 0), 0.044, 0.11)
    bridge = build_box((0.088, 0.07, 0.066), 0.012, 0.012, 2)
    yield VisualMesh("link6", "white", bridge.apply_transform((0.044, 0, 0)))
    yield VisualMesh("link7", "white", build_revolution([(0.044, 0.055), (0.044, 0.085), (0.04, 0.092)], SIDE_COUNT))
    yield VisualMesh("link7", "steel", build_revolution([(0.0315, 0.09), (0.0315, 0.107)], SIDE_COUNT))


def build_arm_meshes() -> list[VisualMesh]:
    """Return the meshes of the base and the seven links."""
    return [*_build_base_meshes(), *_build_upper_arm_meshes(), *_build_wrist_meshes()]
