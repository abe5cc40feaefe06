"""The shipped drapes: the expert's success rate on them, and their diversity."""

import gymnasium as gym
import numpy as np
from recording import save_results, summarize_proportion

import touchgym
from touchgym.envs.cloth.bank import SPLITS, load_bank
from touchgym.envs.cloth.drape_metrics import compute_max_curl, compute_nearest_distances
from touchgym.envs.cloth.settings import TOWELS

GROUP_SIZE = 40  # drapes among which the nearest neighbour is found
GROUP_COUNT = 8


def does_expert_succeed(env: gym.Env, drape_index: int) -> bool:
    obs, info = env.reset(seed=drape_index, options={"drape": drape_index})
    expert = touchgym.expert(env)
    done = False
    while not done:
        obs, _, terminated, truncated, info = env.step(expert(obs))
        done = terminated or truncated
    return info["is_success"]


def measure_domain(domain: str) -> dict[str, object]:
    towel = TOWELS[domain]
    banks = {split: load_bank(domain, split) for split in SPLITS}
    success_counts = {}
    for split, bank in banks.items():
        env = gym.make("touchgym/ClothEdgeGrasp-v0", domain=domain, split=split)
        success_counts[split] = sum(does_expert_succeed(env, index) for index in range(len(bank)))
    drapes = np.concatenate(list(banks.values()))
    groups = np.split(drapes[: GROUP_SIZE * GROUP_COUNT], GROUP_COUNT)
    median_distances_mm = [np.median(compute_nearest_distances(towel, group)) * 1e3 for group in groups]
    curled_count = sum(compute_max_curl(towel, drape) > np.pi / 2 for drape in drapes)
    return {
        "expert": summarize_proportion(sum(success_counts.values()), len(drapes)),
        "expert_on_test": summarize_proportion(success_counts["test"], len(banks["test"])),
        "median_mm_to_nearest_in_each_40": np.round(median_distances_mm, 1).tolist(),
        "with_an_edge_curled_past_90_degrees": summarize_proportion(curled_count, len(drapes)),
    }


if __name__ == "__main__":
    save_results(__file__, {domain: measure_domain(domain) for domain in TOWELS})
