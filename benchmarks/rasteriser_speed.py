"""Our rasteriser against MuJoCo's renderer on OSMesa: the same triangles and cameras, along an expert episode.

Both shade smoothly, without antialiasing. We always cast shadows; MuJoCo is timed with one shadow map of the size of
each of our two, and also with none. Each frame is timed from MuJoCo's state to a NumPy image.
"""

import os

os.environ["MUJOCO_GL"] = "osmesa"

from collections.abc import Callable
from functools import partial

import gymnasium as gym
import mujoco
import numpy as np
from recording import compare_rates, save_results, time_call

import touchgym
from touchgym.studies.rollout.episode_loop import run_episode


def compare_renderers(camera: str, size: tuple[int, int]) -> dict[str, object]:
    env = gym.make("touchgym/UsbInsert-v0", cameras=(camera,), image_size=size, sensor=None)
    physics = env.unwrapped.backend.physics
    our_renderer = env.unwrapped.backend.renderer
    states = [physics.get_state() for _ in run_episode(env, touchgym.expert(env), 0)][::5]
    physics.model.vis.quality.offsamples = 0
    physics.model.vis.quality.shadowsize = max(round(1.25 * max(size)), 128)
    mujoco_renderer = mujoco.Renderer(physics.model, *size)

    def render_ours() -> np.ndarray:
        our_renderer.update_poses()
        return our_renderer.render_cameras()[f"camera_{camera}"]

    def render_mujoco() -> np.ndarray:
        mujoco_renderer.update_scene(physics.data, camera)
        return mujoco_renderer.render()

    def measure_frame_rate(render_frame: Callable[[], np.ndarray]) -> float:
        total_seconds = 0.0
        for state in states:
            physics.set_state(state)
            total_seconds += time_call(render_frame)
        return len(states) / total_seconds

    results: dict[str, object] = {}
    for has_shadows in (True, False):
        mujoco_renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = has_shadows
        assert render_mujoco().std() > 10, "MuJoCo's frame is blank"
        name = f"{camera} {size[0]} x {size[1]}, MuJoCo {'with' if has_shadows else 'without'} shadows"
        results[name] = compare_rates(
            partial(measure_frame_rate, render_ours), partial(measure_frame_rate, render_mujoco), "frames/s"
        )
    mujoco_renderer.close()
    return results


if __name__ == "__main__":
    results: dict[str, object] = {}
    for size in ((96, 96), (400, 480)):
        for camera in ("wrist", "front"):
            results |= compare_renderers(camera, size)
    save_results(__file__, results)
