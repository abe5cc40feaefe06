"""The cloth paper's data collection loop: hang the cloth, turn it, and try grasps. It uses only the Gymnasium API."""

from collections.abc import Callable, Iterator
from itertools import count, islice

import gymnasium as gym
import numpy as np

from touchgym.cluster.jobs import Job
from touchgym.data.grasp_actions import TURN_ACTION, TURN_COUNT, grasp_action
from touchgym.data.grasps import Grasp
from touchgym.policies.affordance.settings import ExplorationConfig
from touchgym.policies.affordance.turning import find_best_pixel, suppress_neighbourhood

MAX_HANGS_WITHOUT_GRASP = 30

AffordanceFunction = Callable[[np.ndarray], np.ndarray]  # from a depth image to a score for each pixel


def generate_grasps(
    env: gym.Env, compute_affordance: AffordanceFunction, config: ExplorationConfig, seed: int, first_hang: int = 0
) -> Iterator[Grasp]:
    """Yield grasps indefinitely. Each is chosen and executed lazily, so it uses the network's current weights."""
    last_hang_with_grasp = first_hang - 1
    for hang in count(first_hang):
        if hang - last_hang_with_grasp > MAX_HANGS_WITHOUT_GRASP:
            raise ValueError(
                f"no reachable pixel passed exploring.minimum = {config.minimum:g} in {MAX_HANGS_WITHOUT_GRASP} hangs "
                "of the cloth; the grasps so far are kept. Lower it, or start from a better network"
            )
        for grasp in islice(_explore_hang(env, compute_affordance, config, Job(seed, hang)), config.each_hang):
            last_hang_with_grasp = hang
            yield grasp


def _explore_hang(
    env: gym.Env, compute_affordance: AffordanceFunction, config: ExplorationConfig, job: Job
) -> Iterator[Grasp]:
    """Yield the grasps of one episode, up to `config.each_view` at each rotation."""
    obs, _ = env.reset(seed=job.seed)
    rng = np.random.default_rng([job.seed, 1])
    for turn in range(TURN_COUNT):
        if turn:
            obs, _, terminated, truncated, _ = env.step(TURN_ACTION)
            if terminated or truncated:
                return
        tried_pixels: list[tuple[int, int]] = []
        while len(tried_pixels) < config.each_view:
            depth = obs["depth"]
            reach_mask = obs["reach_mask"] > 0
            scores = compute_affordance(depth) * reach_mask
            for tried_pixel in tried_pixels:
                suppress_neighbourhood(scores, tried_pixel)
            candidate_mask = (scores >= config.minimum) & (scores > 0)
            if not candidate_mask.any():
                break
            pixel = _choose_pixel(scores, candidate_mask, config.choice, rng)
            tried_pixels.append(pixel)
            obs, _, terminated, truncated, info = env.step(grasp_action(*pixel, depth.shape))
            if not info["grasped"]:  # a real robot stopped, so there is no outcome
                return
            yield Grasp(depth, reach_mask, pixel, bool(info["is_success"]), job.index, turn)
            if terminated or truncated:
                return


def _choose_pixel(
    scores: np.ndarray, candidate_mask: np.ndarray, strategy: str, rng: np.random.Generator
) -> tuple[int, int]:
    """Return the (row, column) to grasp. "mixed" picks the best or the most uncertain with equal probability."""
    if strategy == "best" or (strategy == "mixed" and rng.random() < 0.5):
        return find_best_pixel(scores)
    if strategy == "random":
        flat_index = int(rng.choice(np.flatnonzero(candidate_mask)))
        return divmod(flat_index, scores.shape[1])
    uncertainty = 1 - np.abs(scores - 0.5)
    return find_best_pixel(uncertainty * candidate_mask)
