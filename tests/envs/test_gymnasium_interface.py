"""Gymnasium's Env, EnvSpec and VectorEnv interfaces, with CartPole and SyncVectorEnv as the oracles."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as vector_wrappers
from helpers import CLOTH, NO_IMAGE_OPTIONS, SLIDE, SMALL_IMAGE_OPTIONS, UNFOLD, USB

import touchgym

OPTIONS = {
    USB: SMALL_IMAGE_OPTIONS,
    CLOTH: {"image_size": (64, 64)},
    SLIDE: {"tactile_size": (36, 48)},
    UNFOLD: {"tactile_size": (36, 48)},
}
STATE_ONLY_OPTIONS = NO_IMAGE_OPTIONS | {"max_episode_steps": 3}


def assert_equal_runs(envs, reference, step_count=8):
    assert envs.observation_space == reference.observation_space
    assert envs.action_space == reference.action_space
    assert data_equivalence(envs.reset(seed=2), reference.reset(seed=2), exact=True)
    assert_equal_steps(envs, reference, step_count)


def assert_equal_steps(envs, reference, step_count=8):
    reference.action_space.seed(0)
    for _ in range(step_count):
        actions = reference.action_space.sample()
        assert data_equivalence(envs.step(actions), reference.step(actions), exact=True)
    envs.close()
    reference.close()


def make_vector_pair(env_id=USB, options=STATE_ONLY_OPTIONS, env_count=3, **arguments):
    envs = gym.make_vec(env_id, env_count, workers=2, **arguments, **options)
    return envs, gym.make_vec(env_id, env_count, vectorization_mode="sync", **arguments, **options)


@pytest.mark.parametrize("env_id", OPTIONS)
def test_rgb_array_list_returns_the_frames_since_the_last_render(env_id):
    env = gym.make(env_id, render_mode="rgb_array_list", **OPTIONS[env_id])
    assert env.render_mode == "rgb_array_list"
    env.reset(seed=0)
    env.step(np.zeros(env.action_space.shape))
    frames = env.render()
    assert len(frames) == 2
    assert np.array_equal(frames[-1], env.unwrapped.render())
    assert env.render() == []
    assert gym.make(env.spec).render_mode == "rgb_array_list"


@pytest.mark.parametrize("env_id", OPTIONS)
def test_a_spec_survives_json_and_pickle(env_id):
    registered = gym.spec(env_id)
    assert EnvSpec.from_json(registered.to_json()) == registered
    assert env_id in registered.pprint(disable_print=True, print_all=True)
    randomization = touchgym.Randomization(friction=(0.1, 0.2))
    env = gym.wrappers.ClipAction(gym.make(env_id, max_episode_steps=7, randomize=randomization, **OPTIONS[env_id]))
    for spec in (EnvSpec.from_json(env.spec.to_json()), pickle.loads(pickle.dumps(env.spec))):
        rebuilt = spec.make()
        assert str(rebuilt) == str(env)
        assert rebuilt.spec.max_episode_steps == 7
        assert rebuilt.unwrapped.options.as_kwargs() == env.unwrapped.options.as_kwargs()


@pytest.mark.parametrize("env_id", [CLOTH, SLIDE, UNFOLD])
def test_gymnasium_adds_human_rendering_to_an_env_without_a_window(env_id):
    with pytest.warns(UserWarning, match="HumanRendering"):
        env = gym.make(env_id, render_mode="human", **OPTIONS[env_id])
    assert env.render_mode == "human"
    assert env.unwrapped.render_mode == "rgb_array"


def test_seeding_and_call_order_match_cartpole():
    env = gym.make(USB, render_mode="rgb_array", **NO_IMAGE_OPTIONS)
    cartpole = gym.make("CartPole-v1", render_mode="rgb_array")
    for tested_env in (env, cartpole):
        with pytest.raises(gym.error.ResetNeeded):
            tested_env.render()
        with pytest.raises(gym.error.ResetNeeded):
            tested_env.step(tested_env.action_space.sample())
        expected = tested_env.reset(seed=5, options={})
        assert tested_env.np_random_seed == 5
        tested_env.np_random = np.random.default_rng(5)
        assert tested_env.np_random_seed == -1
        assert data_equivalence(tested_env.reset(), expected, exact=True)
        tested_env.close()
        tested_env.close()


@pytest.mark.parametrize("env_id", [USB, CLOTH, SLIDE])  # UNFOLD shares SLIDE's backend, and takes seconds to reset
def test_make_vec_applies_wrappers_in_every_worker(env_id):
    wrappers = [gym.wrappers.FlattenObservation, lambda env: gym.wrappers.TransformReward(env, lambda value: value + 1)]
    envs, reference = make_vector_pair(env_id, OPTIONS[env_id], env_count=2, wrappers=wrappers)
    assert envs.single_observation_space.shape is not None
    assert_equal_runs(envs, reference, step_count=2)


def test_a_wrapper_may_change_the_action_space_to_discrete():
    def discretize_actions(env):
        return gym.wrappers.TransformAction(env, lambda index: np.eye(4)[index], gym.spaces.Discrete(4))

    assert_equal_runs(*make_vector_pair(wrappers=[discretize_actions]))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_vector_kwargs_choose_the_autoreset_mode(mode):
    envs, reference = make_vector_pair(vector_kwargs={"autoreset_mode": mode})
    assert envs.metadata == reference.metadata
    assert envs.metadata["autoreset_mode"] == mode
    assert_equal_runs(envs, reference)


def test_two_vector_envs_keep_their_own_autoreset_modes():
    first = gym.make_vec(USB, 1, autoreset_mode=AutoresetMode.SAME_STEP, **NO_IMAGE_OPTIONS)
    gym.make_vec(USB, 1, **NO_IMAGE_OPTIONS)
    assert first.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
    assert "autoreset_mode" not in gym.make(USB, **NO_IMAGE_OPTIONS).metadata


def test_disabled_autoreset_uses_reset_masks():
    envs, reference = make_vector_pair(vector_kwargs={"autoreset_mode": AutoresetMode.DISABLED})
    actions = np.ones((3, 4))
    results = {}
    for tested_env in (envs, reference):
        results[tested_env] = [tested_env.reset(seed=[7, 1, 4]), tested_env.step(actions)]
        results[tested_env].append(tested_env.reset(options={"reset_mask": np.array([False, False, True])}))
        results[tested_env] += [tested_env.step(actions), tested_env.step(actions)]
        truncated = results[tested_env][-1][3]
        assert truncated.tolist() == [True, True, False]
        results[tested_env] += [tested_env.reset(options={"reset_mask": truncated}), tested_env.step(actions)]
    assert data_equivalence(results[envs], results[reference], exact=True)


def test_attributes_and_calls_match_sync_vector_env():
    envs, reference = make_vector_pair(render_mode="rgb_array_list")
    assert {name for name in dir(SyncVectorEnv) if not name.startswith("_")} <= set(dir(envs))
    for tested_env in (envs, reference):
        tested_env.reset(seed=5)
        tested_env.set_attr("_max_episode_steps", [1, 2, 3])
        tested_env.set_attr("label", "same")
        assert tested_env.get_attr("label") == ("same",) * 3
        assert tested_env.call("get_wrapper_attr", "_max_episode_steps") == (1, 2, 3)
        assert tested_env.np_random_seed == (5, 6, 7)
        with pytest.raises(ValueError):
            tested_env.set_attr("label", [1, 2])
        with pytest.raises(AttributeError):
            tested_env.get_attr("missing")
    assert [rng.bit_generator.state for rng in envs.np_random] == [
        rng.bit_generator.state for rng in reference.np_random
    ]
    assert envs.render_mode == reference.render_mode
    assert data_equivalence(envs.render(), reference.render(), exact=True)
    assert_equal_steps(envs, reference, step_count=3)


@pytest.mark.parametrize(
    "wrap",
    [
        vector_wrappers.DictInfoToList,
        vector_wrappers.FlattenObservation,
        vector_wrappers.NormalizeReward,
        vector_wrappers.ClipAction,
        lambda envs: vector_wrappers.NormalizeObservation(vector_wrappers.FlattenObservation(envs)),
    ],
)
def test_vector_wrappers_match_sync_vector_env(wrap):
    envs, reference = make_vector_pair(reward="dense")
    assert_equal_runs(wrap(envs), wrap(reference))


def test_a_vector_env_is_rebuilt_from_its_spec():
    envs, reference = make_vector_pair(wrappers=[gym.wrappers.FlattenObservation])
    assert_equal_runs(gym.make_vec(envs.spec), reference)
    envs, reference = make_vector_pair()
    assert_equal_runs(gym.make_vec(EnvSpec.from_json(envs.spec.to_json())), reference)


def test_make_vec_follows_a_spec_without_a_time_limit():
    spec = gym.make(USB, max_episode_steps=-1, **NO_IMAGE_OPTIONS).spec
    assert gym.make_vec(spec).get_attr("spec")[0].max_episode_steps is None


def test_async_mode_matches_sync_mode():
    arguments = {"wrappers": [gym.wrappers.FlattenObservation], **STATE_ONLY_OPTIONS}
    assert_equal_runs(gym.make_vec(USB, 2, "async", **arguments), gym.make_vec(USB, 2, "sync", **arguments))


def test_a_copy_of_a_vector_env_continues_exactly():
    envs = gym.make_vec(USB, 3, workers=2, action_noise=0.0025, **STATE_ONLY_OPTIONS)
    envs.reset(seed=0)
    envs.step(np.ones((3, 4)))
    envs_copy = copy.deepcopy(envs)
    mask = np.array([True, False, False])
    assert data_equivalence(
        *(tested_env.reset(options={"reset_mask": mask}) for tested_env in (envs_copy, envs)), exact=True
    )
    assert_equal_steps(envs_copy, envs)
