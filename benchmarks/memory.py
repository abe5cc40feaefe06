"""Resident memory of one env process with the default cameras and touch, and its growth over 500 resets."""

import gymnasium as gym
import psutil


def measure_resident_mb(env: gym.Env, episode_count: int) -> float:
    """Run five random steps after each of `episode_count` resets, and return the process's resident megabytes."""
    for seed in range(episode_count):
        env.reset(seed=seed)
        for _ in range(5):
            env.step(env.action_space.sample())
    return psutil.Process().memory_info().rss / 1e6


def main() -> None:
    env = gym.make("touchgym:touchgym/UsbInsert-v0", start="grasped", randomize="train")
    env.action_space.seed(0)
    initial_mb = measure_resident_mb(env, 50)
    final_mb = measure_resident_mb(env, 500)

    from recording import save_results  # last, because it loads scipy.stats, which the env does not

    save_results(__file__, {"resident_mb": round(initial_mb, 1), "growth_mb": round(final_mb - initial_mb, 2)})


if __name__ == "__main__":
    main()
