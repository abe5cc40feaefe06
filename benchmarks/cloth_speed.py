"""Cloth views, labels and env steps against Blender's one-sample depth render, and against the reference labeller."""

import sys
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

import gymnasium as gym
import numpy as np
from recording import compare_rates, save_results, summarize_values, time_call

from touchgym.data.grasp_actions import TURN_ACTION, grasp_action
from touchgym.envs.cloth.bank import load_bank
from touchgym.envs.cloth.settings import RENDER_CONFIGS, TOWELS
from touchgym.envs.cloth.towel import Surface
from touchgym.envs.cloth.views import ClothViewRenderer, View, rotate_drape

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import render_blender_depth
from plain_labeller import plain_labels

IMAGE_SIZE = (256, 256)
VIEW_ANGLES = np.radians(np.arange(0, 360, 15))
EPISODE_SEEDS = count()


def measure_blender_rate(domain: str, vertices: np.ndarray) -> float:
    """Return Cycles' views per second on every core, with or without persistent data, whichever is faster."""
    camera = RENDER_CONFIGS[domain].camera
    with tempfile.TemporaryDirectory() as directory:
        _, view_seconds = render_blender_depth(Path(directory), vertices, TOWELS[domain].faces, camera, IMAGE_SIZE, 48)
    return 1 / min(view_seconds)


def measure_view_rate(domain: str, renderer: ClothViewRenderer) -> float:
    config = RENDER_CONFIGS[domain]
    camera = config.camera.to_pinhole_camera(IMAGE_SIZE)
    rng = np.random.default_rng(0)
    drapes = [rotate_drape(drape, angle) for drape in load_bank(domain, "test")[:20] for angle in VIEW_ANGLES]

    def render_views() -> None:
        for vertices in drapes:
            View(renderer, vertices, camera).compute_dataset_arrays(config.sensor, rng)

    return len(drapes) / time_call(render_views)


def measure_call_rate(env: gym.Env, operation: str) -> float:
    """Return the calls per second of `operation`, which is "reset", "turn" or "grasp"."""
    durations = []
    for _ in range(300):
        obs, _ = env.reset(seed=next(EPISODE_SEEDS))
        pixels = np.argwhere(obs["reach_mask"])
        action = TURN_ACTION
        if operation == "grasp" and len(pixels):
            row, column = pixels[len(pixels) // 2]
            action = grasp_action(row, column, IMAGE_SIZE)
        durations.append(time_call(env.reset if operation == "reset" else partial(env.step, action)))
    return len(durations) / sum(durations)


def compare_with_blender(domain: str) -> dict[str, object]:
    first_drape = load_bank(domain, "test")[0]
    surface = Surface.from_towel(TOWELS[domain], first_drape)
    renderer = ClothViewRenderer(surface, aim_error=RENDER_CONFIGS[domain].aim_error)
    env = gym.make("touchgym/ClothEdgeGrasp-v0", domain=domain, split="test")
    measure_call_rate(env, "grasp")  # warm-up
    measure_peer = partial(measure_blender_rate, domain, first_drape)
    measure_views = partial(measure_view_rate, domain, renderer)
    results: dict[str, object] = {
        f"{domain}: depth and all labels": compare_rates(measure_views, measure_peer, "views/s")
    }
    for operation in ("reset", "turn", "grasp"):
        measure_calls = partial(measure_call_rate, env, operation)
        results[f"{domain}: env {operation}"] = compare_rates(measure_calls, measure_peer, "calls/s")
    return results


def compare_with_reference_labeller() -> dict[str, object]:
    towel = TOWELS["source"]
    drapes = load_bank("source", "test")[:5]
    camera = RENDER_CONFIGS["source"].camera.to_pinhole_camera(IMAGE_SIZE)
    renderer = ClothViewRenderer(Surface.from_towel(towel, drapes[0]))
    speedups = []
    pixel_count = 0
    mismatch_count = 0
    for drape in drapes:
        view = View(renderer, drape, camera)
        surface = Surface.from_towel(towel, drape @ camera.rotation)
        points = np.array([view.get_grasp_point(*pixel) for pixel in np.argwhere(view.mask)]) @ camera.rotation
        start_time = time.perf_counter()
        reference_labels = plain_labels(surface, renderer.labeller.gripper, points)
        reference_seconds = time.perf_counter() - start_time
        compute_labels = partial(renderer.labeller, surface.vertices, points)
        speedups.append(reference_seconds / time_call(compute_labels, 20))
        mismatches = [reference_labels[name] != labels for name, labels in vars(compute_labels()).items()]
        pixel_count += len(points)
        mismatch_count += int(np.any(mismatches, axis=0).sum())
    return {"ratio": summarize_values(speedups), "pixels": pixel_count, "differing_pixels": mismatch_count}


if __name__ == "__main__":
    results = compare_with_blender("source") | compare_with_blender("target")
    results["labeller against the plain one"] = compare_with_reference_labeller()
    save_results(__file__, results)
