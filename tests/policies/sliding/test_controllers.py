from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import SLIDE

import touchgym
from touchgym.data.external.slide_logs import read_slide_logs
from touchgym.policies.sliding.policy import SlidePolicy
from touchgym.policies.unfolding.machine import UnfoldPolicy
from touchgym.specs.cloth_gripper import compute_coverage_offset
from touchgym.specs.tactile_samples import Edge
from touchgym.studies.cloth import sliding
from touchgym.studies.evaluation import evaluate
from touchgym.studies.rollout.episode_loop import run_episode
from touchgym.studies.runner.study_config import load_study_config


def test_the_shipped_vertical_controller_stops_at_the_corner_by_touch():
    results = evaluate("cloth-slide-vertical", episodes=1, workers=1)
    assert results.success.value == 1 and results.metrics["mean distance, m"] > 0.17


@pytest.mark.parametrize("controller", ["p", "lqr", "tvlqr"])
def test_each_horizontal_controller_increases_the_pad_coverage_from_one_half(controller):
    policy = SlidePolicy("horizontal", controller)
    env = gym.make(policy.env_id, **policy.env_kwargs, max_episode_steps=60)
    last_step = list(run_episode(env, policy, 0))[-1]
    assert last_step.outcome == "timeout" and last_step.info["distance"] > 0.05
    assert (env.unwrapped.backend.physics.pinches[1].layers > 0).mean() > 0.55


@pytest.mark.parametrize(
    ("along", "inward", "coverage", "should_stop"),
    [
        (0.4, 0.1, 0.2, False),
        (0.4, 0.175, 0.4, False),
        (0.4, 0.175, 0.2, True),
        (0.66, 0.1, 0.7, False),
        (0.66, 0.1, 0.4, True),
        (0.66, 0.175, 0.7, True),
    ],
)
def test_a_horizontal_slide_stops_sooner_in_its_final_phase(along, inward, coverage, should_stop):
    policy = SlidePolicy("horizontal", edge=lambda obs: Edge("edge", compute_coverage_offset(coverage), 0.0))
    assert policy({"state": np.array([along, inward, 0])})[3] == should_stop


def test_a_controller_rejects_another_env():
    with pytest.raises(ValueError, match="needs direction='horizontal'"):
        touchgym.load_policy("cloth-slide-horizontal", gym.make(SLIDE, tactile_field=True))
    with pytest.raises(ValueError, match="is for touchgym/ClothUnfold"):
        evaluate(UnfoldPolicy(), "ClothSlide-v0")


@pytest.mark.parametrize(("env_version", "column_count"), [(0, 5), (1, 7)])
def test_collected_runs_are_logs_that_the_fit_reads(monkeypatch, env_version, column_count):
    env = sliding._get_shared_env("thin", env_version)
    monkeypatch.setattr(sliding, "_get_shared_env", lambda hem, env_version: gym.wrappers.TimeLimit(env, 20))
    assert sliding.collect_runs("out", 1, workers=1, env_version=env_version) == 20
    (run,) = read_slide_logs(Path("out/run_0000.csv"))
    assert np.diff(run[:, 0]) == pytest.approx(1 / 30, abs=1e-5) and run[:, -1].std() > 0.03
    assert run.shape[1] == column_count


def test_the_study_has_distinct_cells_for_each_controller():
    cells = load_study_config("cloth-sliding").cells
    assert len({repr(cell.config) for cell in cells}) == len(cells)
    assert {cell.config.controller for cell in cells} == {"p", "lqr", "tvlqr"}
