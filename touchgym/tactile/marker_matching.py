"""Correspondence between a gel's markers at rest and the markers detected in one frame.

A marker that moves more than half the pitch is nearer to its neighbour's rest position than to its own. Such an alias
leaves markers unmatched or makes the displacement field discontinuous, so several assignments are compared on both.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

# Distances are in marker pitches, and costs in squared pitches.
UNAMBIGUOUS_DISTANCE = 0.3
MATCH_DISTANCE = 0.7  # the maximum between a marker's predicted and detected positions
NEIGHBOUR_SIGMA = 0.8
UNMATCHED_COST = 0.5
MAGNITUDE_WEIGHT = 0.02  # prefers the smaller of two displacement fields that are equally smooth
SHIFT_DISTANCE = 0.75
SHIFT_DIRECTION_COUNT = 8
MIN_UNMATCHED_FOR_SHIFT = 3
MAX_REFINEMENTS = 4


@dataclass(frozen=True)
class MarkerMatch:
    """One row for each marker at rest."""

    centre_indices: np.ndarray  # into the detected centres; -1 if the marker was not found
    displacements: np.ndarray  # (x, y) in pixels; 0 if the marker was not found

    @property
    def is_found(self) -> np.ndarray:
        return self.centre_indices >= 0


class MarkerMatcher:
    """`rest_positions` are (x, y) in pixels of an image of `image_size`, (height, width). It keeps no history."""

    def __init__(self, rest_positions: np.ndarray, image_size: tuple[int, int], marker_radius: float) -> None:
        self._rest_positions = rest_positions
        self._image_extent = np.array(image_size[::-1])
        self._marker_radius = marker_radius
        distances = cdist(rest_positions, rest_positions)
        np.fill_diagonal(distances, np.inf)
        self._pitch = float(np.median(distances.min(axis=1))) if len(rest_positions) > 1 else min(image_size)
        self._neighbour_weights = np.exp(-0.5 * (distances / (NEIGHBOUR_SIGMA * self._pitch)) ** 2)
        angles = np.linspace(0, 2 * np.pi, SHIFT_DIRECTION_COUNT, endpoint=False)
        self._shifts = SHIFT_DISTANCE * self._pitch * np.column_stack([np.cos(angles), np.sin(angles)])

    def match_markers(self, centres: np.ndarray) -> MarkerMatch:
        """Return the assignment of the detected `centres` that has the lowest cost."""
        nearest = self._assign_centres(centres, 0.0, MATCH_DISTANCE)
        is_small = np.abs(nearest.displacements).max(initial=0) < UNAMBIGUOUS_DISTANCE * self._pitch
        unmatched_count = len(nearest.is_found) + len(centres) - 2 * nearest.is_found.sum()
        if not nearest.is_found.any() or (is_small and unmatched_count < MIN_UNMATCHED_FOR_SHIFT):
            return nearest
        initial_matches = [nearest, self._assign_centres(centres, 0.0, np.inf)]
        if unmatched_count >= MIN_UNMATCHED_FOR_SHIFT:
            # A row of markers may have left the image.
            initial_matches += [self._assign_centres(centres, shift, np.inf) for shift in self._shifts]
        unique_matches = {match.centre_indices.tobytes(): match for match in initial_matches}
        matches = [self._refine_match(match, centres) for match in unique_matches.values()]
        return min(matches, key=lambda match: self._compute_cost(match, len(centres)))

    def _assign_centres(self, centres: np.ndarray, prediction: np.ndarray | float, max_distance: float) -> MarkerMatch:
        """Minimize the sum of squared distances from the positions that the displacements in `prediction` give."""
        costs = cdist(self._rest_positions + prediction, centres, "sqeuclidean")
        max_cost = (max_distance * self._pitch) ** 2
        rows, columns = linear_sum_assignment(np.minimum(costs, max_cost))
        is_near = costs[rows, columns] < max_cost
        rows = rows[is_near]
        columns = columns[is_near]
        centre_indices = np.full(len(self._rest_positions), -1)
        centre_indices[rows] = columns
        displacements = np.zeros_like(self._rest_positions)
        displacements[rows] = centres[columns] - self._rest_positions[rows]
        return MarkerMatch(centre_indices, displacements)

    def _predict_displacements(self, match: MarkerMatch) -> np.ndarray:
        """Return the weighted mean displacement of each marker's neighbours."""
        weight_sums = self._neighbour_weights @ match.is_found
        return self._neighbour_weights @ match.displacements / (weight_sums[:, None] + 1e-12)

    def _refine_match(self, match: MarkerMatch, centres: np.ndarray) -> MarkerMatch:
        for _ in range(MAX_REFINEMENTS):
            previous_indices = match.centre_indices
            match = self._assign_centres(centres, self._predict_displacements(match), MATCH_DISTANCE)
            if np.array_equal(match.centre_indices, previous_indices):
                break
        return match

    def _compute_cost(self, match: MarkerMatch, centre_count: int) -> float:
        prediction = self._predict_displacements(match)
        is_found = match.is_found
        roughness = np.sum((match.displacements - prediction)[is_found] ** 2)
        magnitude = np.sum(match.displacements**2)
        positions = self._rest_positions + prediction
        is_in_view = (np.minimum(positions, self._image_extent - positions) > self._marker_radius).all(axis=1)
        unmatched_count = np.sum(is_in_view & ~is_found) + centre_count - is_found.sum()
        return float((roughness + MAGNITUDE_WEIGHT * magnitude) / self._pitch**2 + UNMATCHED_COST * unmatched_count)
