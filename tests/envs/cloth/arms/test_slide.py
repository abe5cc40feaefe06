import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import SLIDE, hash_observations, run_expert_episode

import touchgym
from touchgym.specs.cloth_gripper import CONTROL_PERIOD, SLIDE_SPEED
from touchgym.studies.rollout.episode_loop import run_episode


def make_env(**options):
    return gym.make(SLIDE, **options)


def run_constant_action(env, action, seed=0):
    return list(run_episode(env, lambda obs: action, seed))


def test_the_env_passes_the_gymnasium_checker():
    with pytest.warns(UserWarning, match="infinity"):
        check_env(make_env(tactile_field=True, privileged=True, randomize="train").unwrapped, skip_render_check=True)


@pytest.mark.parametrize("hem", ["thin", "thick"])
def test_the_expert_follows_the_edge_to_its_corner(hem):
    env = make_env(hem=hem, privileged=True)
    last_step = run_expert_episode(env, 0)[-1]
    assert last_step.outcome == "success"
    assert last_step.reward == 1
    assert 0.16 < last_step.info["distance"] < 0.23
    corner_position = last_step.obs["privileged"][14]
    pad_position = env.unwrapped.backend.physics.positions[1]
    assert np.linalg.norm(corner_position - pad_position) < 0.035


def test_the_shipped_policy_completes_a_horizontal_slide():
    policy = touchgym.load_policy("cloth-slide-horizontal")
    env = make_env(**policy.env_kwargs, hem="thin", privileged=True)
    steps = list(run_episode(env, policy, 10_000))
    assert steps[-1].outcome == "success"
    assert steps[-1].obs["state"][0] - steps[0].obs["state"][0] > 0.45
    pad_distances = np.linalg.norm(steps[-1].obs["privileged"] - env.unwrapped.backend.physics.positions[1], axis=1)
    inward, along = env.unwrapped.options.towel.vertex_uvs[pad_distances.argmin()]
    assert pad_distances.min() < 0.02
    assert inward < 0.03
    assert along > 0.6


@pytest.mark.parametrize(
    ("action", "outcome"),
    [([0, -1, 0, 0], "lost_edge"), ([0, 0, 0, 1], "stopped_early"), ([-1, 0.3, 0, 0], "arms_too_near")],
)
def test_each_failure_has_its_reason(action, outcome):
    assert run_constant_action(make_env(), action)[-1].outcome == outcome


def test_drag_is_friction_times_squeeze_force_and_rises_at_the_corner():
    env = make_env(coverage=(0.6, 0.6), tactile_field=True)
    physics = env.unwrapped.backend.physics
    expert = touchgym.expert(env)
    squeeze_forces, drag_forces, marker_shears = [], [], []
    for step in run_episode(env, lambda obs: expert(obs) * (1, 1, 1, 0), 0):
        assert not physics.data.eq_active[4:8].any()
        if physics.is_gripping(1):
            squeeze_forces.append(physics.get_squeeze_force(1))
            drag_forces.append(np.hypot(*physics.get_gel_contact(1, (9, 12), np.random.default_rng(0)).shear))
            marker_shears.append(np.linalg.norm(step.obs["tactile_field_left"][..., 1:].mean(axis=(0, 1))))
    assert step.outcome == "lost_edge"  # it never stopped, and slid off the end
    edge_steps = slice(20, -30)
    corner_steps = slice(-14, -6)
    friction = np.median(drag_forces[edge_steps]) / np.median(squeeze_forces[edge_steps])
    assert friction == pytest.approx(physics.friction, rel=0.2)
    assert np.median(marker_shears[corner_steps]) > 1.5 * np.median(marker_shears[edge_steps])


def test_velocities_are_in_the_stated_units_and_capped():
    env = make_env()
    initial_state = env.reset(seed=0)[0]["state"]
    assert env.step([0.5, 0, 0.3, 0])[0]["state"] - initial_state == pytest.approx(
        CONTROL_PERIOD * np.array([0.04, 0, 0.3]), abs=2e-5
    )
    initial_state = env.reset(seed=0)[0]["state"]
    displacement = env.step([9, 9, 0, 0])[0]["state"] - initial_state
    assert displacement[:2] == pytest.approx(SLIDE_SPEED * CONTROL_PERIOD / np.sqrt(2), abs=2e-5)


@pytest.mark.parametrize("coverage", [0.25, 0.75])
@pytest.mark.parametrize("direction", ["vertical", "horizontal"])
def test_initial_pad_coverage_equals_the_option(coverage, direction):
    env = make_env(coverage=(coverage, coverage), direction=direction)
    env.reset(seed=1)
    assert (env.unwrapped.backend.physics.pinches[1].layers > 0).mean() == pytest.approx(coverage, abs=0.08)


def test_a_seed_and_a_snapshot_each_reproduce_the_observations():
    def run_five_steps(env):
        return [env.step([0.5, 0.1, 0.1, 0])[0] for _ in range(5)]

    env = make_env(randomize="held-out", tactile_field=True)
    reused_env = make_env(randomize="held-out", tactile_field=True)
    run_constant_action(reused_env, [0, -1, 0, 0], seed=9)
    observations = [env.reset(seed=2)[0], *run_five_steps(env)]
    assert hash_observations([reused_env.reset(seed=2)[0], *run_five_steps(reused_env)]) == hash_observations(
        observations
    )
    assert hash_observations([touchgym.restore(reused_env, touchgym.snapshot(env))]) == hash_observations(
        observations[-1:]
    )
    assert hash_observations(run_five_steps(env)) == hash_observations(run_five_steps(reused_env))


def test_diverged_cloth_is_reported_and_never_scored():
    env = make_env()
    env.reset(seed=0)
    env.unwrapped.backend.physics.data.qvel[300] = np.nan
    with pytest.raises(touchgym.PhysicsDiverged, match="the physics diverged"):
        env.step([0, 0, 0, 1])
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0, 0, 0, 1])
    assert not env.reset(seed=0)[1]["failure"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"hem": "thik"}, "'thick'"), ({"direction": "down"}, "vertical"), ({"coverage": (25, 75)}, "from 0.1 to 1")],
)
def test_an_invalid_option_error_lists_the_valid_values(options, message):
    with pytest.raises(ValueError, match=message):
        make_env(**options)
