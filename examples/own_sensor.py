"""A sensor is a calibration file. This one is a softer GelSight without markers."""

import tempfile
from dataclasses import replace
from pathlib import Path

import gymnasium as gym

import touchgym  # noqa: F401  (registers the envs)
from touchgym.tactile.calibration import load_calibration, save_calibration

with tempfile.TemporaryDirectory() as directory:
    path = Path(directory, "soft.json")
    save_calibration(replace(load_calibration("gelsight"), stiffness=3e7, markers=[]), path)
    for sensor in ("gelsight", path):
        env = gym.make("touchgym/UsbInsert-v0", sensor=sensor, tactile_field=True, start="grasped", cameras=())
        obs, _ = env.reset(seed=0)
        depth_mm = 1000 * obs["tactile_field"][..., 0].max()
        print(f"{Path(sensor).stem}: indentation of {depth_mm:.2f} mm")
