from types import SimpleNamespace

import pytest
from helpers import USB

from touchgym.studies.rollout.env_config import choose_env_configs


def make_policy_stub(**env_kwargs):
    return SimpleNamespace(env_id=USB, env_kwargs=env_kwargs)


def test_task_settings_are_shared_and_observation_options_are_not():
    first = make_policy_stub(start="grasped", cameras=("wrist",), action_mode="absolute")
    configs = choose_env_configs([first, lambda obs: 0], None, {"layout": "fixed"}, against_options={"depth": True})
    assert configs[0].kwargs == first.env_kwargs | {"layout": "fixed"}
    assert configs[1].kwargs == {"start": "grasped", "layout": "fixed", "depth": True}


def test_conflicting_task_settings_are_refused_until_env_chooses_one():
    policies = [make_policy_stub(start="grasped"), make_policy_stub(start="holder")]
    with pytest.raises(ValueError, match="start is 'grasped' for the first and 'holder' for the second"):
        choose_env_configs(policies, None, {})
    configs = choose_env_configs(policies, None, {"start": "holder"})
    assert [config.kwargs for config in configs] == [{"start": "holder"}] * 2
    with pytest.raises(ValueError, match="unknown observation or action option in against_env, 'start'"):
        choose_env_configs(policies, None, {}, against_options={"start": "holder"})
