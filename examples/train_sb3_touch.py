"""Stable-Baselines3's PPO learns to seat a plug whose pose in the hand only the tactile field shows.

    python examples/train_sb3_touch.py --demonstrations 1500 --cloning-steps 8000 --steps 150000

It clones the expert's demonstrations, and then improves on them from the env's reward.
"""

import shlex
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch
import tyro
from scipy.spatial.transform import Rotation
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn

import touchgym

ENV_OPTIONS = {
    "scenario": "occluded",
    "action_mode": "absolute",
    "cameras": "wrist",
    "image_size": (64, 64),
    "antialias": True,
    "tactile_size": (24, 32),
    "tactile_field": True,
    "reward": "dense",
}
ENV_COUNT = 8
MAX_ROLLOUT_STEPS = 256
DISCOUNT = 0.97
ACTION_UNITS = np.array([0.02, 0.02, 0.02, 0.2, 0.2, 0.2])  # m and rad
EXPLORATION = (0.05, 0.05, 0.12, 0.08, 0.08, 0.08)  # standard deviations, in action units
DEMONSTRATION_NOISE = 0.06  # in action units; it makes the expert show how to recover
FIRST_TRAINING_SEED = 1_000_000  # above the test and tuning seeds


class Demonstrations(NamedTuple):
    observations: dict[str, np.ndarray]
    actions: Tensor
    returns: Tensor


