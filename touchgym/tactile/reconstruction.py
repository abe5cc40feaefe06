"""Reconstruction of the gel's surface from a GelSight image: depth from the colours, displacement from the markers."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from touchgym.tactile import gel, optics
from touchgym.tactile.calibration import GelSightCalibration
from touchgym.tactile.marker_matching import MarkerMatcher

DEPTH_GRID = (120, 160)  # the grid on which depth is solved
SCREENING = 0.06  # 1/mm; colour is a weak cue for absolute depth, and determines only relief wider than 1 / SCREENING
MARKER_THRESHOLD = 0.6  # of the blank image's brightness; darker pixels belong to a marker
MIN_AREA_RATIO = 0.5  # of a dark blob to the calibration's marker
MAX_AREA_RATIO = 2.6
MERGED_AREA_RATIO = 1.6  # of a dark blob to the median marker at rest


@dataclass(frozen=True)
class DetectedMarkers:
    centres: np.ndarray  # (x, y) in pixels
    areas: np.ndarray  # in pixels
    mask: np.ndarray  # the pixels that any marker darkens


class MarkerTracks(NamedTuple):
    """One (x, y) row, in pixels, for each marker that was found."""

    rest_positions: np.ndarray
    displacements: np.ndarray


class GelReconstructor:
    """Reconstructs images of the same size as `blank`, an RGB image of the gel without contact."""

    def __init__(self, calibration: GelSightCalibration, blank: np.ndarray) -> None:
        self._has_markers = len(calibration.markers) > 0
        self._size = blank.shape[:2]
        self._extent = np.array([calibration.height, calibration.width])
        self._response = calibration.response.astype(np.float32)
        self._marker_radius = calibration.marker_radius * self._size[0] / calibration.height
        window_side = 2 * round(2 * self._marker_radius) + 1
        brightness = cv2.morphologyEx(_convert_to_grey(blank), cv2.MORPH_CLOSE, np.ones((window_side, window_side)))
        self._blank_brightness = brightness.astype(np.float32) + 1

        markers = self._detect_markers(blank)
        self._rest_positions = markers.centres
        self._rest_area = float(np.median(markers.areas)) if len(markers.areas) else np.inf
        self._matcher = MarkerMatcher(markers.centres, self._size, self._marker_radius)
        self._interpolation_weights = _compute_interpolation_weights(markers.centres, self._size)
        self._blank = _inpaint_markers(blank, markers.mask)
        self._cell_size_mm = self._extent / DEPTH_GRID * 1e3
        self._eigenvalues = _compute_poisson_eigenvalues(self._cell_size_mm)

    def estimate_field(self, image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return a `tactile_field` of `size`: metres of depth, and of displacement along x and along y."""
        markers = self._detect_markers(image)
        marker_displacements, marker_indices = self._measure_displacements(markers)
        weights = self._interpolation_weights[:, marker_indices]
        displacement = weights @ marker_displacements / (weights.sum(axis=1, keepdims=True) + 1e-300)
        metres_per_pixel = (self._extent / self._size)[::-1]
        displacement = (displacement * metres_per_pixel).reshape(*gel.DISPLACEMENT_GRID, 2).astype(np.float32)
        depth = self._estimate_depth(image, markers.mask)
        return cv2.merge([gel.resize_map(depth, size), gel.resize_map(displacement, size)])

    def track_markers(self, image: np.ndarray) -> MarkerTracks:
        displacements, indices = self._measure_displacements(self._detect_markers(image))
        return MarkerTracks(self._rest_positions[indices], displacements)

    def _detect_markers(self, image: np.ndarray) -> DetectedMarkers:
        is_dark = np.zeros(self._size, np.uint8)
        if self._has_markers:
            is_dark = (_convert_to_grey(image) < MARKER_THRESHOLD * self._blank_brightness).astype(np.uint8)
        _, _, statistics, centres = cv2.connectedComponentsWithStats(is_dark)
        areas = statistics[:, cv2.CC_STAT_AREA]
        area_ratios = areas / (np.pi * self._marker_radius**2)
        is_marker = (area_ratios > MIN_AREA_RATIO) & (area_ratios < MAX_AREA_RATIO)
        window_side = 2 * round(0.35 * self._marker_radius + 0.5) + 1
        mask = cv2.dilate(is_dark, np.ones((window_side, window_side)))
        return DetectedMarkers(centres[is_marker] + 0.5, areas[is_marker], mask)

    def _measure_displacements(self, markers: DetectedMarkers) -> tuple[np.ndarray, np.ndarray]:
        """Return the displacements in pixels of the markers that were found, and their indices.

        Two markers that touch form one blob. It takes part in the matching twice, but gives no displacement.
        """
        is_merged = markers.areas > MERGED_AREA_RATIO * self._rest_area
        centres = np.vstack([markers.centres[~is_merged], np.repeat(markers.centres[is_merged], 2, axis=0)])
        match = self._matcher.match_markers(centres)
        indices = np.flatnonzero(match.is_found & (match.centre_indices < np.sum(~is_merged)))
        return match.displacements[indices], indices

    def _estimate_depth(self, image: np.ndarray, marker_mask: np.ndarray) -> np.ndarray:
        """Return the depth in metres whose slopes best fit the colours, by solving a screened Poisson equation."""
        change = _inpaint_markers(image, marker_mask) - self._blank
        slope_x, slope_y, depth_prior = optics.estimate_surface_shape(change, self._response)
        source = np.float32(SCREENING**2) * depth_prior
        _subtract_row_derivative(source, slope_y, self._cell_size_mm[0])
        _subtract_row_derivative(source.T, slope_x.T, self._cell_size_mm[1])
        depth_mm = cv2.idct(cv2.dct(source) / self._eigenvalues)
        return np.maximum(depth_mm, 0) * np.float32(1e-3)


