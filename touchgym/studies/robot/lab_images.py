"""A lab's camera images, each beside the simulator's image for the same camera."""

from collections.abc import Iterator, Sequence

import gymnasium as gym
import numpy as np

from touchgym.envs.connector.options import CAMERA_NAMES
from touchgym.envs.connector.twin import Twin
from touchgym.sim2real.backends.frame_processing import TactileProcessor, crop_to_aspect
from touchgym.sim2real.calibration.device_check import DeviceReport
from touchgym.sim2real.devices import Frame
from touchgym.sim2real.lab import Lab, TactileCameraConfig
from touchgym.sim2real.twin import build_twin_fields
from touchgym.studies.report.images import colorize_array, draw_label, fit_image
from touchgym.studies.report.video import TILE_SIZE


def compare_with_simulation(lab: Lab, reports: Sequence[DeviceReport]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each camera's key and comparison image. The simulated robots are in their initial state."""
    for report in reports:
        if report.frame is not None:
            real_image, simulated_image = _make_image_pair(lab, report.key, report.frame)
            real_tile = draw_label(fit_image(real_image, TILE_SIZE), report.key)
            simulated_tile = draw_label(fit_image(simulated_image, TILE_SIZE), "simulated")
            yield report.key, np.hstack([real_tile, simulated_tile])


def _make_image_pair(lab: Lab, key: str, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Return the real image and the simulated image of the camera at `key`."""
    config = lab.get_devices()[key]
    if isinstance(config, TactileCameraConfig):
        obs = _get_initial_observation("UsbInsert", sensor=config.sensor, tactile_size=TILE_SIZE, cameras=())
        return TactileProcessor(config, TILE_SIZE, computes_field=False)(frame)["tactile"], obs["tactile"]
    if key == "cloth.kinect":
        real_image = frame.colour if frame.depth is None else colorize_array("depth", frame.depth)
        return real_image, colorize_array("depth", _get_initial_observation("ClothUnfold")["depth"])
    name = key.rpartition(".")[2]
    twin = Twin(**build_twin_fields(lab.get_bench("usb"), TILE_SIZE))
    if name not in (*CAMERA_NAMES, *twin.cameras):  # a custom camera that is not calibrated yet
        name = "overview"
    obs = _get_initial_observation(
        "UsbInsert", cameras=name, image_size=TILE_SIZE, sensor=None, layout="fixed", twin=twin
    )
    return crop_to_aspect(frame.colour, TILE_SIZE), obs[f"camera_{name}"]


def _get_initial_observation(task_name: str, **options: object) -> dict[str, np.ndarray]:
    with gym.make(f"touchgym/{task_name}-v0", **options) as env:  # type: ignore[arg-type]
        obs, _ = env.reset(seed=0)
    return obs
