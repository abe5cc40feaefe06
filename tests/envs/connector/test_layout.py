import numpy as np
from helpers import NO_IMAGE_OPTIONS, make_usb_env


def measure_layout_ranges(layout):
    """Return the peak-to-peak of the port's x, y, z and yaw, the holder's x and y, and the grasp's x and z."""
    env = make_usb_env(**NO_IMAGE_OPTIONS, privileged=True, start="grasped", layout=layout)
    observations = [env.reset(seed=seed)[0] for seed in range(150)]
    privileged = np.array([observation["privileged"] for observation in observations])
    tool_positions = np.array([observation["state"][:3] for observation in observations])
    grasp_offsets = privileged[:, :3] - tool_positions
    return np.ptp(np.column_stack([privileged[:, 7:13], grasp_offsets[:, ::2]]), axis=0)


def test_layouts_vary_within_their_documented_bounds():
    expected_ranges = np.array([0.05, 0.05, 0.02, np.radians(4), 0.05, 0.05, 0.004, 0.004])
    ranges = measure_layout_ranges("varied")
    assert (ranges > 0.9 * expected_ranges).all()
    assert (ranges < 1.01 * expected_ranges).all()
    assert not measure_layout_ranges("fixed").any()