def _subtract_row_derivative(source: np.ndarray, slopes: np.ndarray, cell_length: float) -> None:
    """Subtract the derivative of `slopes` along axis 0 from `source`, with zero flux at the borders."""
    flux = (slopes[1:] + slopes[:-1]) / np.float32(2 * cell_length)
    source[1:] += flux
    source[:-1] -= flux


def _compute_poisson_eigenvalues(cell_size_mm: np.ndarray) -> np.ndarray:
    """Return the eigenvalues of the screened Poisson operator on the `DEPTH_GRID` grid, in the cosine basis."""
    along_y, along_x = (
        (2 * np.sin(np.pi * np.arange(cell_count) / (2 * cell_count)) / cell_length) ** 2
        for cell_count, cell_length in zip(DEPTH_GRID, cell_size_mm, strict=True)
    )
    return (along_y[:, None] + along_x + SCREENING**2).astype(np.float32)


def _compute_interpolation_weights(marker_positions: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    """Return Gaussian weights, with a row for each cell of the displacement grid and a column for each marker."""
    cell_indices = np.indices(gel.DISPLACEMENT_GRID).reshape(2, -1).T
    cell_centres = (cell_indices + 0.5) / gel.DISPLACEMENT_GRID * image_size
    marker_pitch = np.sqrt(np.prod(image_size) / max(len(marker_positions), 1))
    squared_distances = cdist(cell_centres[:, ::-1], marker_positions, "sqeuclidean")
    return np.exp(-squared_distances / (0.5 * marker_pitch**2)) + 1e-30


def _convert_to_grey(image: np.ndarray) -> np.ndarray:
    """Return the mean of the channels, which is nearly independent of the gel's slope."""
    return cv2.transform(image, np.full((1, 3), 1 / 3))


def _inpaint_markers(image: np.ndarray, marker_mask: np.ndarray) -> np.ndarray:
    """Return `image` as float32 on the `DEPTH_GRID` grid, with each marker replaced by the mean colour around it."""
    is_unmasked = gel.resize_map(marker_mask.astype(np.float32), DEPTH_GRID) == 0
    colours = gel.resize_map(image, DEPTH_GRID).astype(np.float32)
    colours_and_weights = cv2.merge([colours * is_unmasked[..., None], is_unmasked.astype(np.float32)])
    blurred = cv2.stackBlur(colours_and_weights, (15, 15))
    return np.where(is_unmasked[..., None], colours, blurred[..., :3] / (blurred[..., 3:] + np.float32(1e-6)))
