from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import UNFOLD
from scipy.spatial.transform import Rotation

import touchgym
from touchgym.envs.cloth.arms import unfolding_starts
from touchgym.envs.cloth.arms.silhouette import compute_open_fraction
from touchgym.envs.cloth.drape_metrics import has_self_intersection
from touchgym.envs.cloth.towel import Towel
from touchgym.policies.unfolding.depth_features import backproject_depth
from touchgym.policies.unfolding.machine import UnfoldPolicy
from touchgym.specs.cloth_gripper import UNFOLDING_STAGES
from touchgym.studies.cloth.grasp_map import GRASP_COLOR, draw_grasp_map
from touchgym.studies.rollout.episode_loop import run_episode

UNFOLD_V1 = "touchgym/ClothUnfold-v1"
OPEN_ACTION = np.tile([0, 0, 0, 0, 0, 0, 1.0], 2)


def count_crossings(vertices, faces, edges):
    """Return the number of edges that pass through a face, by the signs of tetrahedra's volumes."""

    def compute_volumes(a, b, c, d):
        return np.sum(np.cross(b - a, c - a) * (d - a), axis=-1)

    start, end = vertices[edges.T][:, :, None]
    a, b, c = vertices[faces.T][:, None]
    is_straddling = compute_volumes(a, b, c, start) * compute_volumes(a, b, c, end) < 0
    side_signs = sum(np.sign(compute_volumes(start, end, *side)) for side in ((a, b), (b, c), (c, a)))
    shares_vertex = (edges[:, None, :, None] == faces[None, :, None]).any(axis=(2, 3))
    return int((is_straddling & (np.abs(side_signs) == 3) & ~shares_vertex).sum())


@pytest.mark.parametrize("yaw", [0, 2.0])
@pytest.mark.parametrize(
    ("shape", "expected"), [("flat", 1), ("swung", 0.5), ("halved", 0.5), ("corner folded", 0.875)]
)
def test_the_open_fraction_is_the_projected_area_over_the_flat_area(shape, expected, yaw):
    towel = Towel(size=0.28, mesh=15)
    u, v = towel.vertex_uvs.T
    overhang = np.maximum(u + v - 0.42, 0)
    x, y, z = {
        "flat": (u, 0 * u, -v),
        "swung": (u, v * np.sin(np.pi / 3), -v * np.cos(np.pi / 3)),
        "halved": (np.minimum(u, 0.28 - u), u / 100, -v),
        "corner folded": (u - overhang, overhang / 100, overhang - v),
    }[shape]
    rotation = Rotation.from_euler("z", yaw)
    positions = rotation.apply([(0, 0, 0), (0.28, 0, 0)])
    fraction = compute_open_fraction(towel, rotation.apply(np.column_stack([x, y, z])), positions)
    assert fraction == pytest.approx(expected, abs=0.025 if shape == "corner folded" else 0.012)


@pytest.mark.parametrize(
    ("env_id", "open_fraction", "expected"), [(UNFOLD_V1, 0.86, True), (UNFOLD_V1, 0.84, False), (UNFOLD, 0.5, True)]
)
def test_only_v1_needs_the_towel_to_hang_open(monkeypatch, env_id, open_fraction, expected):
    env = gym.make(env_id, fast_physics=True, substeps=1)
    env.reset(seed=0)
    task = env.unwrapped
    side, _ = task._episode.backend_state.towel_extent
    state = replace(
        task._episode.backend_state,
        positions=np.array([(0, 0, 0.55), (side, 0, 0.55)]),
        grasp_uvs=np.array([(0, 0), (0, side)]),
        open_fraction=open_fraction,
    )
    monkeypatch.setattr(task.backend, "execute", lambda command: state)
    assert [env.step(-OPEN_ACTION)[-1]["is_success"] for _ in range(15)][-1] == expected


def test_crumpled_starts_vary_and_lie_on_the_floor_in_the_spaces_of_v0():
    env = gym.make(UNFOLD_V1, privileged=True)
    assert env.observation_space == gym.make(UNFOLD, privileged=True).observation_space
    sizes = set()
    heights = []
    for seed in range(3):
        vertices = env.reset(seed=seed)[0]["privileged"]
        sizes.add(env.unwrapped.backend.physics.towel.size)
        assert 0 < vertices[:, 2].min() < 0.003
        heights.append(vertices[:, 2].max())
    assert len(sizes) == 3
    assert 0.02 < np.median(heights) < 0.12


