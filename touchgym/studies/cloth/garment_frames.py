"""Simulated raw frames of varied garments under random cameras, backgrounds and sensor faults, and their labels."""

import math
from dataclasses import astuple, dataclass

import cv2
import numpy as np

from touchgym.envs.cloth.drapes import make_drape, make_garment_drape
from touchgym.envs.cloth.garments import Garment, GarmentSampler, Hang
from touchgym.envs.cloth.labels import SUCCESS_THRESHOLD, GraspLabeller, Labels
from touchgym.envs.cloth.lenses import get_distortion, make_roll_rotation, project_points
from touchgym.envs.cloth.reach import compute_reach_mask
from touchgym.envs.cloth.scenery import sample_scenery
from touchgym.envs.cloth.settings import DepthSensor, SceneConfig
from touchgym.envs.cloth.towel import Surface, Towel
from touchgym.envs.cloth.views import ClothViewRenderer, View
from touchgym.policies.affordance.frames import ClothFrame, Lens
from touchgym.render.camera import Camera, compute_look_rotation

GARMENT_CYCLE = ("tshirt", "shorts", "towel")
DISTANCE_RANGE = (0.65, 1.8)  # m from the camera to the hanging axis
ELEVATION_RANGE = (-0.2, 0.55)  # rad of the camera above its target
MAX_ROLL = 0.15  # rad
PIXEL_SIZE_RANGE = (0.0018, 0.0036)  # m at the cloth; finer frames are subsampled to the network's pixels anyway
FRAME_MARGINS = (0.17, 0.06)  # m around the cloth: at its sides, and above and below it
NOISIEST_SENSOR = DepthSensor(baseline=0.06, grazing=0.5, noise=0.003, flying=1.0)
MEDIAN_FILTER_PROBABILITY = 0.2  # as a camera's own software may apply
GRIP_PIXEL_ERROR = 0.005  # m; the standard deviation of a user's choice


@dataclass(frozen=True)
class SimulatedFrame:
    depth: np.ndarray  # unmasked, with the sensor's faults
    lens: Lens
    grip_pixel: tuple[int, int]
    view: View
    vertices: np.ndarray  # of the drape, in the camera frame

    def compute_labels(self, labeller: GraspLabeller, rotation: np.ndarray, points: np.ndarray) -> Labels:
        """Label grasps at `points`. They are along `rotation`: the gripper's right, down and forward in the camera."""
        origin = self.vertices.mean(axis=0) @ rotation
        return labeller(self.vertices @ rotation - origin, points - origin)

    def has_valid_grasp(self, labeller: GraspLabeller, rotation: np.ndarray) -> bool:
        """Return whether a grasp along `rotation` is valid at any reachable pixel of the exact depth."""
        pixels = np.argwhere(compute_reach_mask(self.view.depth, self.view.camera))
        if not len(pixels):
            return False
        points = self.lens.compute_rays(pixels) * self.view.depth[tuple(pixels.T)][:, None]
        return bool((self.compute_labels(labeller, rotation, points @ rotation).affordance >= SUCCESS_THRESHOLD).any())

    def label_cloth_frame(self, labeller: GraspLabeller, frame: ClothFrame, mask: np.ndarray) -> np.ndarray:
        """Return the affordance at the measured point of each pixel of `frame` in `mask`, and 0 elsewhere."""
        affordance = np.zeros(mask.shape, np.float32)
        points = frame.compute_points(*np.nonzero(mask))
        affordance[mask] = self.compute_labels(labeller, frame.rotation, points).affordance
        return affordance


def make_varied_drape(index: int, seed: int) -> Surface:
    """Simulate the garment `index` of `GARMENT_CYCLE`, with a random cut, size, stiffness and held point."""
    name = GARMENT_CYCLE[index % len(GARMENT_CYCLE)]
    rng = np.random.default_rng([seed, 1])
    hang: Hang = "edge" if rng.random() < 0.4 else "anywhere"
    if name != "towel":
        garment = Garment(name, hang, scale=(0.65, 1.05), stiffness=2 ** rng.uniform(-0.5, 1.5), spacing=0.022)
        sampler = GarmentSampler(garment)
    else:
        aspect = rng.choice([1, rng.uniform(1, 1.8)])
        towel = Towel(size=rng.uniform(0.25, 0.55), aspect=aspect, stiffness=2 ** rng.uniform(-2.5, 1), mesh=25)
        if rng.random() < 0.5:
            return Surface.from_towel(towel, make_drape(towel, seed, "xpbd").vertices)
        sampler = GarmentSampler(Garment(hang=hang), towel)
    drape = make_garment_drape(sampler, seed)
    assert drape.mesh is not None
    return Surface.from_mesh(drape.mesh, drape.vertices)


def sample_camera(vertices: np.ndarray, rng: np.random.Generator) -> Camera:
    """Return a camera at a random pose and resolution, whose image is cropped to the drape and a margin."""
    height = -vertices[:, 2].min()
    distance = max(rng.uniform(*DISTANCE_RANGE), 0.8 * height)
    elevation = rng.uniform(*ELEVATION_RANGE)
    forward = np.array([0, math.cos(elevation), -math.sin(elevation)])
    position = np.array([0, 0, -height * rng.uniform(0.2, 0.7)]) - distance * forward
    rotation = compute_look_rotation(forward) @ make_roll_rotation(rng.uniform(-MAX_ROLL, MAX_ROLL))
    focal = distance / rng.uniform(*PIXEL_SIZE_RANGE)
    points = (vertices - position) @ rotation
    pixels = focal * points[:, :2] / points[:, 2:]
    margins = focal * np.array(FRAME_MARGINS) / distance
    left, top = pixels.min(axis=0) - margins
    width, image_height = np.ceil(np.ptp(pixels, axis=0) + 2 * margins).astype(int).tolist()
    return Camera(position, rotation, (image_height, width), (focal, focal), principal_point=(-left, -top))


def simulate_frame(
    renderer: ClothViewRenderer, vertices: np.ndarray, camera: Camera, rng: np.random.Generator
) -> SimulatedFrame:
    """Render a drape with its gripper, usually a wall, sometimes a table, and a sensor of random quality."""
    scene = SceneConfig(gripper=True, wall=rng.random() < 0.8, table=rng.random() < 0.5)
    view = View(renderer, vertices, camera, sample_scenery(scene, vertices, camera, rng))
    sensor = DepthSensor(*(rng.uniform(0, value) for value in astuple(NOISIEST_SENSOR)))
    depth = view.simulate_sensor_depth(sensor, rng)
    if rng.random() < MEDIAN_FILTER_PROBABILITY:
        depth = cv2.medianBlur(depth, 3)
    ((column, row),) = project_points(camera, rng.normal(0, GRIP_PIXEL_ERROR, (1, 3)))
    (fx, _, cx), (_, fy, cy), _ = camera.intrinsic_matrix
    camera_vertices = (vertices - camera.position) @ camera.rotation
    lens = Lens(fx, fy, cx, cy, get_distortion(camera).tolist())
    return SimulatedFrame(depth, lens, (round(row), round(column)), view, camera_vertices)
