"""`camera_configs` and the public camera matrices. The oracles are MuJoCo's ray casting and OpenCV's projection."""

import copy
import json
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import gymnasium as gym
import mujoco
import numpy as np
import pytest
import tomlkit
from gymnasium.utils.env_checker import data_equivalence
from helpers import USB, write_lab_file
from scipy.spatial.transform import Rotation

import touchgym
from touchgym import CameraConfig
from touchgym.envs.cameras import VISIBLE_GROUP

NEAR_PLANE = 0.005
SIDE_FIELDS = {
    "position": (0.75, -0.3, 0.25),
    "look_at": (0.55, 0.0, 0.03),
    "size": (480, 640),
    "fx": 615.0,
    "fy": 540.0,
    "cx": 370.0,
    "cy": 205.0,
}
SIDE = CameraConfig(**SIDE_FIELDS)
PALM_ROTATION = Rotation.from_euler("xy", (180, 25), degrees=True)
PALM = replace(
    SIDE,
    mount="hand",
    position=(0.07, 0.01, 0.04),
    look_at=None,
    rotation=PALM_ROTATION.as_quat(scalar_first=True),
)
TOP = replace(SIDE, position=(0.66, 0, 0.4), look_at=(0.66, 0, 0), up=(1, 0, 0))
CONFIGS = {"side": SIDE, "palm": PALM, "render": TOP}
OPTIONS = {"camera_configs": CONFIGS, "sensor": None, "depth": True, "image_size": (45, 70), "randomize": "held-out"}


def run_expert(env, step_count):
    env.reset(seed=0)
    expert = touchgym.expert(env)
    return [env.step(expert())[0] for _ in range(step_count)][-1]


def back_project(depth, matrices):
    """Return the camera's position, and the world point of each pixel that has a depth."""
    rows, columns = np.nonzero(depth)
    rays = np.linalg.solve(matrices.intrinsic, np.stack([columns, rows, np.ones_like(rows)]))
    camera_to_world = np.linalg.inv(matrices.extrinsic)
    position = camera_to_world[:3, 3].copy()
    return position, (camera_to_world[:3, :3] @ (rays * depth[rows, columns])).T + position


def compute_ray_errors(physics, origin, points):
    """Return each point's distance to the first visible geom along its ray from `origin`."""
    groups = (np.arange(6) == VISIBLE_GROUP).astype(np.uint8)
    errors = []
    for offset in points - origin:
        distance = np.linalg.norm(offset)
        direction = offset / distance
        # Start at the near plane: randomisation can move the wrist camera into the mesh of its own lens.
        start = origin + NEAR_PLANE * direction
        hit_distance = NEAR_PLANE + mujoco.mj_ray(physics.model, physics.data, start, direction, groups, 1, -1, None)
        errors.append(abs(hit_distance - distance))
    return np.array(errors)


@pytest.mark.parametrize("name", ["wrist", "front", *CONFIGS])
def test_back_projected_depth_lies_on_mujocos_geometry_after_randomisation_and_motion(name):
    env = gym.make(USB, cameras=name, **OPTIONS)
    depth = run_expert(env, 25)[f"depth_{name}"]
    origin, points = back_project(depth, env.unwrapped.get_camera_matrices()[name])
    errors = compute_ray_errors(env.unwrapped.backend.physics, origin, points[::3])
    assert len(errors) > 400
    assert np.mean(errors < 1e-4) > 0.95  # the rest is the cable, which is not a MuJoCo geom


@pytest.mark.parametrize("image_size", [(480, 640), (96, 96), (60, 160)])
def test_intrinsics_follow_a_central_crop_and_a_resize(image_size):
    env = gym.make(USB, camera_configs=CONFIGS, cameras="side", image_size=image_size, sensor=None)
    env.reset(seed=0)
    intrinsic = env.unwrapped.get_camera_matrices()["side"].intrinsic
    # Each pixel of this image stores the slopes x / z and y / z of its ray, and bilinear resizing preserves them.
    rows, columns = np.indices(SIDE.size)
    slopes = np.dstack([(columns - SIDE.cx) / SIDE.fx, (rows - SIDE.cy) / SIDE.fy])
    crop = {(480, 640): slopes, (96, 96): slopes[:, 80:-80], (60, 160): slopes[120:-120]}[image_size]
    rays = np.dstack([cv2.resize(crop, image_size[::-1]), np.ones(image_size)])
    expected_pixels = np.dstack(np.indices(image_size)[::-1])
    np.testing.assert_allclose((rays @ intrinsic.T)[..., :2], expected_pixels, atol=1e-4)


