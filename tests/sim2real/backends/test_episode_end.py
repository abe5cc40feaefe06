"""Every end of an episode halts the arms and finishes the recording."""

from contextlib import contextmanager
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import CLOTH, NO_IMAGE_OPTIONS, SLIDE, UNFOLD, USB

from touchgym.data.episodes import load_episode
from touchgym.data.grasp_actions import TURN_ACTION
from touchgym.envs.cloth.arms.options import SlideOptions
from touchgym.envs.cloth.options import GraspOptions
from touchgym.envs.connector.options import UsbOptions
from touchgym.sim2real.rehearsal.cloth import MockClothHardware
from touchgym.sim2real.rehearsal.usb import MockUsbHardware

ENV_KWARGS = {USB: NO_IMAGE_OPTIONS, CLOTH: {"judge": lambda depths: 0.0}, SLIDE: {}, UNFOLD: {}}


@contextmanager
def make_lab_env(env_id, **kwargs):
    if env_id == USB:
        hardware = MockUsbHardware(UsbOptions(**NO_IMAGE_OPTIONS), "episodes")
    else:
        hardware = MockClothHardware(SlideOptions() if env_id == SLIDE else GraspOptions(), "episodes")
    with hardware, gym.make(env_id, lab=hardware.site, **ENV_KWARGS[env_id], **kwargs) as env:
        yield env, hardware


def make_action(env):
    return TURN_ACTION if env.spec.id == CLOTH else np.full(env.action_space.shape, 0.2)


def assert_halted_and_recorded(env, hardware, step_count):
    assert not env.get_wrapper_attr("backend").session.is_engaged
    (path,) = Path("episodes").iterdir()
    episode = load_episode(path, observations=())
    assert path.suffix == ".hdf5"
    assert episode.outcome == "timeout"
    assert episode.truncated.tolist() == [False] * (step_count - 1) + [True]
    hardware.clock.sleep(0.3)
    command_count = len(hardware.commands)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(make_action(env))
    hardware.clock.sleep(0.1)
    assert len(hardware.commands) == command_count
    assert hardware.get_tool_motion()[1].max() < 0.002


@pytest.mark.parametrize("env_id", ENV_KWARGS)
@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_truncation_at_max_episode_steps_halts_the_arms(env_id):
    with make_lab_env(env_id, max_episode_steps=2) as (env, hardware):
        env.reset(seed=0)
        assert [env.step(make_action(env))[3] for _ in range(2)] == [False, True]
        assert_halted_and_recorded(env, hardware, step_count=2)


def test_truncation_at_the_registered_limit_halts_the_arm(monkeypatch):
    monkeypatch.setattr(gym.spec(USB), "max_episode_steps", 3)
    with make_lab_env(USB) as (env, hardware):
        env.reset(seed=0)
        assert [env.step(make_action(env))[3] for _ in range(3)] == [False, False, True]
        assert_halted_and_recorded(env, hardware, step_count=3)


def test_truncation_by_an_outer_time_limit_wrapper_halts_the_arm():
    with make_lab_env(USB) as (inner_env, hardware):
        env = gym.wrappers.TimeLimit(gym.wrappers.FlattenObservation(inner_env), 1)
        env.reset(seed=0)
        assert env.step(make_action(env))[3]
        assert_halted_and_recorded(env, hardware, step_count=1)


def test_a_longer_limit_overrides_the_registered_one(monkeypatch):
    monkeypatch.setattr(gym.spec(USB), "max_episode_steps", 2)
    with make_lab_env(USB, max_episode_steps=10) as (env, _):
        env.reset(seed=0)
        assert not any(env.step(make_action(env))[3] for _ in range(3))
    assert load_episode("episodes/episode_000000.hdf5", observations=()).outcome == "interrupted"


def test_resume_needs_earlier_consent_and_no_fault():
    with make_lab_env(USB, max_episode_steps=1) as (env, hardware):
        session = env.get_wrapper_attr("backend").session
        assert not session.resume_control()
        env.reset(seed=0)
        env.step(make_action(env))
        request_count = len(hardware.requests)
        assert session.resume_control()
        assert session.is_engaged
        assert len(hardware.requests) == request_count
        session.halt_arms(faulted=True)
        assert not session.resume_control()
        assert not session.is_engaged
