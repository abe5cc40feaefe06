import gymnasium as gym
import numpy as np
import pytest
from helpers import NO_IMAGE_OPTIONS, USB, get_physics, make_usb_env, run_expert_episode, run_expert_until

import touchgym
from touchgym.studies.rollout.episode_loop import run_episode


def finish_with_expert(env):
    """Run a new expert until the episode ends, and return whether it succeeded."""
    expert = touchgym.expert(env)
    while True:
        _, _, terminated, truncated, info = env.step(expert())
        if terminated or truncated:
            return info["is_success"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"action_noise": 0.0025},
        {"action_noise": 0.0025, "randomize": "held-out", "finger": "beadsight"},
        {"start": "grasped", "action_mode": "absolute", "finger": "plain"},
        {"layout": "fixed"},
    ],
    ids=str,
)
def test_the_expert_succeeds(options):
    env = make_usb_env(**NO_IMAGE_OPTIONS, **options)
    assert [run_expert_episode(env, seed)[-1].outcome for seed in range(500, 512)] == ["success"] * 12


def test_default_pace_takes_about_150_steps_and_a_higher_pace_fewer():
    env = make_usb_env(**NO_IMAGE_OPTIONS)

    def compute_mean_length(pace):
        return np.mean([len(run_expert_episode(env, seed, pace=pace)) for seed in range(12)])

    default_length = compute_mean_length(pace=1)
    assert 135 < default_length < 170
    assert compute_mean_length(pace=3) < 0.6 * default_length
    with pytest.raises(ValueError, match="pace"):
        touchgym.expert(env, pace=0)


def test_paths_and_speeds_differ_even_in_the_fixed_layout():
    env = make_usb_env(**NO_IMAGE_OPTIONS, layout="fixed")
    episodes = [run_expert_episode(env, seed) for seed in range(8)]
    assert np.ptp([len(steps) for steps in episodes]) > 15
    midpoint_states = []  # between the holder and the port
    for steps in episodes:
        transport_states = [step.obs["state"] for step in steps[70:]]
        midpoint_states.append(min(transport_states, key=lambda state: abs(state[1] + 0.02)))
    assert (np.ptp(midpoint_states, axis=0)[[0, 2]] > (0.02, 0.005)).all()


def test_the_expert_releases_only_a_seated_and_stationary_plug():
    env = make_usb_env(**NO_IMAGE_OPTIONS, start="grasped", action_noise=0.0025)
    physics = get_physics(env)
    expert = touchgym.expert(env)
    for seed in range(10):
        release_step_count = 0
        for _ in run_episode(env, expert, seed):
            if expert()[3] > -0.9 and physics.get_plug_state().is_gripped:
                release_step_count += 1
                assert physics.get_plug_state().depth > 8e-3
                assert np.linalg.norm(physics.velocity) < 0.01
        assert release_step_count > 0


@pytest.mark.parametrize("disturbance", [(0.1, 0, -0.1), (0, -0.1, -0.1), (-0.5, 0.3, -0.15), (0, 0, 0.6)])
def test_a_new_expert_recovers_from_a_learners_missed_insertion(disturbance):
    env = make_usb_env(**NO_IMAGE_OPTIONS)
    run_expert_until(env, 2, lambda plug: plug.distance_to_seat < 0.014)
    for _ in range(5):
        env.step([*disturbance, -1])
    assert get_physics(env).get_plug_state().port is None
    assert finish_with_expert(env)


def test_the_expert_recovers_from_an_empty_grasp():
    env = make_usb_env(**NO_IMAGE_OPTIONS)
    run_expert_until(env, 2, lambda plug: plug.distance_to_plug < 0.07)
    for _ in range(6):
        env.step([0, 0, 0, -1])
    assert finish_with_expert(env)


def test_the_expert_extracts_the_plug_from_a_wrong_port():
    env = make_usb_env(**NO_IMAGE_OPTIONS, start="grasped", layout="fixed", action_mode="absolute")
    env.reset(seed=0)
    for height in [0.07] * 25 + [*np.linspace(0.07, 0.04, 80)]:
        env.step([0.572, 0.05, height, 0])
        if get_physics(env).get_plug_state().depth > 0.004:
            break
    assert get_physics(env).get_plug_state().port == 1
    assert finish_with_expert(env)


def test_absolute_actions_do_not_transfer_to_another_seed():
    env = make_usb_env(**NO_IMAGE_OPTIONS, start="grasped", action_mode="absolute", action_noise=0.0025)
    success_count = 0
    for seed in range(20):
        actions = [step.action for step in run_expert_episode(env, seed)[1:]]
        env.reset(seed=seed)
        same_seed_successes = [env.step(action)[4]["is_success"] for action in actions]
        assert same_seed_successes[-1]
        env.reset(seed=seed + 100)
        success_count += any(env.step(action)[4]["is_success"] for action in actions + actions[-1:] * 10)
    assert success_count <= 2


def test_expert_rejects_a_foreign_env_and_a_vector_env():
    for env in (gym.make("CartPole-v1"), gym.make_vec(USB, 1, **NO_IMAGE_OPTIONS)):
        with pytest.raises(ValueError, match="one env from"):
            touchgym.expert(env)
