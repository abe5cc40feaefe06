"""The simulated env from end to end: API conformance, outcomes and determinism."""

import multiprocessing
import warnings

import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import (
    NO_IMAGE_OPTIONS,
    SMALL_IMAGE_OPTIONS,
    hash_expert_episode,
    hash_observations,
    make_usb_env,
    run_expert_episode,
)

import touchgym
from touchgym.studies.rollout.episode_loop import run_episode

STOCHASTIC_OPTIONS = SMALL_IMAGE_OPTIONS | {
    "sensor": "beadsight",
    "randomize": "train",
    "action_noise": 0.0025,
    "start": "grasped",
}


def test_gymnasium_and_stable_baselines_checkers_emit_no_warning():
    from stable_baselines3.common.env_checker import check_env as check_sb3_env

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make_usb_env().unwrapped, skip_render_check=True)
        check_sb3_env(make_usb_env())


def test_step_300_truncates():
    steps = list(run_episode(make_usb_env(**NO_IMAGE_OPTIONS), lambda obs: np.zeros(4), 0))
    assert len(steps) == 301
    assert steps[-1].truncated
    assert not steps[-1].terminated
    assert steps[-1].outcome == "timeout"


def test_opening_the_hand_drops_the_plug():
    steps = list(run_episode(make_usb_env(**NO_IMAGE_OPTIONS, start="grasped"), lambda obs: np.array([0, 0, 0, 1]), 0))
    assert steps[-1].outcome == "dropped"


def test_seating_the_plug_in_the_second_port_fails():
    env = make_usb_env(**NO_IMAGE_OPTIONS, start="grasped", layout="fixed", action_mode="absolute")
    heights = iter([0.07] * 25 + [*np.linspace(0.07, 0.03, 100)])
    steps = list(run_episode(env, lambda obs: np.array([0.55 + 0.022, 0.05, next(heights), 0]), 0))
    assert steps[-1].outcome == "wrong_port"


def test_a_seed_gives_the_same_episode_after_any_history():
    env = make_usb_env(**STOCHASTIC_OPTIONS)
    expected_hash = hash_observations(step.obs for step in run_expert_episode(env, 5))
    env.reset(seed=9)
    for _ in range(30):
        env.step(env.action_space.sample())
    assert hash_observations(step.obs for step in run_expert_episode(env, 5)) == expected_hash
    assert hash_observations(step.obs for step in run_expert_episode(env, 6)) != expected_hash


@pytest.mark.parametrize("start_method", multiprocessing.get_all_start_methods())
def test_a_worker_process_renders_the_same_frames_as_its_parent(start_method):
    large_images = {"sensor": "gelsight", "tactile_size": (480, 640), "image_size": (200, 200), "antialias": True}
    options = STOCHASTIC_OPTIONS | large_images
    expected_hash = hash_expert_episode(5, options)
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        assert pool.apply_async(hash_expert_episode, (5, options)).get(timeout=120) == expected_hash


def test_rendering_does_not_affect_the_episode():
    env = make_usb_env(**STOCHASTIC_OPTIONS, render_mode="rgb_array")
    observations = []
    for step in run_episode(env, touchgym.expert(env), 5):
        observations.append(step.obs)
        frame = env.render()
        assert frame.shape == (480, 640, 3)
        assert frame.dtype == np.uint8
    assert hash_observations(observations) == hash_expert_episode(5, STOCHASTIC_OPTIONS)


def test_memory_does_not_grow_with_resets():
    env = make_usb_env(**STOCHASTIC_OPTIONS)
    resident_bytes = []
    for _ in range(2):
        for seed in range(250):
            env.reset(seed=seed)
        resident_bytes.append(psutil.Process().memory_info().rss)
    assert resident_bytes[1] - resident_bytes[0] < 2**20
