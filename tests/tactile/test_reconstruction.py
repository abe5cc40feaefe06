from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from touchgym.tactile.calibration import load_calibration
from touchgym.tactile.contact import Contact
from touchgym.tactile.gelsight import GelSight
from touchgym.tactile.reconstruction import GelReconstructor

CALIBRATION = load_calibration("gelsight")
SIZE = (240, 320)
PIXELS_PER_METRE = SIZE[0] / CALIBRATION.height
MARKER_PITCH = 2.1e-3 * PIXELS_PER_METRE
PIXEL_Y, PIXEL_X = (np.indices(SIZE) + 0.5) / PIXELS_PER_METRE  # m


def render_observation(contact):
    return GelSight(CALIBRATION, SIZE, field=True).render_observation(contact)


def add_noise(image, rng):
    return np.clip(image + rng.normal(0, 1, image.shape) + 0.5, 0, 255).astype(np.uint8)


def sample_displacements(field, positions):
    """Return the displacements of a `tactile_field` at the (x, y) `positions`, in pixels."""
    columns, rows = positions.astype(int).T
    return field[rows, columns, 1:] * PIXELS_PER_METRE


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_depth_error_is_under_100_um_and_marker_error_under_half_a_pixel(seed):
    rng = np.random.default_rng(seed)
    radius = rng.uniform(0.002, 0.02)
    normal_force = rng.uniform(0.5, 8)
    centre_x = rng.uniform(0.005, 0.015)
    centre_y = rng.uniform(0.004, 0.011)
    shear = tuple(rng.uniform(-0.25, 0.25, 2) * normal_force)
    squared_height = radius**2 - (PIXEL_X - centre_x) ** 2 - (PIXEL_Y - centre_y) ** 2
    gap = np.where(squared_height > 0, radius - np.sqrt(np.abs(squared_height)), np.inf).astype(np.float32)
    obs = render_observation(Contact(gap, normal_force, shear))
    reader = GelReconstructor(CALIBRATION, add_noise(render_observation(None)["tactile"], rng))
    image = add_noise(obs["tactile"], rng)

    field_errors = reader.estimate_field(image, SIZE) - obs["tactile_field"]
    assert np.sqrt(np.mean(field_errors[..., 0] ** 2)) < 1e-4
    positions, displacements = reader.track_markers(image)
    marker_errors = displacements - sample_displacements(obs["tactile_field"], positions)
    assert len(positions) > 55
    assert np.sqrt(np.mean(np.sum(marker_errors**2, axis=1))) < 0.5


def test_gel_without_markers_gives_depth_and_zero_displacement():
    calibration = replace(CALIBRATION, markers=[])
    sensor = GelSight(calibration, (120, 160))
    indentation = np.zeros((120, 160), np.float32)
    indentation[40:80, 60:100] = 3e-4
    reader = GelReconstructor(calibration, sensor.render_observation(None)["tactile"])
    field = reader.estimate_field(sensor.photograph(indentation), (120, 160))
    assert field[60, 80, 0] == pytest.approx(3e-4, abs=6e-5)
    assert not field[..., 1:].any()


@pytest.mark.parametrize("angle", np.radians([0, 30, 90, 180, 225]))
@pytest.mark.parametrize(("half_width", "force"), [(0.004, 4.5), (0.02, 28.0)], ids=["patch", "entire pad"])
def test_displacement_over_half_the_marker_pitch_is_tracked(angle, half_width, force):
    distances = np.maximum(abs(PIXEL_X - CALIBRATION.width / 2), abs(PIXEL_Y - CALIBRATION.height / 2))
    gap = np.where(distances < half_width, 0, np.inf).astype(np.float32)
    shear = (force * np.cos(angle), force * np.sin(angle))
    obs = render_observation(Contact(gap, force, shear, friction=3.0))
    reader = GelReconstructor(CALIBRATION, render_observation(None)["tactile"])
    positions, displacements = reader.track_markers(obs["tactile"])
    expected = sample_displacements(obs["tactile_field"], positions)
    assert np.linalg.norm(expected, axis=1).max() > 0.55 * MARKER_PITCH
    assert len(positions) >= 48
    assert np.linalg.norm(displacements - expected, axis=1).max() < 0.15 * MARKER_PITCH


def test_occluded_and_spurious_markers_do_not_affect_the_others():
    blank = render_observation(None)["tactile"]
    image = blank.copy()
    image[105:135, 45:110] = blank[104, 45:110]
    cv2.circle(image, (243, 136), 6, (0, 0, 0), cv2.FILLED)
    positions, displacements = GelReconstructor(CALIBRATION, blank).track_markers(image)
    assert len(positions) == 61
    assert np.abs(displacements).max() < 0.5
