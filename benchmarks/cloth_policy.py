"""The shipped affordance policy's speed, against the cloth paper's U-Net, and the time of `touchgym eval` with it."""

import tempfile
from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np
import torch
from recording import compare_rates, save_results, time_call, time_command

import touchgym
from touchgym.policies.affordance.networks import AffordanceNetwork
from touchgym.policies.affordance.policy import score_image
from touchgym.policies.affordance.settings import TRAINING_PRESETS


def measure_view_rate(score_depth: Callable[[np.ndarray], object], depth_images: list[np.ndarray]) -> float:
    return len(depth_images) / time_call(lambda: [score_depth(depth) for depth in depth_images])


def time_evaluation(episode_count: int) -> float:
    with tempfile.TemporaryDirectory() as directory:
        return round(time_command("eval", "cloth-affordance", "--episodes", episode_count, "--out", directory), 1)


def main() -> None:
    torch.set_num_threads(1)
    policy = touchgym.load_policy("cloth-affordance")
    env = gym.make(policy.env_id, **policy.env_kwargs, split="test")
    depth_images = [env.reset(seed=seed)[0]["depth"] for seed in range(200)]
    paper_config = TRAINING_PRESETS["paper"].model
    score_with_paper_network = partial(score_image, AffordanceNetwork(paper_config.network).eval(), paper_config)
    score_with_paper_network(depth_images[0])  # warm-up
    measure_ours = partial(measure_view_rate, policy.affordance, depth_images)
    measure_peer = partial(measure_view_rate, score_with_paper_network, depth_images[:5])
    results = {
        "scoring a view": compare_rates(measure_ours, measure_peer, "views/s"),
        "seconds for eval, with videos": {count: time_evaluation(count) for count in (100, 1000)},
    }
    save_results(__file__, results)


if __name__ == "__main__":
    main()