def test_nominal_poses_are_those_of_the_configs():
    env = gym.make(USB, cameras=tuple(CONFIGS), **OPTIONS | {"randomize": "none"})
    run_expert(env, 25)
    matrices = env.unwrapped.get_camera_matrices()
    side_pose, palm_pose, top_pose = (np.linalg.inv(matrices[name].extrinsic) for name in CONFIGS)
    assert side_pose[:3, 3] == pytest.approx(SIDE.position)
    assert (matrices["side"].extrinsic @ (*SIDE.look_at, 1))[:2] == pytest.approx([0, 0], abs=1e-12)
    assert top_pose[:3, 1] == pytest.approx([-1, 0, 0], abs=1e-12)
    hand = env.unwrapped.backend.physics.data.body("hand")
    hand_rotation = hand.xmat.reshape(3, 3)
    assert hand_rotation == pytest.approx(np.eye(3), abs=0.02)
    assert palm_pose[:3, 3] == pytest.approx(hand.xpos + hand_rotation @ PALM.position)
    assert palm_pose[:3, :3] == pytest.approx(hand_rotation @ PALM_ROTATION.as_matrix())


def test_randomised_offsets_lie_in_their_ranges_and_are_a_quarter_on_the_hand():
    poses = []
    for randomize in ("none", {"camera_position": (0.009, 0.012), "camera_angle": (0.021, 0.03)}):
        env = gym.make(USB, cameras=("side", "palm"), **OPTIONS | {"randomize": randomize})
        env.reset(seed=0)
        poses.append([np.linalg.inv(matrices.extrinsic) for matrices in env.unwrapped.get_camera_matrices().values()])
    for nominal_pose, pose, scale in zip(*poses, (1, 0.25), strict=True):
        offset = np.linalg.inv(nominal_pose) @ pose
        assert 0.009 * scale < np.linalg.norm(offset[:3, 3]) < 0.012 * scale
        assert 0.021 < Rotation.from_matrix(offset[:3, :3]).magnitude() < 0.03


def test_adding_a_camera_changes_no_other_observation_and_not_the_rendered_frame():
    def run_with(camera_configs):
        cameras = ("wrist", "front", *camera_configs)
        env = gym.make(USB, cameras=cameras, render_mode="rgb_array", **OPTIONS | {"camera_configs": camera_configs})
        return run_expert(env, 3) | {"frame": env.render()}

    all_images = run_with(CONFIGS)
    for camera_configs in ({}, {"palm": PALM}):
        for key, array in run_with(camera_configs).items():
            np.testing.assert_array_equal(array, all_images[key])


def test_a_config_replaces_the_built_in_camera_of_its_name():
    images = []
    for name in ("wrist", "side"):
        env = gym.make(USB, camera_configs={name: SIDE}, cameras=name, sensor=None)
        images.append(env.reset(seed=0)[0][f"camera_{name}"])
    np.testing.assert_array_equal(*images)


def test_a_toml_file_is_stored_as_json_values():
    path = Path("cameras.toml")
    path.write_text(tomlkit.dumps({"side": SIDE_FIELDS}))
    env = gym.make(USB, camera_configs=path, cameras="side", sensor=None)
    path.unlink()
    stored_kwargs = json.loads(json.dumps(env.unwrapped.options.as_kwargs()))
    rebuilt = gym.make(USB, **stored_kwargs)
    assert rebuilt.unwrapped.options.camera_configs == {"side": SIDE}
    assert data_equivalence(rebuilt.reset(seed=0), env.reset(seed=0), exact=True)


def get_public_values(env):
    matrices = {name: asdict(camera) for name, camera in env.get_wrapper_attr("get_camera_matrices")().items()}
    return matrices, env.get_wrapper_attr("get_randomized_values")()


def test_matrices_and_randomised_values_survive_wrappers_copies_and_snapshots():
    options = OPTIONS | {"cameras": ("palm", "side")}
    env = gym.wrappers.FlattenObservation(gym.make(USB, **options))
    with pytest.raises(gym.error.ResetNeeded):
        get_public_values(env)
    run_expert(env, 5)
    restored = gym.make(USB, **options)
    touchgym.restore(restored, touchgym.snapshot(env))
    for other in (restored, copy.deepcopy(env)):
        assert data_equivalence(get_public_values(other), get_public_values(env), exact=True)


