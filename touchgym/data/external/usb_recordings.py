"""Conversion of the USB paper's processed recordings, in the BeadSight and TactileACT layouts, to episodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import h5py
import numpy as np

from touchgym.config import validation
from touchgym.data.episodes import Episode
from touchgym.specs.usb_state import MOTION_HISTORY_STEPS
from touchgym.storage import hdf5
from touchgym.storage.migrations import Fields
from touchgym.storage.versions import get_package_versions

BEADSIGHT = "beadsight"


@dataclass(frozen=True)
class _Recording:
    """The arrays of one file, with images in RGB."""

    cameras: dict[str, np.ndarray]
    sensor: str | None
    tactile_observations: dict[str, np.ndarray]
    poses: np.ndarray  # (N, 4): x, y, z and gripper width
    goals: np.ndarray  # (N, 4)


def read_recording(path: Path, names: Mapping[str, str]) -> Episode:
    """Return the recording at `path` as an episode. `names` maps the file's camera names to new ones.

    A recording has no forces, rewards or outcome. The first two become NaN, and the outcome "success".
    """
    try:
        with h5py.File(path, "r") as file:
            recording = _read_arrays(path, file)
    except (OSError, KeyError) as error:
        raise ValueError(f"{path} is not a complete processed BeadSight or TactileACT recording: {error}") from None
    cameras = _rename_cameras(path, recording.cameras, names)
    images = {f"camera_{name}": frames for name, frames in cameras.items()} | recording.tactile_observations
    arrays = images | {"qpos": recording.poses, "action": recording.goals}
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1 or len(recording.poses) < 2:
        raise ValueError(f"{path} needs the same number of steps, two or more, in every array; it has {lengths}")
    env_kwargs: Fields = {
        "sensor": recording.sensor,
        "cameras": list(cameras),
        "action_mode": "absolute",
        **_get_size_options(path, images),
        "tactile_field": "tactile_field" in images,
    }
    goals = recording.goals[:-1]  # the last action led to no stored observation
    step_count = len(goals)
    return Episode(
        env_id="touchgym/UsbInsert-v0",
        env_kwargs=env_kwargs,
        seed=None,
        outcome="success",
        observations=images | {"state": _compute_states(recording.poses)},
        actions=goals,
        goals=goals,
        forces=np.full((step_count, 3), np.nan),
        rewards=np.full(step_count, np.nan),
        terminated=np.arange(step_count) == step_count - 1,
        truncated=np.zeros(step_count, bool),
        versions=get_package_versions(),
    )


def swap_red_and_blue(frames: np.ndarray) -> np.ndarray:
    """Convert between RGB and the BGR of these recordings."""
    if not frames.size:
        return frames
    return cv2.cvtColor(frames.reshape(1, -1, 3), cv2.COLOR_BGR2RGB).reshape(frames.shape)


def _read_arrays(path: Path, file: h5py.File) -> _Recording:
    images = {name: _read_rgb_frames(path, dataset) for name, dataset in file["observations/images"].items()}
    gelsight_group = file.get("observations/gelsight", {})
    if "raw_image" in gelsight_group:
        images["gelsight"] = _read_rgb_frames(path, gelsight_group["raw_image"])
    has_field = "depth_strain_image" in gelsight_group

    sensor = None
    if BEADSIGHT in images:
        sensor = BEADSIGHT
    elif has_field or "gelsight" in images:
        sensor = "gelsight"
    tactile_observations = {}
    if sensor in images:
        tactile_observations["tactile"] = images.pop(sensor)
    if has_field:
        tactile_observations["tactile_field"] = gelsight_group["depth_strain_image"][()].astype(np.float32)

    poses = _read_position_and_width(path, file["observations/qpos"])
    goals = _read_position_and_width(path, file["action"])
    return _Recording(images, sensor, tactile_observations, poses, goals)


def _read_rgb_frames(path: Path, dataset: h5py.Dataset) -> np.ndarray:
    if dataset.ndim != 4 or dataset.shape[3] != 3 or dataset.dtype != np.uint8:
        raise ValueError(f"{path}: {dataset.name} must be N x H x W x 3 uint8, not {dataset.shape} {dataset.dtype}")
    return swap_red_and_blue(hdf5.read_array(dataset))


def _read_position_and_width(path: Path, dataset: h5py.Dataset) -> np.ndarray:
    if dataset.ndim != 2 or dataset.shape[1] not in (4, 7):
        raise ValueError(f"{path}: {dataset.name} must be N x 4, or N x 7 with rotation, not {dataset.shape}")
    return dataset[()][:, [0, 1, 2, -1]].astype(np.float32)


def _rename_cameras(
    path: Path, cameras: Mapping[str, np.ndarray], new_names: Mapping[str, str]
) -> dict[str, np.ndarray]:
    for name in new_names:
        validation.validate_choice(f"camera in {path.name},", name, cameras)
    renamed = {new_names.get(name, name): frames for name, frames in cameras.items()}
    if len(renamed) < len(cameras):
        raise ValueError(f"with names {dict(new_names)}, two cameras would have the same name")
    return renamed


def _get_size_options(path: Path, images: Mapping[str, np.ndarray]) -> dict[str, tuple[int, ...]]:
    """Return the env options `image_size` and `tactile_size`, each only if `images` has such an observation."""
    options = {}
    for option, key_prefix in (("image_size", "camera"), ("tactile_size", "tactile")):
        sizes = {frames.shape[1:3] for key, frames in images.items() if key.startswith(key_prefix)}
        if len(sizes) > 1:
            raise ValueError(f"{path} has {key_prefix} images of different sizes: {sorted(sizes)}")
        if sizes:
            options[option] = sizes.pop()
    return options


def _compute_states(poses: np.ndarray) -> np.ndarray:
    """Return the `state` observations: each pose, then the latest displacements, newest first."""
    positions = poses[:, :3]
    padding = np.repeat(positions[:1], MOTION_HISTORY_STEPS, axis=0)
    displacements = np.diff(positions, axis=0, prepend=padding)
    history = [
        displacements[MOTION_HISTORY_STEPS - 1 - age : len(displacements) - age] for age in range(MOTION_HISTORY_STEPS)
    ]
    return np.hstack([poses, *history], dtype=np.float32)
