import numpy as np
import pytest
from helpers import make_flat_indenter_gap
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import ndimage

from touchgym.tactile.calibration import load_calibration
from touchgym.tactile.contact import Contact
from touchgym.tactile.gelsight import GelSight

CALIBRATION = load_calibration("gelsight")
SIZE = (240, 320)
AREA = CALIBRATION.height * CALIBRATION.width
PIXEL_SIZE = CALIBRATION.width / SIZE[1]
PUNCH_GAP = make_flat_indenter_gap(SIZE, 0.15)


def locate_markers(contact):
    """Return the (x, y) centroid of each dark blob in the image, as a 7 x 9 grid."""
    image = GelSight(CALIBRATION, SIZE).render_observation(contact)["tactile"]
    labels, marker_count = ndimage.label(image.max(axis=2) < 70)
    assert marker_count == 63
    centroids = np.array(ndimage.center_of_mass(labels > 0, labels, range(1, 64)))[:, ::-1]
    rows = centroids[np.argsort(centroids[:, 1])].reshape(7, 9, 2)
    return np.array([row[np.argsort(row[:, 0])] for row in rows])


def test_markers_move_outward_under_a_press():
    displacements = locate_markers(Contact(make_flat_indenter_gap(SIZE), 8)) - locate_markers(None)
    assert displacements[3, 2, 0] < -2
    assert displacements[3, 6, 0] > 2
    assert displacements[1, 4, 1] < -2
    assert displacements[5, 4, 1] > 2
    assert np.abs(displacements[3, 4]).max() < 0.3


@pytest.mark.parametrize("shear", [(2, 0), (0, -2)])
def test_sticking_markers_move_by_shear_over_stiffness(shear):
    displacements = locate_markers(Contact(PUNCH_GAP, 10, shear)) - locate_markers(Contact(PUNCH_GAP, 10))
    expected = np.divide(shear, CALIBRATION.shear_stiffness * AREA * 0.7**2 * PIXEL_SIZE)
    assert displacements[3, 4] == pytest.approx(expected, abs=0.4)


def test_markers_rotate_with_twist():
    displacements = locate_markers(Contact(PUNCH_GAP, 10, twist=0.015)) - locate_markers(Contact(PUNCH_GAP, 10))
    assert displacements[3, 6, 1] > 2
    assert displacements[3, 2, 1] < -2
    assert displacements[5, 4, 0] < -2
    assert displacements[1, 4, 0] > 2


def test_rim_slips_first_and_displacement_saturates_in_full_slip():
    rows, columns = np.indices(SIZE)
    dome_gap = (((rows - 120) ** 2 + (columns - 160) ** 2) * PIXEL_SIZE**2 / 0.08).astype(np.float32)
    without_shear = locate_markers(Contact(dome_gap, 4))
    sticking, partial_slip, full_slip, overloaded = (
        locate_markers(Contact(dome_gap, 4, (shear, 0))) - without_shear for shear in (0.8, 3.6, 4.4, 12)
    )
    assert partial_slip[3, 6, 0] / partial_slip[3, 4, 0] < 0.85 * sticking[3, 6, 0] / sticking[3, 4, 0]
    assert 0 < sticking[3, 4, 0] < partial_slip[3, 4, 0] < full_slip[3, 4, 0]
    np.testing.assert_allclose(full_slip, overloaded, atol=0.3)


@given(st.integers(8, 300), st.integers(8, 300))
@example(8, 222)
@example(300, 8)
def test_depth_is_independent_of_image_size(height, width):
    sensor = GelSight(CALIBRATION, (height, width), field=True)
    obs = sensor.render_observation(Contact(make_flat_indenter_gap(sensor.grid), 4, (1, 0)))
    assert obs["tactile"].shape == obs["tactile_field"].shape == (height, width, 3)
    assert obs["tactile_field"][height // 2, width // 2, 0] == pytest.approx(4 / (7e7 * AREA / 4), rel=0.1)
