import multiprocessing
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from helpers import CLOTH, hash_observations, run_expert_episode, run_python
from hypothesis import given, settings
from hypothesis import strategies as st

import touchgym
from touchgym.data.grasp_actions import TURN_ACTION, grasp_action
from touchgym.studies.rollout.episode_loop import run_episode

IMAGE_SIZE = (256, 256)


def make_env(**options):
    return gym.make(CLOTH, **options)


def make_grasp_in_mask(mask):
    """Return the action that grasps at the median pixel of `mask`, in row-major order."""
    return grasp_action(*np.argwhere(mask)[mask.sum() // 2], mask.shape)


def test_default_observation_and_info_have_no_privileged_keys():
    env = make_env()
    obs, _ = env.reset(seed=0)
    layouts = {name: (array.shape, array.dtype) for name, array in obs.items()}
    assert layouts == dict.fromkeys(("depth", "reach_mask"), (IMAGE_SIZE, np.float32))
    assert 0.45 < obs["depth"][obs["depth"] > 0].min() < obs["depth"].max() < 0.8
    *_, info = env.step(make_grasp_in_mask(obs["reach_mask"] > 0))
    assert info.keys() == {"is_success", "failure", "grasped"}


def test_env_checkers_warn_only_about_float_maps():
    from stable_baselines3.common.env_checker import check_env as check_sb3_env

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make_env(domain="target").unwrapped)
        warnings.filterwarnings("ignore", ".*unconventional shape")
        check_sb3_env(make_env())


def test_the_env_imports_no_simulator():
    code = "import sys, gymnasium, touchgym; gymnasium.make('touchgym/ClothEdgeGrasp-v0').reset(); print(*sys.modules)"
    assert not {"bpy", "mujoco", "torch"} & set(run_python(code).split())


@settings(max_examples=15)
@given(
    st.fixed_dictionaries(
        {
            "domain": st.sampled_from(["source", "target"]),
            "split": st.sampled_from(["train", "validation", "test"]),
            "image_size": st.tuples(st.integers(16, 200), st.integers(16, 200)),
            "randomize": st.sampled_from(["none", "train", "held-out"]),
            "privileged": st.booleans(),
        }
    )
)
def test_observations_are_in_the_observation_space_for_any_options(options):
    env = make_env(max_attempts=None, **options)
    env.action_space.seed(0)
    obs, _ = env.reset(seed=0)
    for action in [[1, 1, 1], [-1, -1, 1], [9, -9, 1], *(env.action_space.sample() for _ in range(5))]:
        assert obs in env.observation_space
        assert touchgym.expert(env)(obs) in env.action_space
        obs, *_ = env.step(action)


@pytest.mark.parametrize("domain", ["source", "target"])
def test_a_grasp_succeeds_exactly_inside_the_reach_mask_where_affordance_is_at_least_half(domain):
    image_size = (200, 240)
    env = make_env(domain=domain, privileged=True, max_attempts=None, image_size=image_size)
    obs, _ = env.reset(seed=1)
    while not (obs["affordance"] * obs["reach_mask"] >= 0.5).any():
        obs, *_ = env.step(TURN_ACTION)
    success_count = 0
    for row, column in np.random.default_rng(0).choice(np.argwhere(obs["reachable"] + obs["affordance"] > 0), 140):
        expected = obs["reach_mask"][row, column] == 1 and obs["affordance"][row, column] >= 0.5
        obs, reward, terminated, _, info = env.step(grasp_action(row, column, image_size))
        assert (reward, info["is_success"], info["grasped"], terminated) == (expected, expected, True, False)
        success_count += expected
    assert 0 < success_count < 140


def test_an_episode_terminates_at_a_success_or_after_max_attempts():
    env = make_env(privileged=True, max_attempts=3)
    steps = run_expert_episode(env, 1)
    obs = steps[-2].obs
    turn_count = len(steps) - 2
    reach_mask = obs["reach_mask"] > 0
    valid_grasp = make_grasp_in_mask(reach_mask & (obs["affordance"] >= 0.5))
    missed_grasp = make_grasp_in_mask(reach_mask & (obs["affordance"] == 0))
    unreachable_grasp = [-1, -1, 1]

    def run_grasps(*actions):
        env.reset(seed=1)
        for _ in range(turn_count):
            env.step(TURN_ACTION)
        return [(terminated, info["failure"]) for _, _, terminated, _, info in map(env.step, actions)]

    two_running_steps = [(False, ""), (False, "")]
    assert run_grasps(missed_grasp, unreachable_grasp, valid_grasp) == [*two_running_steps, (True, "")]
    assert run_grasps(unreachable_grasp, unreachable_grasp, missed_grasp) == [*two_running_steps, (True, "missed")]
    assert run_grasps(missed_grasp, missed_grasp, unreachable_grasp) == [*two_running_steps, (True, "out_of_reach")]


def test_an_episode_is_truncated_after_48_turns_or_192_steps():
    steps = list(run_episode(make_env(), lambda obs: np.array([0.3, 0.3, 0]), 0))
    assert len(steps) == 49
    assert steps[-1].outcome == "timeout"
    np.testing.assert_array_equal(steps[24].obs["depth"], steps[0].obs["depth"])
    assert len({step.obs["depth"].tobytes() for step in steps}) == 24
    assert len(list(run_episode(make_env(max_attempts=None), lambda obs: np.array([0, 0, 1]), 0))) == 193


def test_reset_options_select_the_drape_and_the_turn():
    env = make_env(split="test")
    env.reset(seed=0, options={"drape": 99, "turn": 3})
    obs, *_ = env.step(TURN_ACTION)
    expected_obs, _ = env.reset(seed=1, options={"drape": 99, "turn": 4})
    np.testing.assert_array_equal(obs["depth"], expected_obs["depth"])
    for options, message in (({"drape": 100}, "from 0 to 99"), ({"drpe": 0}, "choose from drape, turn")):
        with pytest.raises(ValueError, match=message):
            env.reset(options=options)


@pytest.mark.parametrize("domain", ["source", "target"])
def test_the_expert_succeeds_on_90_percent_of_test_drapes(domain):
    env = make_env(domain=domain, split="test")
    expert = touchgym.expert(env)
    success_count = 0
    for drape in range(100):
        obs, _ = env.reset(seed=drape, options={"drape": drape})
        terminated = truncated = False
        while not (terminated or truncated):
            obs, reward, terminated, truncated, _ = env.step(expert(obs))
        assert reward == terminated  # it never misses: it fails only by finding no grasp
        success_count += reward
    assert success_count >= 90


@pytest.mark.filterwarnings("ignore:.*not in the possible render_modes")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"domain": "real"}, "choose from source, target"),
        ({"split": "val"}, "choose from train, validation, test"),
        ({"max_attempts": 0}, "at least 1"),
        ({"image_size": (4000, 4000)}, "over the limit"),
        ({"gripper": {"opening": 40}}, "gripper.opening must be a number from"),
        ({"gripper": {"finger": 0.001}}, "gripper.resolution must be at most"),
        ({"sensor": None}, "unknown ClothEdgeGrasp option 'sensor'; choose from domain"),
        ({"render_mode": "depth"}, "choose from rgb_array"),
    ],
)
def test_an_invalid_option_error_lists_the_valid_values(options, message):
    with pytest.raises(ValueError, match=message):
        make_env(**options)


