"""Stable-Baselines3's PPO learns to seat a plug that starts in the hand, and to release it. The env needs no wrapper.

    python examples/train_sb3.py --steps 80000

It observes only the robot's own state, in the USB paper's fixed layout.
"""

import csv
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
import tyro
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

import touchgym  # noqa: F401  (registers the envs)
from touchgym.studies.report import Chart, draw_chart

ENV_ID = "touchgym/UsbInsert-v0"
ENV_COUNT = 8
ROLLOUT_STEPS = 128
ENV_OPTIONS = {
    "start": "grasped",
    "layout": "fixed",
    "reward": "dense",
    "action_noise": 0.0025,
    "cameras": (),
    "sensor": None,
}
SEATED_POSITION = (0.55, 0.05, 0.048)  # m; the approximate tool position with the plug seated, in the fixed layout


class ScaledStateExtractor(BaseFeaturesExtractor):
    """Rescales the state, which is in metres, because success depends on errors of a millimetre."""

    def __init__(self, space: gym.spaces.Dict) -> None:
        super().__init__(space, 16)

    def forward(self, obs: dict[str, torch.Tensor]) -> torch.Tensor:
        state = obs["state"]
        offset = state[:, :3] - state.new_tensor(SEATED_POSITION)
        offsets = [offset / scale for scale in (0.03, 0.008, 0.002)]
        gripper_width = (state[:, 3:4] - 0.007) / 0.003
        motion = state[:, 4:10] / 0.005
        return torch.cat([*offsets, gripper_width, motion], 1).tanh()


def main(out: Path = Path("runs/ppo"), steps: int = 2048, seed: int = 0) -> None:
    """Write model.zip and its learning curve into a new directory. The default steps are too few to learn."""
    out.mkdir(parents=True)
    torch.set_num_threads(1)
    envs = make_vec_env(lambda: gym.make(ENV_ID, max_episode_steps=50, **ENV_OPTIONS), ENV_COUNT)
    model = PPO(
        "MultiInputPolicy",
        envs,
        n_steps=ROLLOUT_STEPS,
        batch_size=256,
        n_epochs=8,
        gamma=0.9,
        gae_lambda=0.9,
        learning_rate=6e-4,
        policy_kwargs={"features_extractor_class": ScaledStateExtractor},
        seed=10_000 + ENV_COUNT * seed,  # its envs take consecutive seeds, above the test seeds
    )
    with torch.no_grad():  # An action of 1 is 50 mm. One of 0 opens the hand, which it must also sometimes try.
        model.policy.action_net.bias[3] = -1.8
        model.policy.log_std[:] = torch.tensor([0.06, 0.06, 0.15, 1.0]).log()
    curve = []
    while model.num_timesteps < steps:
        interval_steps = min(8 * ENV_COUNT * ROLLOUT_STEPS, steps - model.num_timesteps)
        model.learn(interval_steps, reset_num_timesteps=False)
        success_rate = float(np.mean(model.ep_success_buffer))
        curve.append((model.num_timesteps, success_rate))
        print(f"{model.num_timesteps:,} steps: {success_rate:.0%} of the last 100 episodes succeeded", flush=True)
    model.save(out / "model.zip")
    with (out / "curve.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("steps", "success"), *curve])
    points = [(step, rate, rate, rate) for step, rate in curve]  # x, y, and an interval of zero width
    chart = Chart("PPO", "steps", "success while exploring", {"PPO": points})
    (out / "curve.png").write_bytes(draw_chart(chart))
    flags = " ".join(f"'{name}={value}'" for name, value in ENV_OPTIONS.items())
    print(f"touchgym eval {out / 'model.zip'} --task UsbInsert-v0 --env {flags}")


if __name__ == "__main__":
    tyro.cli(main)
