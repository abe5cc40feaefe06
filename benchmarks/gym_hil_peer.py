"""Print gym-hil's steps per second.

env_speed.py runs this in gym-hil's own Python, in a new process each time, because a second env in one process
renders blank frames, which is faster.
"""

import os
import sys
import time

os.environ["MUJOCO_GL"] = "osmesa"

import gym_hil  # noqa: F401
import gymnasium as gym

has_images = sys.argv[1] == "images"
env = gym.make("gym_hil/PandaPickCubeBase-v0", image_obs=has_images)
env.action_space.seed(0)
env.reset(seed=0)
env.step(env.action_space.sample() * 0)
step_count = 10 if has_images else 300
start_time = time.perf_counter()
for _ in range(step_count):
    obs, _, terminated, truncated, _ = env.step(env.action_space.sample() * 0.01)
    if terminated or truncated:
        env.reset()
print(step_count / (time.perf_counter() - start_time))
if has_images and not all(frame.shape == (128, 128, 3) and frame.std() > 10 for frame in obs["pixels"].values()):
    sys.exit("gym-hil's frames are blank")
