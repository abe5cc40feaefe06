import numpy as np

from touchgym.tactile import fisheye


def test_rectification_matches_the_usb_paper_authors():
    """At 480 pixels their map is (D / pi) atan(r / f), with D = 678.8 and f = 196."""
    rectified_radii = np.hypot(*(np.indices((480, 480)) - 239.5))
    raw_radii = np.hypot(*fisheye.compute_source_pixels((480, 480)))
    np.testing.assert_allclose(raw_radii, 678.8 / np.pi * np.arctan(rectified_radii / 196), atol=0.75)
