"""The oracle is Stable-Baselines3's own stack of vector wrappers."""

from collections import OrderedDict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml
from helpers import NO_IMAGE_OPTIONS, USB
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from touchgym.studies.evaluation import evaluate

STEP_COUNT = 5
CAMERA = {"sensor": None, "cameras": ("wrist",), "image_size": (36, 40), "max_episode_steps": STEP_COUNT}
STATE = NO_IMAGE_OPTIONS | {"max_episode_steps": STEP_COUNT}
WRAPPERS = {
    "normalize": lambda env: VecNormalize(env, clip_obs=3),
    "normalize_state": lambda env: VecNormalize(env, norm_obs_keys=["state"]),
    "stack": lambda env: VecFrameStack(env, 3),
}


def train_model(env_id, options, wrapper_names, algorithm=PPO):
    env = DummyVecEnv([lambda: gym.make(env_id, **options)])
    for name in wrapper_names:
        env = WRAPPERS[name](env)
    settings = {"n_steps": 8, "n_epochs": 1} if algorithm is PPO else {"buffer_size": 9}
    policy = "MultiInputPolicy" if env_id == USB else "MlpPolicy"
    return algorithm(policy, env, batch_size=8, seed=1, **settings).learn(8)


def get_expected_actions(model):
    """Return the actions of the episodes with seeds 0 and 1."""
    env = model.get_env()
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = False
    actions = []
    for seed in (0, 1):
        env.seed(seed)
        obs = env.reset()
        for _ in range(STEP_COUNT):
            action, _ = model.predict(obs, deterministic=True)
            obs = env.step(action)[0]
            actions.append(action[0])
    return actions


def get_evaluated_actions(policy, env_id, options):
    actions = []

    def record_actions(env):
        return gym.wrappers.TransformAction(env, lambda action: actions.append(action) or action, None)

    results = evaluate(policy, env_id, env=options, wrappers=[record_actions], episodes=2, workers=1)
    return actions, " ".join(results.report.notes)


@pytest.mark.parametrize(
    ("env_id", "options", "wrapper_names", "algorithm"),
    [
        (USB, STATE, ["normalize"], PPO),
        (USB, STATE, ["stack", "normalize"], SAC),
        (USB, STATE, ["normalize", "stack"], PPO),
        (USB, CAMERA, ["normalize_state", "stack"], PPO),
        ("CartPole-v1", {"max_episode_steps": STEP_COUNT}, ["stack", "normalize"], DQN),
    ],
)
def test_live_and_saved_models_get_their_training_inputs(env_id, options, wrapper_names, algorithm):
    model = train_model(env_id, options, wrapper_names, algorithm)
    model.save("model.zip")
    model.get_vec_normalize_env().save("vec_normalize.pkl")
    expected = get_expected_actions(model)
    for policy in (model, "model.zip"):
        actions, notes = get_evaluated_actions(policy, env_id, options)
        np.testing.assert_array_equal(actions, expected)
        assert "missing" not in notes and ("last 3 observations" in notes) == ("stack" in wrapper_names)


def test_a_live_model_gives_the_same_episodes_in_worker_processes():
    model = train_model("Pendulum-v1", {}, ["normalize", "stack"])
    serial, parallel = (evaluate(model, "Pendulum-v1", episodes=2, workers=workers).trials for workers in (1, 2))
    assert serial == parallel


def test_missing_statistics_are_reported_and_another_models_are_not_used():
    normalized = train_model(USB, STATE, ["normalize"])
    normalized.save("normalized.zip")
    assert "statistics may be missing" in get_evaluated_actions("normalized.zip", USB, STATE)[1]

    normalized.get_vec_normalize_env().save("vecnormalize.pkl")
    plain = train_model(USB, STATE, [])
    plain.save("plain.zip")
    np.testing.assert_array_equal(get_evaluated_actions("plain.zip", USB, STATE)[0], get_expected_actions(plain))

    Path("old_vecnormalize.pkl").touch()
    with pytest.raises(ValueError, match="several possible VecNormalize files"):
        evaluate("normalized.zip", USB)
    Path("normalized_vecnormalize.pkl").touch()
    with pytest.raises(ValueError, match=r"normalized_vecnormalize\.pkl is cut short"):
        evaluate("normalized.zip", USB)


def test_an_rl_zoo_run_supplies_its_env_statistics_and_frame_stack():
    model = train_model(USB, STATE, ["normalize", "stack"])
    run_directory = Path("logs/ppo/touchgym-UsbInsert-v0_1")
    settings_directory = run_directory / "touchgym-UsbInsert-v0"
    settings_directory.mkdir(parents=True)
    model.save(run_directory / "touchgym-UsbInsert-v0.zip")
    model.save(run_directory / "best_model.zip")
    config = OrderedDict(frame_stack=3, normalize="{'norm_obs': True}", policy_kwargs={"activation_fn": VecNormalize})
    (settings_directory / "config.yml").write_text(yaml.dump(config))
    (settings_directory / "args.yml").write_text(yaml.dump(OrderedDict(env=USB, env_kwargs=STATE)))
    with pytest.raises(ValueError, match=r"vecnormalize\.pkl is missing"):
        evaluate(run_directory)

    model.get_vec_normalize_env().save(settings_directory / "vecnormalize.pkl")
    expected = get_expected_actions(model)
    for policy in (run_directory, str(run_directory / "best_model.zip")):
        np.testing.assert_array_equal(get_evaluated_actions(policy, None, {})[0], expected)

    config["env_wrapper"] = [{"gymnasium.wrappers.TimeAwareObservation": {}}]
    (settings_directory / "config.yml").write_text(yaml.dump(config))
    with pytest.raises(ValueError, match=r"--wrappers gymnasium\.wrappers:TimeAwareObservation"):
        evaluate(run_directory)
    (settings_directory / "args.yml").write_text(yaml.dump(OrderedDict(env=USB, env_kwargs={"lab": "lab.toml"})))
    with pytest.raises(ValueError, match="may not select hardware"):
        evaluate(run_directory)


def test_a_wider_image_is_not_mistaken_for_a_frame_stack():
    train_model(USB, CAMERA | {"image_size": (36, 80)}, []).save("model.zip")
    with pytest.raises(ValueError, match=r"needs camera_wrist of shape \(36, 80, 3\)"):
        evaluate("model.zip", USB, env=CAMERA)