@pytest.mark.parametrize(("min_visible_height", "seed"), [(-1.0, 10_002), (0.004, 10_042)], ids=["simulated", "real"])
def test_the_policy_picks_up_a_soft_towel_that_lies_flat(monkeypatch, min_visible_height, seed):
    def mask_depth(obs):
        depth = obs["depth"].copy()
        depth[depth > 0] *= backproject_depth(depth)[:, 2] > min_visible_height
        return obs | {"depth": depth}

    flat_towel = np.column_stack([Towel(mesh=15).vertex_uvs, np.full(225, 7.5e-4)])
    monkeypatch.setattr(unfolding_starts, "_load_crumpled_bank", lambda: flat_towel[None])
    policy = UnfoldPolicy(env_version=1)
    env = gym.make(policy.env_id, **policy.env_kwargs, privileged=True, tactile_size=(30, 40), max_episode_steps=2000)
    env = gym.wrappers.TransformObservation(env, mask_depth, env.observation_space)
    assert any(step.obs["privileged"][:, 2].max() > 0.15 for step in run_episode(env, policy, seed))


def test_no_start_has_layers_that_pass_through_each_other():
    towel = Towel(mesh=15)
    edges = np.unique(np.sort(towel.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
    # Seed 6's first pleated towel intersects itself.
    pleated_vertices = unfolding_starts._sample_pleated_vertices(towel, np.random.default_rng(6))
    assert count_crossings(pleated_vertices, towel.faces, edges) == 0
    assert not any(has_self_intersection(towel, vertices) for vertices in unfolding_starts._load_crumpled_bank())


def test_the_layers_of_a_falling_towel_do_not_pass_through_each_other():
    env = gym.make(UNFOLD_V1, start="edge", tactile_size=(30, 40))
    env.reset(seed=0)
    physics = env.unwrapped.backend.physics
    mesh = (physics.towel.faces, physics.model.flex_edge)
    for _ in range(40):
        env.step(OPEN_ACTION)
    assert (physics.vertices[:, 2] < 0.003).sum() > 10
    assert count_crossings(physics.vertices, *mesh) == 0
    pierced_vertices = physics.sample.rest_vertices.copy()
    pierced_vertices[0] = (0.101, 0.093, -0.05)
    pierced_vertices[[1, 15, 16], 2] += 0.05
    assert count_crossings(pierced_vertices, *mesh) > 0


@pytest.mark.parametrize("stage", UNFOLDING_STAGES)
def test_each_start_is_in_its_stage(stage):
    assert gym.make(UNFOLD_V1, start=stage, reward="dense").reset(seed=0)[1]["stage"] == stage


def test_the_shipped_policy_opens_the_towel_and_the_dense_reward_follows_its_progress():
    policy = UnfoldPolicy(env_version=1, start="slide")
    env = gym.make(policy.env_id, **policy.env_kwargs, reward="dense", privileged=True)
    steps = list(run_episode(env, policy, 10_004))
    assert steps[-1].outcome == "success"
    side = env.unwrapped.backend.physics.towel.size
    corner_heights = np.sort(steps[-1].obs["privileged"][[0, 14, 210, 224], 2])
    assert corner_heights == pytest.approx([0.55 - side, 0.55 - side, 0.55, 0.55], abs=0.06)
    assert (draw_grasp_map(env) == GRASP_COLOR).all(axis=2).sum() > 400

    returns = np.cumsum([step.reward for step in steps[1:]])
    assert np.diff(returns[:-1:30]).min() > -0.02
    assert 1.2 < returns[-1] < 1.4  # success, and the last 1.5 stages of 5


def test_the_expert_opens_the_towel_without_tactile_fields():
    env = gym.make(UNFOLD_V1, start="unfold", tactile_size=(30, 40), max_episode_steps=400)
    assert list(run_episode(env, touchgym.expert(env), 10_004))[-1].outcome == "success"


def test_dropping_the_towel_is_penalised_by_the_dense_reward():
    env = gym.make(UNFOLD_V1, start="edge", reward="dense")
    env.reset(seed=0)
    assert sum(env.step(OPEN_ACTION)[1] for _ in range(15)) < -0.3


@pytest.mark.parametrize("options", [{"reward": "dense"}, {"start": "edge"}])
def test_options_that_need_the_simulator_are_refused_with_a_lab(options):
    with pytest.raises(ValueError, match="need the simulator"):
        gym.make(UNFOLD_V1, lab="lab.toml", **options)


def test_the_shipped_policy_is_for_v1_alone():
    with pytest.raises(ValueError, match="is for touchgym/ClothUnfold-v1"):
        touchgym.load_policy("cloth-unfold-v1", gym.make(UNFOLD, tactile_field=True))
