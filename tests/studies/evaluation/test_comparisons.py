import gymnasium as gym
import numpy as np
import pytest
from helpers import NO_IMAGE_OPTIONS, USB

import touchgym
from touchgym.studies.evaluation import evaluate
from touchgym.studies.rollout.episode_loop import run_episode


class ExpertReplay:
    """Repeats the actions that the expert takes with seed 0, in this policy's action mode."""

    env_id = USB

    def __init__(self, **env_kwargs):
        self.env_kwargs = NO_IMAGE_OPTIONS | env_kwargs
        env = gym.make(USB, **self.env_kwargs)
        self.actions = [step.action for step in run_episode(env, touchgym.expert(env), 0)][1:]

    def reset(self):
        self.remaining_actions = iter(self.actions)

    def __call__(self, obs):
        return next(self.remaining_actions, np.zeros(4))


@pytest.mark.parametrize("options", [{}, {"action_mode": "absolute"}])
def test_each_policy_runs_with_its_own_action_mode(options):
    absolute = ExpertReplay(action_mode="absolute", start="grasped")
    delta = ExpertReplay(action_mode="delta", start="grasped")
    results = evaluate(absolute, against=delta, env=options, episodes=1, workers=1)
    assert results.trials == [evaluate(policy, episodes=1, workers=1).trials[0] for policy in (absolute, delta)]
    assert [trials[0].outcome for trials in results.trials] == ["success", "success"]
    assert results.report.config["against_env_kwargs"]["action_mode"] == "delta"
