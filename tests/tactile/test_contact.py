import numpy as np
import pytest
from helpers import make_flat_indenter_gap
from hypothesis import given
from hypothesis import strategies as st

from touchgym.tactile.calibration import load_calibration
from touchgym.tactile.contact import Contact, compute_indentation

CALIBRATION = load_calibration("gelsight")
SIZE = (240, 320)
AREA = CALIBRATION.height * CALIBRATION.width
PIXEL_SIZE = CALIBRATION.width / SIZE[1]


@given(st.floats(0.25, 6))  # the contact stays within the gel
def test_ball_indentation_matches_the_spring_bed_formula(force):
    radius = 20e-3
    stiffness = 14e7
    rows, columns = np.indices(SIZE)
    squared_distances = ((rows - 119.5) ** 2 + (columns - 159.5) ** 2) * PIXEL_SIZE**2
    gap = (squared_distances / (2 * radius) + 0.003).astype(np.float32)
    depth = compute_indentation(Contact(gap, force), AREA, stiffness, 2e-3).max()
    assert depth == pytest.approx(np.sqrt(force / (np.pi * radius * stiffness)), rel=0.02)


def test_indentation_is_zero_without_force_or_object_and_is_limited_to_max_depth():
    gap = make_flat_indenter_gap(SIZE, 0.15)
    assert not compute_indentation(Contact(gap, 0), AREA, 7e7, 2e-3).any()
    assert not compute_indentation(Contact(np.full(SIZE, np.inf), 5), AREA, 7e7, 2e-3).any()
    assert compute_indentation(Contact(gap, 1000), AREA, 7e7, 2e-3).max() == pytest.approx(2e-3)