class RelativeGoal(gym.Wrapper):
    """Actions are offsets from the measured pose, so that exploration noise does not accumulate in the goal.

    It observes the wrist camera, both fingers' fields, and the pose with the wrench.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.action_space = gym.spaces.Box(-2, 2, (6,))
        self.observation_space = gym.spaces.Dict(
            camera=env.observation_space["camera_wrist"],
            touch=gym.spaces.Box(-np.inf, np.inf, (6, *ENV_OPTIONS["tactile_size"])),
            vector=gym.spaces.Box(-np.inf, np.inf, (12,)),
        )

    def reset(self, **kwargs):
        obs, info = self.env.reset(**kwargs)
        return self._convert_observation(obs), info

    def step(self, action):
        obs, *outcome = self.env.step(np.append(self._pose + action * ACTION_UNITS, 0))
        return self._convert_observation(obs), *outcome

    def encode_goal(self, goal: np.ndarray) -> np.ndarray:
        return (goal[:6] - self._pose) / ACTION_UNITS

    def _convert_observation(self, obs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        state = obs["state"]
        self._pose = np.append(state[:3], Rotation.from_quat(state[3:7], scalar_first=True).as_rotvec())
        fields = np.concatenate([obs["tactile_field_left"], obs["tactile_field_right"]], 2)
        vector = np.append(self._pose, obs["wrench"]).astype(np.float32)
        return {"camera": obs["camera_wrist"], "touch": fields.transpose(2, 0, 1), "vector": vector}


def make_encoder(channel_count: int, patch_size: int, patch_count: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channel_count, 32, patch_size, patch_size),
        nn.GroupNorm(1, 32),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3, 2, 1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(64 * patch_count // 4, 96),
        nn.LayerNorm(96),
    )


class TouchExtractor(BaseFeaturesExtractor):
    def __init__(self, space: gym.spaces.Dict) -> None:
        super().__init__(space, 2 * 96 + 12)
        self.camera = make_encoder(3, 8, 8 * 8)
        self.touch = make_encoder(6, 4, 6 * 8)

    def forward(self, obs: dict[str, Tensor]) -> Tensor:
        return torch.cat([self.camera(obs["camera"] - 0.5), self.touch(obs["touch"]), obs["vector"]], 1)


def make_env() -> RelativeGoal:
    return RelativeGoal(gym.make("touchgym/ConnectorInsert-v0", **ENV_OPTIONS))


def collect_demonstrations(episode_count: int, rng: np.random.Generator) -> Demonstrations:
    """Run the expert with noise on the executed actions, and label each step with its own action."""
    env = make_env()
    expert = touchgym.expert(env)
    observations = []
    actions = []
    returns = []
    for seed in rng.integers(FIRST_TRAINING_SEED, 2**62, episode_count):
        obs, _ = env.reset(seed=int(seed))
        rewards = []
        is_done = False
        while not is_done:
            observations.append(obs)
            actions.append(env.encode_goal(expert(obs)))
            noise = rng.normal(0, DEMONSTRATION_NOISE * rng.integers(2), 6)
            obs, reward, terminated, truncated, _ = env.step(actions[-1] + noise)
            rewards.append(reward)
            is_done = terminated or truncated
        returns.extend(np.polyval(rewards[index:][::-1], DISCOUNT) for index in range(len(rewards)))
    stacked = {key: np.stack([each[key] for each in observations]) for key in obs}
    return Demonstrations(stacked, torch.tensor(np.array(actions)).float(), torch.tensor(returns).float())


def clone_expert(model: PPO, demonstrations: Demonstrations, step_count: int) -> None:
    """Fit the normalization statistics, the mean action and the value function to `demonstrations`."""
    normalizer = model.get_vec_normalize_env()
    for key, statistics in normalizer.obs_rms.items():
        statistics.update(demonstrations.observations[key])
    policy = model.policy
    inputs, _ = policy.obs_to_tensor(normalizer.normalize_obs(demonstrations.observations))
    optimizer = torch.optim.AdamW(policy.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, step_count, pct_start=0.1)
    for _ in range(step_count):
        indices = torch.randint(len(demonstrations.actions), (64,))
        batch = {key: values[indices] for key, values in inputs.items()}
        actions, values, _ = policy(batch, deterministic=True)
        action_loss = nn.functional.l1_loss(actions, demonstrations.actions[indices])
        value_loss = nn.functional.mse_loss(values[:, 0], demonstrations.returns[indices])
        optimizer.zero_grad()
        (action_loss + 0.1 * value_loss).backward()
        optimizer.step()
        schedule.step()
    policy.features_extractor.requires_grad_(False)  # PPO's noisy gradients would degrade the encoders


def make_model(seed: int, rollout_steps: int) -> PPO:
    envs = VecNormalize(
        make_vec_env(make_env, ENV_COUNT), training=False, norm_reward=False, norm_obs_keys=["touch", "vector"]
    )
    model = PPO(
        "MultiInputPolicy",
        envs,
        n_steps=rollout_steps,
        batch_size=256,
        n_epochs=4,
        gamma=DISCOUNT,
        gae_lambda=0.8,
        learning_rate=lambda remaining_fraction: 1e-4 * remaining_fraction,
        target_kl=0.1,
        policy_kwargs={
            "features_extractor_class": TouchExtractor,
            "net_arch": {"pi": [256, 256], "vf": [128, 128]},
            "activation_fn": nn.GELU,
            "ortho_init": False,
        },
        seed=FIRST_TRAINING_SEED + ENV_COUNT * seed,  # its envs take consecutive seeds
        stats_window_size=400,
        device="cpu",
    )
    with torch.no_grad():
        model.policy.log_std[:] = torch.tensor(EXPLORATION).log()
    return model


def save_model(model: PPO, path: Path) -> None:
    model.save(path)
    model.get_vec_normalize_env().save(path.with_name(f"{path.stem}_vecnormalize.pkl"))


def main(
    out: Path = Path("runs/ppo-touch"),
    demonstrations: int = 4,
    cloning_steps: int = 20,
    steps: int = 256,
    seed: int = 0,
) -> None:
    """Write cloned.zip, model.zip and PPO's progress.csv into a new directory. The defaults are too few to learn."""
    out.mkdir(parents=True)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    model = make_model(seed, min(MAX_ROLLOUT_STEPS, steps // ENV_COUNT))
    clone_expert(model, collect_demonstrations(demonstrations, np.random.default_rng(seed)), cloning_steps)
    save_model(model, out / "cloned.zip")
    model.set_logger(configure(str(out), ["stdout", "csv"]))
    model.learn(steps)
    save_model(model, out / "model.zip")
    env_flags = ["--task", "ConnectorInsert-v0", "--env", *(f"{name}={value}" for name, value in ENV_OPTIONS.items())]
    print("touchgym eval", shlex.join([str(out / "model.zip"), *env_flags, "--wrappers", f"{__file__}:RelativeGoal"]))


if __name__ == "__main__":
    tyro.cli(main)
