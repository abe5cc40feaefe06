"""Evaluate and collect in your own Gymnasium env, through your own wrapper.

From a shell: touchgym eval expert --task own_task.py:mylab/Reach-v0 --wrappers own_task.py:add_sensor_noise
"""

import tempfile

import gymnasium as gym
import numpy as np

import touchgym
from touchgym.studies.collect import collect
from touchgym.studies.evaluation import evaluate


class ReachEnv(gym.Env):
    """Move a point to the origin. The observation is its position."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (2,), np.float64)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2)
        return self.position, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.position = self.position + 0.1 * np.clip(action, -1, 1)
        distance = float(np.linalg.norm(self.position))
        is_success = distance < 0.02
        return self.position, -distance, is_success, False, {"is_success": is_success, "distance": distance}


def add_sensor_noise(env: gym.Env) -> gym.Env:
    return gym.wrappers.TransformObservation(env, lambda obs: obs + env.np_random.normal(0, 0.1, 2), None)


def follow_observation(obs: np.ndarray) -> np.ndarray:
    return -10 * obs


gym.register("mylab/Reach-v0", ReachEnv, max_episode_steps=30)
touchgym.declare_task(
    "mylab/Reach-v0",
    touchgym.TaskDeclaration(
        expert=lambda env: lambda obs: -10 * env.position,
        metrics=[touchgym.Metric("final_distance", info_key="distance", unit="m")],
        episodes=50,
    ),
)

if __name__ == "__main__":
    wrappers = [add_sensor_noise]
    results = evaluate(follow_observation, "mylab/Reach-v0", against="expert", wrappers=wrappers, first_seed=10_000)
    results.report.show()
    with tempfile.TemporaryDirectory() as directory:
        summaries = collect("mylab/Reach-v0", directory, 3, policy=follow_observation, workers=1)
    print("collected:", *(summary["outcome"] for summary in summaries))
