from dataclasses import replace

import numpy as np
import pytest
from helpers import needs_blender, render_blender_depth
from plain_labeller import plain_labels

from touchgym.envs.cloth.bank import load_bank
from touchgym.envs.cloth.reach import compute_reach_mask
from touchgym.envs.cloth.settings import RENDER_CONFIGS, TOWELS, DepthCamera, DepthSensor
from touchgym.envs.cloth.towel import Surface, Towel
from touchgym.envs.cloth.views import ClothViewRenderer, View

IMAGE_SIZE = (200, 256)


def load_surface_and_view(domain, drape_index):
    surface = Surface.from_towel(TOWELS[domain], load_bank(domain, "train")[drape_index])
    camera = RENDER_CONFIGS[domain].camera.to_pinhole_camera(IMAGE_SIZE)
    return surface, View(ClothViewRenderer(surface), surface.vertices, camera)


def backproject_depth(depth, camera):
    height, width = depth.shape
    rows, columns = np.indices(depth.shape) + 0.5
    rays = [(columns - width / 2) / camera.focal[0], (rows - height / 2) / camera.focal[1], np.ones(depth.shape)]
    return np.stack(rays, axis=-1) * depth[..., None] @ camera.rotation.T + camera.position


def view_upright_towel(compute_profile):
    """View a towel from a level camera at the origin. `compute_profile` maps the centered u to (x, depth)."""
    towel = Towel(mesh=61)
    u, v = (towel.vertex_uvs - 0.15).T
    surface = Surface.from_towel(towel, np.column_stack([*compute_profile(u), v]))
    camera = DepthCamera((0, 0, 0), (0, 1, 0)).to_pinhole_camera((400, 400))
    return View(ClothViewRenderer(surface), surface.vertices, camera)


@needs_blender
def test_depth_matches_the_blender_depth_pass(tmp_path):
    surface, view = load_surface_and_view("target", 0)
    expected, _ = render_blender_depth(
        tmp_path, surface.vertices, surface.faces, RENDER_CONFIGS["target"].camera, IMAGE_SIZE
    )
    common_mask = view.mask & (expected > 0)
    assert common_mask.sum() > 2000
    assert (view.mask != (expected > 0)).sum() <= 6
    assert np.mean(np.abs(view.depth - expected)[common_mask] < 1e-4) > 0.995


@pytest.mark.parametrize("domain", TOWELS)
@pytest.mark.parametrize("drape_index", range(3))
def test_every_cloth_pixel_backprojects_onto_the_mesh_at_its_uv(domain, drape_index):
    surface, view = load_surface_and_view(domain, drape_index)
    towel = TOWELS[domain]
    grid_coordinates = view.compute_label_maps()["cloth_xy"][view.mask].astype(float) / towel.cell_size
    assert grid_coordinates.min() > -1e-3
    assert grid_coordinates.max() < towel.mesh - 1 + 1e-3
    i, j = np.clip(grid_coordinates.astype(int), 0, towel.mesh - 2).T
    s = grid_coordinates[:, :1] - i[:, None]
    t = grid_coordinates[:, 1:] - j[:, None]
    grid = surface.vertices.reshape(towel.mesh, towel.mesh, 3)
    a, b, c = grid[i, j], np.where(s > t, grid[i + 1, j], grid[i, j + 1]), grid[i + 1, j + 1]
    expected = a + np.maximum(s, t) * (b - a) + np.minimum(s, t) * (c - b)
    assert np.linalg.norm(backproject_depth(view.depth, view.camera)[view.mask] - expected, axis=1).max() < 2e-5


def test_the_default_sensor_is_exact_and_noise_has_the_configured_deviation():
    view = view_upright_towel(lambda u: (u, np.full_like(u, 0.6)))
    rng = np.random.default_rng(0)
    np.testing.assert_array_equal(view.simulate_sensor_depth(DepthSensor(), rng), view.depth)
    noisy = view.simulate_sensor_depth(DepthSensor(baseline=0.05, grazing=0.3, noise=0.002), rng)
    np.testing.assert_array_equal(noisy > 0, view.mask)
    assert (noisy[view.mask].mean(), noisy[view.mask].std()) == pytest.approx((0.6, 0.002), abs=1e-4)
    np.testing.assert_allclose(noisy * 1000, np.rint(noisy * 1000), atol=1e-3)


@pytest.mark.parametrize("near_side", [-1, 1])
def test_the_projector_shadow_has_its_geometric_width_on_one_side_only(near_side):
    view = view_upright_towel(lambda u: (np.where(np.abs(u) < 0.006, 0, u), np.where(u * near_side > 0.001, 0.5, 0.7)))
    depth = view.simulate_sensor_depth(DepthSensor(baseline=0.05), np.random.default_rng(0))
    is_shadowed = view.mask[200] & (depth[200] == 0)
    expected_width = view.camera.focal[0] * 0.05 * (1 / 0.5 - 1 / 0.7) if near_side < 0 else 0
    assert is_shadowed.sum() == pytest.approx(expected_width, abs=1)


@pytest.mark.parametrize("angle", [0.1, 0.2, 0.6])
def test_pixels_drop_out_at_grazing_angles(angle):
    view = view_upright_towel(lambda u: (u * np.sin(angle), 0.6 + u * np.cos(angle)))
    sensor = DepthSensor(grazing=0.35)
    rng = np.random.default_rng(0)
    valid_fraction = np.mean([view.simulate_sensor_depth(sensor, rng)[190:210, 198:202] > 0 for _ in range(30)])
    assert valid_fraction == pytest.approx(min(np.sin(angle) / np.sin(0.35), 1), abs=0.04)


@pytest.mark.parametrize("domain", TOWELS)
def test_the_reach_mask_is_right_of_the_axis_in_the_upper_cloth_and_below_the_gripper(domain):
    _, view = load_surface_and_view(domain, 5)
    depth = view.simulate_sensor_depth(RENDER_CONFIGS[domain].sensor, np.random.default_rng(0))
    x, y, z = np.moveaxis(backproject_depth(depth, view.camera), -1, 0)
    is_right = x > y * view.camera.position[0] / view.camera.position[1]
    expected = (depth > 0) & is_right & (z <= -0.05) & (z >= 0.6 * z[depth > 0].min())
    assert expected.sum() > 200
    np.testing.assert_array_equal(compute_reach_mask(depth, view.camera), expected)
    assert not compute_reach_mask(np.zeros(IMAGE_SIZE, np.float32), view.camera).any()


def test_aim_error_offsets_the_grasp_point_and_its_labels_along_the_camera_axes():
    surface, view = load_surface_and_view("source", 0)
    renderer = ClothViewRenderer(surface, aim_error=(0.002, -0.003, 0.011))
    offset_view = View(renderer, surface.vertices, view.camera)
    pixel_mask = view.mask & (np.indices(IMAGE_SIZE).sum(axis=0) % 40 == 0)
    pixels = np.argwhere(pixel_mask)
    expected_points = np.add([view.get_grasp_point(*pixel) for pixel in pixels], (0.002, 0.011, 0.003))
    assert np.array([offset_view.get_grasp_point(*pixel) for pixel in pixels]) == pytest.approx(expected_points)
    camera_surface = replace(surface, vertices=surface.vertices @ view.camera.rotation)
    expected = plain_labels(camera_surface, renderer.labeller.gripper, expected_points @ view.camera.rotation)
    assert (offset_view.compute_labels(pixel_mask).no_collision == expected["no_collision"]).all()
    assert (view.compute_labels(pixel_mask).no_collision != expected["no_collision"]).any()
