import gymnasium as gym
import numpy as np
import pytest
from helpers import SLIDE, hash_observations

import touchgym
from touchgym.envs.cloth.arms import initial_states
from touchgym.envs.cloth.arms.options import SlideOptions
from touchgym.studies.robot.rehearsal import open_rehearsal
from touchgym.studies.rollout.episode_loop import run_episode

SLIDE_V1 = "touchgym/ClothSlide-v1"


@pytest.mark.parametrize("direction", ["vertical", "horizontal"])
def test_v1_has_the_spaces_of_v0(direction):
    options = {"direction": direction, "privileged": True, "tactile_field": True}
    env = gym.make(SLIDE_V1, **options)
    old_env = gym.make(SLIDE, **options)
    assert (env.observation_space, env.action_space) == (old_env.observation_space, old_env.action_space)
    assert env.reset(seed=0)[0] in env.observation_space


def test_towels_vary_and_the_hem_option_changes_only_the_hems():
    def sample_towels(hem):
        options = SlideOptions(varied_towels=True, hem=hem)
        return [options.sample_towel(np.random.default_rng(seed)) for seed in range(100)]

    thin_samples = sample_towels("thin")
    thick_samples = sample_towels("thick")
    assert [sample.towel for sample in thin_samples] == [sample.towel for sample in thick_samples]
    assert np.ptp([sample.towel.size for sample in thin_samples]) > 0.24
    assert np.ptp([sample.towel.stiffness for sample in thin_samples]) > 1.2
    thin_thicknesses = {sample.hems[1].extra_thickness for sample in thin_samples}
    assert len(thin_thicknesses) == 100
    assert max(thin_thicknesses) < min(sample.hems[1].extra_thickness for sample in thick_samples)
    assert 30 < sum(sample.hems[1].extra_thickness > 1e-3 for sample in sample_towels("random")) < 70


def test_a_seed_and_a_snapshot_each_reproduce_a_varied_towel():
    def run_three_steps(env):
        return hash_observations([env.step([0.5, 0.1, 0.1, 0])[0] for _ in range(3)])

    env = gym.make(SLIDE_V1, randomize="train")
    other_env = gym.make(SLIDE_V1, randomize="train")
    env.reset(seed=2)
    other_env.reset(seed=9)
    snapshot = touchgym.snapshot(env)
    expected_hash = run_three_steps(env)
    touchgym.restore(other_env, snapshot)
    assert run_three_steps(other_env) == expected_hash
    other_env.reset(seed=2)
    assert run_three_steps(other_env) == expected_hash


@pytest.mark.parametrize(("seed", "substeps"), [(10_000, 2), (10_052, 2), (10_000, 4)])
def test_the_vertical_controller_stops_at_the_corner_of_a_towel_of_unknown_size(seed, substeps):
    policy = touchgym.load_policy("cloth-slide-vertical-v1")
    env = gym.make(policy.env_id, **policy.env_kwargs, privileged=True, substeps=substeps)
    last_step = list(run_episode(env, policy, seed))[-1]
    assert last_step.outcome == "success"
    pad_position = env.unwrapped.backend.physics.positions[1]
    assert np.linalg.norm(last_step.obs["privileged"][14] - pad_position) < 0.035


def test_the_open_loop_policy_slides_off_a_small_towel():
    policy = touchgym.load_policy("cloth-slide-vertical-open-loop")
    env = gym.make(policy.env_id, **policy.env_kwargs)
    assert list(run_episode(env, policy, 10_010))[-1].outcome == "lost_edge"
    assert env.unwrapped.backend.physics.towel.size < 0.2


def test_the_horizontal_controller_follows_a_thick_hem_to_its_corner():
    policy = touchgym.load_policy("cloth-slide-horizontal-v1")
    env = gym.make(policy.env_id, **policy.env_kwargs, hem="thick", privileged=True)
    # One slide in four fails, and rounding error can determine which.
    last_steps = (list(run_episode(env, policy, seed))[-1] for seed in (10_112, 10_109, 10_105))
    last_step = next((step for step in last_steps if step.outcome == "success"), None)
    assert last_step is not None
    pad_position = env.unwrapped.backend.physics.positions[1]
    assert np.linalg.norm(last_step.obs["privileged"][34] - pad_position) < 0.035


@pytest.mark.usefixtures("speed_up_ur5_resets")
def test_on_real_arms_the_operator_judges_a_stop_on_a_varied_towel():
    policy = touchgym.load_policy("cloth-slide-vertical-v1")
    with open_rehearsal(SLIDE_V1, "episodes", **policy.env_kwargs) as (env, _):
        assert list(run_episode(env, lambda obs: np.array([0, 0, 0, 1.0]), 10_000))[-1].outcome == "stopped_early"
        assert list(run_episode(env, policy, 10_000))[-1].outcome == "success"


def test_the_squeeze_of_a_sliding_grip_does_not_depend_on_the_timestep():
    def measure_squeeze_force(substeps):
        env = gym.make(SLIDE_V1, direction="horizontal", coverage=(0.8, 0.8), substeps=substeps)
        env.reset(seed=10_000)
        forces = []
        for _ in range(12):
            env.step(np.array([0.9, 0.3, 0, 0]))
            forces.append(env.unwrapped.backend.physics.get_squeeze_force(1))
        return np.median(forces[3:])

    assert measure_squeeze_force(4) == pytest.approx(measure_squeeze_force(2), rel=0.06)


def test_long_settling_steps_leave_the_towel_on_the_table_and_in_both_grips(monkeypatch):
    def settle_towel():
        env.reset(seed=10_001)
        return physics.vertices.copy(), np.array([physics.get_grasp_uv(arm) for arm in range(2)])

    env = gym.make("touchgym/ClothSlide-v1", direction="horizontal")
    physics = env.unwrapped.backend.physics
    vertices, grasp_uvs = settle_towel()
    assert physics.model.opt.timestep == pytest.approx(1 / 60)
    monkeypatch.setitem(initial_states.CLAMPED_TIMESTEP_SCALES, "horizontal", (1,) * 7)
    monkeypatch.setattr(initial_states, "SLIDING_TIMESTEP_SCALES", (1,) * 6)
    expected_vertices, expected_grasp_uvs = settle_towel()
    assert vertices[:, 2].min() > -0.004
    assert np.linalg.norm(vertices - expected_vertices, axis=1).mean() < 0.01
    assert grasp_uvs == pytest.approx(expected_grasp_uvs, abs=1e-3)
