"""The task's own logic, on a stub backend that records commands and reports the state that a test assigns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from touchgym.envs.connector import control
from touchgym.envs.connector.backend import BackendState, PlugState
from touchgym.envs.connector.options import UsbOptions
from touchgym.envs.connector.task import UsbInsertEnv

HOME = np.array([0.5, 0.0, 0.2])
GRASPED = PlugState(
    port=None, depth=0, is_held=True, is_gripped=True, in_holder=False, distance_to_plug=0, distance_to_seat=0.1
)
SEATED = replace(GRASPED, port=0, depth=8e-3, distance_to_seat=0.9e-3)
RELEASED = replace(SEATED, is_held=False, is_gripped=False)
UNSUPPORTED = replace(GRASPED, is_held=False, is_gripped=False)


class StepResult(NamedTuple):
    reward: float = 0
    terminated: bool = False
    is_success: bool = False
    failure: str = ""


RUNNING = StepResult()


class StubBackend:
    obstacles = ()

    def __init__(self):
        self.position = HOME
        self.plug_state = GRASPED
        self.commands = []

    def reset(self, seed):
        return BackendState(0.1 * len(self.commands), self.position, 0.04, np.zeros(3), self.plug_state, {})

    def execute(self, command):
        self.commands.append(command)
        return self.reset(0)


def make_stub_env(**options):
    env = UsbInsertEnv(UsbOptions(cameras=(), sensor=None, **options), StubBackend())
    env.reset(seed=0)
    return env


def run_plug_states(plug_states, **options):
    """Return the result of one step for each of `plug_states`."""
    env = make_stub_env(**options)
    results = []
    for plug_state in plug_states:
        env.backend.plug_state = plug_state
        _, reward, terminated, _, info = env.step(np.zeros(4))
        results.append(StepResult(reward, terminated, info["is_success"], info["failure"]))
    return results


def test_success_comes_half_a_second_after_releasing_a_seated_plug():
    success = StepResult(reward=1, terminated=True, is_success=True)
    assert run_plug_states([SEATED] * 9 + [RELEASED] * 6) == [RUNNING] * 14 + [success]


def test_touching_the_plug_again_restarts_the_hold_timer():
    touched = replace(RELEASED, is_held=True)
    assert run_plug_states([RELEASED] * 5 + [touched] + [RELEASED] * 5) == [RUNNING] * 11


def test_a_plug_short_of_eight_millimetres_is_not_seated():
    assert run_plug_states([replace(RELEASED, depth=7.99e-3)] * 20) == [RUNNING] * 20


def test_a_wrong_port_and_a_drop_fail_but_one_step_without_contact_does_not():
    assert run_plug_states([replace(SEATED, port=1)]) == [StepResult(terminated=True, failure="wrong_port")]
    dropped = StepResult(terminated=True, failure="dropped")
    assert run_plug_states([UNSUPPORTED, GRASPED, UNSUPPORTED, UNSUPPORTED]) == [RUNNING] * 3 + [dropped]


def test_dense_return_is_positive_for_progress_zero_for_a_cycle_and_negative_for_a_drop():
    def compute_return(plug_states):
        return sum(result.reward for result in run_plug_states(plug_states, reward="dense"))

    assert compute_return([SEATED, GRASPED] * 10) == pytest.approx(0)
    assert compute_return([SEATED, UNSUPPORTED, UNSUPPORTED]) < 0
    assert 0 < compute_return([SEATED]) < compute_return([SEATED] + [RELEASED] * 6) - 1


def test_a_delta_action_is_a_fraction_of_fifty_millimetres_from_the_measured_position():
    env = make_stub_env()
    env.backend.position = HOME + 0.01
    env.step([0, 0, 0, 0])
    *_, info = env.step([0.2, -0.4, 0, 0.5])
    np.testing.assert_allclose(info["goal"], [0.52, -0.01, 0.21, 0.06])
    np.testing.assert_allclose(env.backend.commands[-1].position, info["goal"][:3])


def test_the_integrator_adds_a_quarter_of_the_error_up_to_fifteen_millimetres():
    env = make_stub_env(action_mode="absolute")
    for _ in range(10):
        env.step([0.5, 0, 0.192, 0.04])
    integrals = [0.192 - command.position[2] for command in env.backend.commands]
    np.testing.assert_allclose(integrals, np.minimum(0.002 * np.arange(1, 11), 0.015))


@pytest.mark.parametrize(("displacement", "final_width"), [(0.003, 0.04), (0, 0.01)], ids=["motion", "width"])
def test_the_integrator_resets_when_the_hand_moves_or_the_width_command_changes(displacement, final_width):
    env = make_stub_env(action_mode="absolute")
    env.step([0.5, 0, 0.192, 0.04])
    env.backend.position = HOME + np.array([displacement, 0, 0])
    env.step([0.5, 0, 0.192, 0.04])
    env.step([0.5, 0, 0.192, final_width])
    assert env.backend.commands[-1].position[2] == pytest.approx(0.192)


def test_noise_is_added_before_the_integrator_and_is_not_in_the_reported_goal():
    env = make_stub_env(action_mode="absolute", action_noise=0.0025)
    first_step_offsets = []
    for seed in range(1000):
        env.reset(seed=seed)
        *_, info = env.step([*HOME, 0.04])
        assert info["goal"].tolist() == [*HOME, 0.04]
        first_step_offsets.append(env.backend.commands[-1].position - HOME)
    np.testing.assert_allclose(np.std(first_step_offsets, axis=0), 1.25 * 0.0025, rtol=0.07)
    assert {command.width for command in env.backend.commands} == {0.04}


@given(
    st.sampled_from(["delta", "absolute"]),
    st.lists(st.floats(-1e300, 1e300), min_size=4, max_size=4),
    st.integers(0, 99),
)
def test_every_command_is_in_the_workspace_and_within_fifty_millimetres_of_the_hand(action_mode, action, seed):
    env = make_stub_env(action_mode=action_mode, action_noise=0.02)
    position = np.random.default_rng(seed).uniform(control.GOAL_LOW[:3], control.GOAL_HIGH[:3])
    env.backend.position = position
    env.reset(seed=seed)
    for _ in range(5):
        env.step(action)
        command = env.backend.commands[-1]
        assert np.linalg.norm(command.position - position) <= 0.05 + 1e-12
        assert (command.position >= control.GOAL_LOW[:3] - 1e-12).all()
        assert (command.position <= control.GOAL_HIGH[:3] + 1e-12).all()
        assert 0.004 <= command.width <= 0.08


@pytest.mark.parametrize(
    ("action", "expected_message"),
    [
        ([0, 0, np.nan, 0], "NaN"),
        ([0, np.inf, 0, 0], "finite"),
        ([0, 0, 0], "shape"),
        ([[0] * 4], "shape"),
        ("up", "numbers"),
        (None, "shape"),
    ],
)
def test_an_invalid_action_is_rejected_before_a_command_is_sent_or_noise_is_sampled(action, expected_message):
    env = make_stub_env(action_noise=0.0025)
    reference = make_stub_env(action_noise=0.0025)
    with pytest.raises(ValueError, match=expected_message):
        env.step(action)
    assert env.backend.commands == []
    env.step(np.zeros(4))
    reference.step(np.zeros(4))
    np.testing.assert_array_equal(env.backend.commands[0].position, reference.backend.commands[0].position)


def test_state_is_position_width_and_the_last_three_displacements():
    env = make_stub_env()
    for x in (0.501, 0.503, 0.506, 0.51):
        env.backend.position = np.array([x, 0, 0.2])
        state = env.step(np.zeros(4))[0]["state"]
    np.testing.assert_allclose(state, [0.51, 0, 0.2, 0.04, 0.004, 0, 0, 0.003, 0, 0, 0.002, 0, 0], atol=1e-7)
