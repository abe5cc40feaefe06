"""Detection of the markers and of a ball's contact circle in an image of a GelSight's gel."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from scipy import optimize

RING_ANGLES = np.linspace(0, 2 * np.pi, 90, endpoint=False)
RING_DIRECTIONS = np.column_stack([np.cos(RING_ANGLES), np.sin(RING_ANGLES)])
RING_RADII = np.array([[1.035], [1.265]])  # in contact radii: the rim, and the gel just outside it
MIN_COLOUR_AREA = 450.0  # a loop with a radius of 12 levels of 255; real presses enclose over 5,000
TANGENTIAL_WEIGHT = 0.2
COARSE_WIDTH = 160  # pixels
RADIUS_COUNT = 12
START_RADII = (1.0, 1.2)  # in initial radii
MAX_REFINEMENT = 0.4  # of the initial radius, for each of x, y and radius


class Circle(NamedTuple):
    """In pixels. The first pixel's centre is (0, 0)."""

    x: float
    y: float
    radius: float

    def scale_by(self, factor: float) -> "Circle":
        """Return this circle in an image that is resized by `factor`."""
        return Circle((self.x + 0.5) * factor - 0.5, (self.y + 0.5) * factor - 0.5, self.radius * factor)


def compute_marker_mask(image: np.ndarray, margin: int = 0) -> np.ndarray:
    """Return a boolean mask of the small dark blobs in the RGB `image`, dilated by `margin` pixels."""
    grey = image.max(axis=2)
    window = np.ones((image.shape[1] // 28 * 2 + 1,) * 2, np.uint8)  # wider than any marker
    is_dark = grey < 0.65 * cv2.morphologyEx(grey, cv2.MORPH_CLOSE, window)
    return cv2.dilate(is_dark.view(np.uint8), np.ones((2 * margin + 1,) * 2, np.uint8)).view(bool)


def detect_press(image: np.ndarray, blank: np.ndarray) -> Circle | None:
    """Return the contact circle in the RGB `image`, or None if it shows no press.

    Colour encodes slope, so along a circle around a press it traces a closed loop, whose area is greatest at the rim.
    A shadow varies along one colour axis only, and encloses almost no area. That circle is then refined, within
    bounds, to where the colour change decreases most steeply and the slopes point away from the centre.
    """
    change = _compute_colour_change(image, blank)
    circle = _search_circles(change)
    circle = _refine_circle(circle, lambda trial: -_compute_loop_area(_sample_rings(change, trial)[0]))
    loop = _sample_rings(change, circle)[0]
    if _compute_loop_area(loop) < MIN_COLOUR_AREA:
        return None
    slope_to_colour = np.linalg.lstsq(RING_DIRECTIONS, loop, rcond=None)[0]
    colour_to_slope = np.linalg.pinv(slope_to_colour) * np.linalg.norm(loop, axis=1).mean()  # slopes in colour levels
    return _refine_circle(circle, lambda trial: _compute_rim_cost(_sample_rings(change, trial), colour_to_slope))


def _refine_circle(circle: Circle, compute_cost: Callable[[Circle], float]) -> Circle:
    """Return the best of the local minima near `circle` that are reached from each of START_RADII."""
    max_change = MAX_REFINEMENT * circle.radius
    bounds = optimize.Bounds(np.subtract(circle, max_change), np.add(circle, max_change))
    results = []
    for radius_factor in START_RADII:
        initial = np.multiply(circle, (1, 1, radius_factor))
        simplex = initial + np.vstack([np.zeros(3), np.eye(3)]) * 0.15 * circle.radius
        options = {"initial_simplex": simplex, "xatol": 0.05, "fatol": np.inf}
        result = optimize.minimize(
            lambda values: compute_cost(Circle(*values)), initial, method="Nelder-Mead", bounds=bounds, options=options
        )
        results.append(result)
    return Circle(*min(results, key=lambda result: result.fun).x.tolist())


def _compute_rim_cost(ring_colours: np.ndarray, colour_to_slope: np.ndarray) -> float:
    rim_change, outside_change = np.linalg.norm(ring_colours, axis=2).mean(axis=1)
    slopes = ring_colours @ colour_to_slope
    tangential_slopes = slopes[..., 0] * RING_DIRECTIONS[:, 1] - slopes[..., 1] * RING_DIRECTIONS[:, 0]
    return float(outside_change - rim_change + TANGENTIAL_WEIGHT * np.sqrt(np.mean(tangential_slopes**2)))


def _compute_colour_change(image: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """Return the smoothed difference from `blank`, without markers or a change of exposure."""
    is_marker = compute_marker_mask(image, 2) | compute_marker_mask(blank, 2)
    gains = np.median((image[::8, ::8] + 1.0) / (blank[::8, ::8] + 1.0), axis=(0, 1)).astype(np.float32)
    # Inpainting takes uint8, so the difference is halved and centred on 128.
    difference = cv2.addWeighted(image, 0.5, blank * gains, -0.5, 128, dtype=cv2.CV_8U)
    change = 2 * cv2.inpaint(difference, is_marker.view(np.uint8), 3, cv2.INPAINT_TELEA).astype(np.float32) - 256
    return cv2.GaussianBlur(change, (0, 0), image.shape[1] / 320)


def _search_circles(change: np.ndarray) -> Circle:
    """Return the circle with the greatest loop area on a coarse grid of centres and radii."""
    scale = min(COARSE_WIDTH / change.shape[1], 1)
    coarse = cv2.resize(change, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    # By Stokes' theorem, the loop's area is the integral of this density over the disc.
    density = np.cross(*np.gradient(coarse, axis=(0, 1)))
    areas = {}
    for radius in np.unique(np.geomspace(1, min(coarse.shape[:2]) / 2, RADIUS_COUNT).round().astype(int)).tolist():
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2).astype(np.float32)
        area_map = np.linalg.norm(cv2.filter2D(density, -1, disc, borderType=cv2.BORDER_CONSTANT), axis=2)
        _, max_area, _, (x, y) = cv2.minMaxLoc(area_map)
        areas[Circle(x, y, radius)] = max_area
    return max(areas, key=areas.__getitem__).scale_by(1 / scale)


def _sample_rings(change: np.ndarray, circle: Circle) -> np.ndarray:
    """Return the colours along RING_RADII of `circle`, with shape (ring, angle, channel)."""
    x, y, radius = circle
    columns = (x + radius * RING_RADII * RING_DIRECTIONS[:, 0]).astype(np.float32)
    rows = (y + radius * RING_RADII * RING_DIRECTIONS[:, 1]).astype(np.float32)
    return cv2.remap(change, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(float)


def _compute_loop_area(colours: np.ndarray) -> float:
    """Return the area that the closed polygon `colours` encloses in RGB space."""
    return float(np.linalg.norm(np.cross(colours, np.roll(colours, 1, axis=0)).sum(axis=0))) / 2
