import numpy as np
import pytest
from helpers import make_flat_indenter_gap

from touchgym.tactile import gel
from touchgym.tactile.calibration import load_calibration


def test_depth_equals_the_indentation_under_a_punch_and_decays_outside_it():
    indentation = np.where(make_flat_indenter_gap((240, 320)) == 0, 1e-3, 0).astype(np.float32)
    profile = gel.compute_surface_depth(indentation, load_calibration("gelsight"))[120]
    assert profile[160] == pytest.approx(1e-3, rel=0.01)
    assert (np.diff(profile[:90]) >= -1e-9).all()
    assert 0.1e-3 < profile[72] < 0.7e-3  # 0.5 mm outside the edge
    assert profile[0] < 1e-6
