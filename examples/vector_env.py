"""Step eight envs at once, on every core."""

import gymnasium as gym

import touchgym  # noqa: F401  (registers the envs)

if __name__ == "__main__":  # macOS and Windows start workers by importing this file
    envs = gym.make_vec("touchgym/UsbInsert-v0", num_envs=8, randomize="train")
    obs, info = envs.reset(seed=0)
    for _ in range(20):
        obs, rewards, terminated, truncated, info = envs.step(envs.action_space.sample())
    print({name: array.shape for name, array in obs.items()})
    envs.close()
