"""`touchgym cloth predict` on raw simulated frames of unseen garments, from three models of camera at random poses.

A grasp counts as valid if the four geometric criteria hold at the returned position and orientation.
"""

import math
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from recording import save_results, summarize_proportion, summarize_values
from scipy.spatial.transform import Rotation

from touchgym.envs.cloth.labels import SUCCESS_THRESHOLD, Labels
from touchgym.envs.cloth.lenses import DistortedCamera, make_roll_rotation
from touchgym.envs.cloth.views import ClothViewRenderer, rotate_drape
from touchgym.policies.affordance.settings import GARMENT_POLICY, MIN_GRASP_SCORE
from touchgym.render.camera import compute_look_rotation
from touchgym.studies.cloth.calibration import ChosenPixels
from touchgym.studies.cloth.garment_frames import GARMENT_CYCLE, SimulatedFrame, make_varied_drape, simulate_frame
from touchgym.studies.cloth.prediction import GRIPPER_AXES, GraspPrediction, GraspPredictor
from touchgym.studies.cloth.prediction_files import predict_files

DRAPE_COUNT = 60
VIEW_COUNT = 16
TIMED_FRAME_COUNT = 12
BOOTSTRAP_COUNT = 1000


@dataclass(frozen=True)
class CameraModel:
    size: tuple[int, int]
    focal: float
    principal_point: tuple[float, float]
    distortion: tuple[float, ...] = ()


CAMERA_MODELS = (
    CameraModel((576, 640), 504, (325, 330), (-0.2, 0.05, 0.001, -0.001)),  # like an Azure Kinect's narrow mode
    CameraModel((480, 848), 610, (420, 243)),  # like a RealSense D415
    CameraModel((424, 512), 365, (258, 206)),  # like a Kinect v2
)
FULL_HD_MODEL = CameraModel((1080, 1920), 915, (957, 551))


@dataclass(frozen=True)
class Trial:
    drape: int
    score: float
    failure: str | None
    is_on_cloth: bool
    has_valid_grasp: bool

    @property
    def is_valid(self) -> bool:
        return self.failure is None


def render_frame(renderer: ClothViewRenderer, model: CameraModel, rng: np.random.Generator) -> SimulatedFrame:
    """The camera is as near as shows the whole drape, or up to half as far again, and is aimed up to 0.2 m off it."""
    vertices = rotate_drape(renderer.surface.vertices, rng.uniform(0, 2 * np.pi))
    height = -vertices[:, 2].min()
    distance = max(0.6, (height + 0.25) * model.focal / model.size[0]) * rng.uniform(1, 1.5)
    elevation = rng.uniform(-0.15, 0.5)
    forward = np.array([0, math.cos(elevation), -math.sin(elevation)])
    position = np.array([rng.uniform(-0.2, 0.2), 0, -height / 2]) - distance * forward
    rotation = compute_look_rotation(forward) @ make_roll_rotation(rng.uniform(-0.1, 0.1))
    focal = (model.focal, model.focal)
    camera = DistortedCamera(
        position, rotation, model.size, focal, principal_point=model.principal_point, distortion=model.distortion
    )
    return simulate_frame(renderer, vertices, camera, rng)


def predict_frame(predictor: GraspPredictor, frame: SimulatedFrame, depth: np.ndarray) -> GraspPrediction:
    return predictor.predict_grasp(depth, frame.lens.matrix, frame.grip_pixel, distortion=frame.lens.distortion)


def find_failure(labels: Labels) -> str | None:
    """Return the first criterion that the one grasp of `labels` fails, or None if it is valid."""
    criteria = {
        "not an edge": labels.edge >= SUCCESS_THRESHOLD,
        "a second layer": labels.single_layer,
        "a finger collides": labels.no_collision,
        "unreachable": labels.reachable,
    }
    return next((name for name, is_met in criteria.items() if not is_met.item()), None)


def run_trial(predictor: GraspPredictor, renderer: ClothViewRenderer, frame: SimulatedFrame, drape: int) -> Trial:
    prediction = predict_frame(predictor, frame, frame.depth)
    if prediction.position is None or prediction.orientation is None:
        return Trial(drape, prediction.score, "no pixel", False, frame.has_valid_grasp(renderer.labeller, np.eye(3)))
    rotation = Rotation.from_quat(prediction.orientation, scalar_first=True).as_matrix() @ GRIPPER_AXES.T
    failure = find_failure(frame.compute_labels(renderer.labeller, rotation, prediction.position[None] @ rotation))
    has_valid_grasp = frame.has_valid_grasp(renderer.labeller, rotation)
    return Trial(drape, prediction.score, failure, bool(frame.view.mask[prediction.pixel]), has_valid_grasp)


