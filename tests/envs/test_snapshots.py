import pickle

import numpy as np
import pytest
from helpers import NO_IMAGE_OPTIONS, SMALL_IMAGE_OPTIONS, hash_observations, make_usb_env, run_expert_until

import touchgym


def hash_remaining_episode(env, observation):
    """Return the hash of `observation`, the expert's later observations, and that of the next reset."""
    observations = [observation]
    expert = touchgym.expert(env)
    terminated = False
    while not terminated:
        observation, _, terminated, _, _ = env.step(expert(observation))
        observations.append(observation)
    return hash_observations([*observations, env.reset()[0]])


@pytest.mark.parametrize("sensor", ["gelsight", "beadsight"])
def test_a_snapshot_taken_in_contact_resumes_exactly_in_the_same_env_and_in_another(sensor):
    options = SMALL_IMAGE_OPTIONS | {"sensor": sensor, "randomize": "train", "action_noise": 0.0025, "start": "grasped"}
    env = make_usb_env(**options)
    observation = run_expert_until(env, 3, lambda plug: plug.depth > 0.003)
    pickled_snapshot = pickle.dumps(touchgym.snapshot(env))
    expected_hash = hash_remaining_episode(env, observation)
    for target_env in (env, env, make_usb_env(**options)):
        observation = touchgym.restore(target_env, pickle.loads(pickled_snapshot))
        assert hash_remaining_episode(target_env, observation) == expected_hash


def test_a_snapshot_keeps_the_time_limit_and_is_rejected_by_an_env_with_other_options():
    env = make_usb_env(**NO_IMAGE_OPTIONS, max_episode_steps=5)
    env.reset(seed=0)
    for _ in range(3):
        env.step(np.zeros(4))
    snapshot = touchgym.snapshot(env)
    touchgym.restore(env, snapshot)
    truncations = [env.step(np.zeros(4))[3] for _ in range(2)]
    assert truncations == [False, True]
    with pytest.raises(ValueError, match="other options: layout"):
        touchgym.restore(make_usb_env(**NO_IMAGE_OPTIONS, layout="fixed"), snapshot)


def test_editing_an_observation_does_not_affect_a_snapshot():
    env = make_usb_env(**SMALL_IMAGE_OPTIONS)
    observation, _ = env.reset(seed=0)
    expected_hash = hash_observations([observation])
    for array in observation.values():
        array[:] = 0
    assert hash_observations([touchgym.restore(env, touchgym.snapshot(env))]) == expected_hash