def test_an_invalid_action_changes_no_state_and_a_snapshot_resumes_exactly():
    def hash_next_observations(env):
        return hash_observations(env.step(TURN_ACTION)[0] for _ in range(3))

    options = {"domain": "target", "randomize": "train", "privileged": True}
    env = make_env(**options)
    restored_env = make_env(**options)
    env.reset(seed=2)
    obs, *_ = env.step(TURN_ACTION)
    snapshot = touchgym.snapshot(env)
    for action in ([0, np.nan, 1], [0, 0]):
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    assert data_equivalence(touchgym.restore(restored_env, snapshot), obs, exact=True)
    assert hash_next_observations(restored_env) == hash_next_observations(env)


@pytest.mark.parametrize("context", multiprocessing.get_all_start_methods())
def test_the_vector_env_equals_the_synchronous_vector_env(context):
    options = {"domain": "target", "image_size": (64, 64), "max_attempts": 2}
    envs = gym.make_vec(CLOTH, 3, workers=2, context=context, **options)
    reference_envs = gym.make_vec(CLOTH, 3, "sync", **options)
    assert data_equivalence(envs.reset(seed=0), reference_envs.reset(seed=0), exact=True)
    reference_envs.action_space.seed(0)
    for _ in range(12):
        actions = reference_envs.action_space.sample()
        assert data_equivalence(envs.step(actions), reference_envs.step(actions), exact=True)
    envs.close()