def collect_pixels(trials: list[Trial]) -> ChosenPixels:
    names = ("score", "is_valid", "has_valid_grasp")
    return ChosenPixels(*(np.array([getattr(trial, name) for trial in trials]) for name in names))


def summarize_flags(flags: list[bool]) -> dict[str, object]:
    return summarize_proportion(sum(flags), max(len(flags), 1))


def summarize_trials(trials: list[Trial]) -> dict[str, object]:
    graspable = [trial for trial in trials if trial.has_valid_grasp]
    confident = [trial for trial in trials if trial.score >= MIN_GRASP_SCORE]
    views_by_drape = [
        [trial for trial in trials if trial.drape == drape] for drape in {trial.drape for trial in trials}
    ]
    best_views = [
        max(views, key=lambda trial: trial.score)
        for views in views_by_drape
        if any(trial.has_valid_grasp for trial in views)
    ]
    rng = np.random.default_rng(0)
    resampled_errors = [
        collect_pixels([trial for index in indices for trial in views_by_drape[index]]).compute_calibration_error()
        for indices in rng.integers(len(views_by_drape), size=(BOOTSTRAP_COUNT, len(views_by_drape)))
    ]
    return {
        "best pixel valid, where one is": summarize_flags([trial.is_valid for trial in graspable]),
        "failures, where one is": Counter(trial.failure for trial in graspable if not trial.is_valid),
        "a grasp returned and valid, where one is": summarize_flags(
            [trial.is_valid and trial.score >= MIN_GRASP_SCORE for trial in graspable]
        ),
        "returned grasps that are valid": summarize_flags([trial.is_valid for trial in confident]),
        "returned grasps on the cloth": summarize_flags([trial.is_on_cloth for trial in confident]),
        "best view of a drape valid, where one is": summarize_flags([trial.is_valid for trial in best_views]),
        "confident on views without a valid grasp": summarize_flags(
            [trial.score >= MIN_GRASP_SCORE for trial in trials if not trial.has_valid_grasp]
        ),
        "scored 0.5 or more on those views": summarize_flags(
            [trial.score >= 0.5 for trial in trials if not trial.has_valid_grasp]
        ),
        "expected calibration error": round(collect_pixels(trials).compute_calibration_error(), 3),
        "its 95% interval, resampling drapes": np.percentile(resampled_errors, (2.5, 97.5)).round(3).tolist(),
    }


def measure_speed(predictor: GraspPredictor, renderers: list[ClothViewRenderer]) -> dict[str, object]:
    """Return the CPU milliseconds for a 1080 x 1920 frame: as an array, and from a PNG to both output files."""
    rng = np.random.default_rng(0)
    array_times = []
    file_times = []
    for renderer in renderers[: TIMED_FRAME_COUNT + 1]:
        frame = render_frame(renderer, FULL_HD_MODEL, rng)
        millimetres = np.rint(1000 * frame.depth).astype(np.uint16)
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "depth.png")
            cv2.imwrite(str(path), millimetres)
            start_time = time.process_time()
            predict_frame(predictor, frame, millimetres)
            middle_time = time.process_time()
            predict_files(path, Path(directory, "out"), lambda depth, _, f=frame: predict_frame(predictor, f, depth))
            array_times.append(1000 * (middle_time - start_time))
            file_times.append(1000 * (time.process_time() - middle_time))
    return {"from an array": summarize_values(array_times[1:]), "with files": summarize_values(file_times[1:])}


def main(policy: str) -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    predictor = GraspPredictor(policy, min_score=0)
    renderers = [ClothViewRenderer(make_varied_drape(seed, seed)) for seed in range(DRAPE_COUNT)]
    trials = []
    for drape, renderer in enumerate(renderers):
        rng = np.random.default_rng([drape, 2])
        for view in range(VIEW_COUNT):
            frame = render_frame(renderer, CAMERA_MODELS[view % len(CAMERA_MODELS)], rng)
            trials.append(run_trial(predictor, renderer, frame, drape))
    results = {"all": summarize_trials(trials)}
    for index, name in enumerate(GARMENT_CYCLE):
        results[name] = summarize_trials([trial for trial in trials if trial.drape % len(GARMENT_CYCLE) == index])
    results["CPU ms for 1080 x 1920"] = measure_speed(predictor, renderers)
    save_results(__file__, results)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else GARMENT_POLICY)
