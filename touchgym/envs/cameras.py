"""Conversion of a MuJoCo model's geoms and cameras to those of this package's rasteriser."""

import mujoco
import numpy as np

from touchgym.envs.camera_config import CameraConfig
from touchgym.render.camera import Camera, compute_look_rotation
from touchgym.render.scene import Scene
from touchgym.render.shapes import Mesh

VISIBLE_GROUP = 1  # the mesh geoms that cameras and tactile sensors observe
_OPENGL_AXIS_SIGNS = np.array([1.0, -1.0, -1.0])  # converts a rotation's columns between OpenGL's and OpenCV's axes


class MujocoScene(Scene):
    """A scene with one part for each visible geom of `model`, in order, then one for each of `extra_meshes`."""

    def __init__(self, model: mujoco.MjModel, extra_meshes: tuple[Mesh, ...] = ()) -> None:
        self.geoms = np.flatnonzero(model.geom_group == VISIBLE_GROUP)
        geom_meshes = [_get_compiled_mesh(model, mesh_id) for mesh_id in model.geom_dataid[self.geoms]]
        super().__init__([*geom_meshes, *extra_meshes])

    def update_poses(self, data: mujoco.MjData) -> None:
        self.position[: len(self.geoms)] = data.geom_xpos.take(self.geoms, 0)
        self.rotation[: len(self.geoms)] = data.geom_xmat.take(self.geoms, 0).reshape(-1, 3, 3)


def _get_compiled_mesh(model: mujoco.MjModel, mesh_id: int) -> Mesh:
    """Return a mesh of `model`, which must have one normal for each vertex."""
    vertex_count = model.mesh_vertnum[mesh_id]
    return Mesh(
        model.mesh_vert[model.mesh_vertadr[mesh_id] :][:vertex_count],
        model.mesh_normal[model.mesh_normaladr[mesh_id] :][:vertex_count],
        model.mesh_face[model.mesh_faceadr[mesh_id] :][: model.mesh_facenum[mesh_id]],
    )


def get_model_camera(model: mujoco.MjModel, data: mujoco.MjData, camera_id: int, size: tuple[int, int]) -> Camera:
    """Return a MuJoCo camera at its current pose, with its `fovy`, square pixels and a centred principal point."""
    rotation = data.cam_xmat[camera_id].reshape(3, 3) * _OPENGL_AXIS_SIGNS
    return Camera.make_pinhole(data.cam_xpos[camera_id], rotation, size, np.radians(model.cam_fovy[camera_id]))


def compute_config_rotation(config: CameraConfig) -> np.ndarray:
    """Return the rotation matrix from the camera's frame to its mount's."""
    if config.look_at is not None:
        return compute_look_rotation(np.subtract(config.look_at, config.position), config.up)
    quaternion = np.array(config.rotation)
    mujoco.mju_normalize4(quaternion)
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, quaternion)
    return rotation.reshape(3, 3)


def to_mujoco_quaternion(rotation: np.ndarray) -> np.ndarray:
    """Return the quaternion of a MuJoCo camera, from a rotation matrix with OpenCV's axes."""
    quaternion = np.empty(4)
    mujoco.mju_mat2Quat(quaternion, (rotation * _OPENGL_AXIS_SIGNS).ravel())
    return quaternion