def test_a_vector_env_returns_each_envs_matrices_and_randomised_values():
    options = OPTIONS | {"cameras": "palm"}
    envs = gym.make_vec(USB, 2, workers=2, **options)
    envs.reset(seed=7)
    env = gym.make(USB, **options)
    results = zip(envs.call("get_camera_matrices"), envs.call("get_randomized_values"), strict=True)
    for seed, (matrices, values) in enumerate(results, start=7):
        env.reset(seed=seed)
        assert data_equivalence(({"palm": asdict(matrices["palm"])}, values), get_public_values(env), exact=True)
    envs.close()


def test_a_real_robot_has_no_simulated_matrices():
    env = gym.make(USB, lab=write_lab_file(), cameras=(), sensor=None)
    with pytest.raises(ValueError, match="get_camera_matrices needs a simulated env"):
        env.unwrapped.get_camera_matrices()


def test_a_twins_camera_may_have_any_name_but_not_one_in_camera_configs():
    row = [0.6, 0.0, 0.4, 0.0, 1.0, 0.0, 0.0, 0.8]
    twin = {"port": [0.55, 0.05, 0.0481], "holder": [0.54, -0.1, 0.049], "cameras": {"side": row}, "sensor": None}
    env = gym.make(USB, twin=twin, cameras="side")
    env.reset(seed=0)
    matrices = env.unwrapped.get_camera_matrices()["side"]
    assert matrices.intrinsic[1] == pytest.approx([0, 48 / np.tan(0.4), 47.5])
    assert matrices.extrinsic @ (0.6, 0, 0, 1) == pytest.approx([0, 0, 0.4, 1])
    with pytest.raises(ValueError, match="camera_configs and twin both define side"):
        gym.make(USB, twin=twin, camera_configs=CONFIGS)


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"mount": "elbow"}, "camera_configs.side.mount 'elbow'; choose from world, hand"),
        ({"position": (750, -300, 250)}, r"camera_configs.side.position\[0\] must be a number from -10 to 10 m"),
        ({"fx": 0.9}, "camera_configs.side.fx must be a number from 1 "),
        ({"fovy": 0.9}, "unknown key 'camera_configs.side.fovy'"),
        ({"size": (320, 240)}, r"\(cx, cy\) = \(370, 205\), outside its size"),
        ({"look_at": None}, "camera_configs.side must have exactly one of rotation and look_at"),
        ({"rotation": (1, 0, 0, 0)}, "exactly one of rotation and look_at"),
        ({"look_at": None, "rotation": (0, 90, 0, 0)}, "must be a unit quaternion"),
        ({"look_at": SIDE.position}, "look_at must differ from its position"),
        ({"look_at": (0.75, -0.3, 0)}, "up = .* is parallel to the optical axis"),
    ],
)
def test_an_invalid_field_is_rejected_by_name(changes, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        gym.make(USB, camera_configs={"side": SIDE_FIELDS | changes})


@pytest.mark.parametrize(
    ("camera_configs", "expected_message"),
    [
        ({"a/b": SIDE}, "a camera's name must be"),
        ([SIDE], "must be a dict of cameras by name"),
        ("missing.toml", "'missing.toml', which does not exist"),
        ({f"camera{index}": SIDE for index in range(65)}, "the limit is 64"),
        ({"side": SIDE}, "unknown camera 'sied'.* Did you mean 'side'"),
    ],
)
def test_an_invalid_camera_configs_option_is_rejected(camera_configs, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        gym.make(USB, camera_configs=camera_configs, cameras="sied")


def test_a_policy_trained_from_a_camera_file_runs_without_the_file():
    from touchgym.config import overrides
    from touchgym.policies.imitation.settings import ACT_PRESETS
    from touchgym.studies.usb.imitation import train_imitation

    path = Path("cameras.toml")
    path.write_text(tomlkit.dumps({"side": SIDE_FIELDS}))
    values = {
        "collecting": {"episodes": 2, "env": {"camera_configs": str(path), "start": "grasped"}},
        "model.senses": {"cameras": ["side"], "image_size": (32, 32), "tactile_size": (32, 32)},
        "steps": 2,
        "corrections": 0,
        "optimiser.batch_size": 2,
    }
    train_imitation("run", overrides.load_preset(ACT_PRESETS, values), workers=1)
    path.unlink()
    policy = touchgym.load_policy("run")
    env = gym.make(policy.env_id, **policy.env_kwargs)
    assert env.unwrapped.options.camera_configs == {"side": SIDE}
    observation, _ = env.reset(seed=0)
    policy.reset()
    assert "camera_side" in observation
    assert policy(observation) in env.action_space
