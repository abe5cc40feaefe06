"""Each stage of the shipped unfolding policy, with its shipped networks, from a constructed initial state.

A full episode sometimes fails, and rounding error determines which. These initial states are well inside
each stage's range, so every one must succeed, and the result is checked on the simulator's vertices.
"""

import gymnasium as gym
import numpy as np
import pytest
from towel_starts import reset_with_side_edge_clamped

from touchgym.policies.unfolding import corner_grasp, edge_search, holding, picking
from touchgym.policies.unfolding.machine import UnfoldPolicy
from touchgym.policies.unfolding.motions import CLAMP_WIDTH, ArmCommander
from touchgym.specs.cloth_gripper import MAX_WIDTH
from touchgym.specs.workcell_geometry import HANG_POSITION, LEFT, RIGHT

CORNER_INDICES = [0, 14, 210, 224]
SEED = 10_000


@pytest.fixture(scope="module")
def perception_models():
    return edge_search.PerceptionModels.load_shipped()


def make_arms(observation, widths):
    arms = ArmCommander()
    arms.obs = observation
    arms.widths[:] = widths
    return arms


def run_stage(env, arms, stage):
    """Return the stage's own result, or the env's if the episode ends first."""
    while True:
        try:
            action = next(stage)
        except StopIteration as stop:
            return stop.value
        arms.obs, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            assert info["is_success"], info
            return "success"


def get_corner_distance(arms, arm):
    return np.linalg.norm(arms.obs["privileged"][CORNER_INDICES] - arms.get_pose(arm).position, axis=1).min()


def reset_v1(start, widths):
    env = gym.make("touchgym/ClothUnfold-v1", start=start, privileged=True, tactile_field=start == "edge")
    return env, make_arms(env.reset(seed=SEED)[0], widths)


def test_pick_lifts_a_crumpled_towel_clear_of_the_table():
    env, arms = reset_v1("pick", MAX_WIDTH)
    assert run_stage(env, arms, picking.pick_towel(arms, np.random.default_rng(0)))
    assert arms.obs["privileged"][:, 2].min() > 0.08
    assert arms.get_pose(RIGHT).position == pytest.approx(HANG_POSITION, abs=0.02)


def test_corner_leaves_the_towel_hanging_straight_from_the_left_gripper():
    env, arms = reset_v1("corner", (MAX_WIDTH, CLAMP_WIDTH))
    assert run_stage(env, arms, corner_grasp.grasp_corner(arms))
    assert get_corner_distance(arms, LEFT) < 0.04
    assert get_corner_distance(arms, RIGHT) > 0.05
    vertices = arms.obs["privileged"]
    top_vertices = vertices[np.linalg.norm(vertices - HANG_POSITION, axis=1) < 0.05]
    assert top_vertices[:, 2].mean() < HANG_POSITION[2] - 0.01  # a sideways grip holds them above the pads


def test_edge_grasps_an_edge_next_to_the_held_corner():
    env, arms = reset_v1("edge", (CLAMP_WIDTH, MAX_WIDTH))
    search = edge_search.EdgeSearch(arms, edge_search.PerceptionModels.load_shipped(1), regrasp=True)
    assert run_stage(env, arms, search.grasp_edge())
    physics = env.unwrapped.backend.physics
    held_corner = physics.towel.size * np.rint(physics.get_grasp_uv(LEFT) / physics.towel.size)
    assert np.abs(physics.get_grasp_uv(RIGHT) - held_corner).min() < 0.02


def test_slide_reaches_the_next_corner_and_unfold_opens_the_towel(monkeypatch, perception_models):
    env, observation = reset_with_side_edge_clamped(monkeypatch, span=0.12, tactile_field=True)
    policy = UnfoldPolicy(perception_models)
    arms = policy._arms = make_arms(observation, (CLAMP_WIDTH, MAX_WIDTH))
    run_stage(env, arms, arms.set_grip(RIGHT, edge_search.TUNINGS[0].sliding_width, 0.3))
    assert run_stage(env, arms, edge_search.EdgeSearch(arms, perception_models, regrasp=True).slide_to_corner())
    assert get_corner_distance(arms, RIGHT) < 0.04
    assert run_stage(env, arms, policy._unfold()) == "success"
    corner_heights = np.sort(arms.obs["privileged"][CORNER_INDICES, 2])
    assert corner_heights == pytest.approx([0.25, 0.25, 0.55, 0.55], abs=0.08)


def test_the_policy_runs_the_stages_in_order_and_restarts_after_a_failure(monkeypatch, perception_models):
    def make_stage(*results):
        remaining_results = iter(results)

        def run_scripted_stage(*arguments):
            yield np.zeros(14)
            return next(remaining_results)

        return run_scripted_stage

    monkeypatch.setattr(picking, "pick_towel", make_stage(False, True, True))
    monkeypatch.setattr(corner_grasp, "grasp_corner", make_stage(False, True))
    monkeypatch.setattr(holding, "drop_towel", make_stage(None, None))
    monkeypatch.setattr(edge_search.EdgeSearch, "grasp_edge", make_stage(True, True))
    monkeypatch.setattr(edge_search.EdgeSearch, "slide_to_corner", make_stage(False, True))
    monkeypatch.setattr(UnfoldPolicy, "_unfold", make_stage())
    policy = UnfoldPolicy(perception_models)
    for _ in range(12):
        policy({"depth": np.ones((2, 2))})
    assert policy.get_stage_results() == [
        *[("pick", False), ("pick", True), ("corner", False), ("pick", True), ("corner", True)],
        *[("edge", True), ("slide", False), ("edge", True), ("slide", True), ("unfold", None)],
    ]
