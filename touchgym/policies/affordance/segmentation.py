"""The cloth paper's baseline: a network segments corners, outer and inner edges, and rules score the outer edge."""

import cv2
import numpy as np

PARTS = ("other", "corner", "outer edge", "inner edge")
CORNER = PARTS.index("corner")
OUTER_EDGE = PARTS.index("outer edge")
INNER_EDGE = PARTS.index("inner edge")
EDGE_WIDTH = 0.015  # m, of each edge; a corner is a square of twice this side

# Tuned on the ground-truth parts of the validation drapes, for pixels of about 2 mm.
POOLING_SIZE = (9, 9)  # pixels over which directions and slopes are averaged
SLOPE_SCALE = 0.006  # m of depth per pixel, at which the slope term is 1 / e
FINGER_CLEARANCE = 0.04  # m of depth that the fingers occupy on each side of a grasp
PALM_OFFSET = 3  # pixels from a grasp to the gripper's palm
GRIPPER_ROW_COUNT = 7


def label_cloth_parts(cloth_xy: np.ndarray, mask: np.ndarray, extent: tuple[float, float]) -> np.ndarray:
    """Return each pixel's index in `PARTS`, from its coordinates `cloth_xy` on the flat towel of size `extent`."""
    side_distances = np.minimum(cloth_xy, np.subtract(extent, cloth_xy))
    min_distance = side_distances.min(axis=-1)
    max_distance = side_distances.max(axis=-1)
    conditions = [max_distance < 2 * EDGE_WIDTH, min_distance < EDGE_WIDTH, min_distance < 2 * EDGE_WIDTH]
    return (np.select(conditions, [CORNER, OUTER_EDGE, INNER_EDGE]) * mask).astype(np.uint8)


def score_edges(probabilities: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Return affordances from `probabilities`, of shape (parts, height, width), and `depth` in metres, 0 if invalid.

    An affordance is the outer edge's probability times three terms in [0, 1]: the certainty of the edge's direction,
    its reachability from the right, and how nearly the cloth is parallel to the fingers.
    """
    valid = depth > 0
    parts = probabilities.argmax(axis=0) * valid
    if not (parts == INNER_EDGE).any():
        return np.zeros(depth.shape, np.float32)

    # The gradient of the distance from the inner edge points outwards. Inconsistent directions have a short mean.
    distances = cv2.distanceTransform((parts != INNER_EDGE).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    row_gradient, column_gradient = np.gradient(distances)
    gradient_norm = np.maximum(np.hypot(row_gradient, column_gradient), 1e-6)
    direction_down = _compute_masked_mean(row_gradient / gradient_norm, parts == OUTER_EDGE)
    direction_right = _compute_masked_mean(column_gradient / gradient_norm, parts == OUTER_EDGE)
    certainty = np.hypot(direction_down, direction_right)
    reachability = np.clip(direction_right / np.maximum(certainty, 1e-6), 0, 1) * ~_find_obstructed_pixels(depth)

    depth_differences = np.diff(depth, axis=1, prepend=depth[:, :1])
    is_continuous = valid & np.roll(valid, 1, axis=1) & (np.abs(depth_differences) < 4 * SLOPE_SCALE)
    slope = _compute_masked_mean(depth_differences, is_continuous)
    return probabilities[OUTER_EDGE] * valid * certainty * reachability * np.exp(-((slope / SLOPE_SCALE) ** 2))


def _compute_masked_mean(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the mean of `values` over the pixels of `mask` in each window of `POOLING_SIZE`."""
    weights = mask.astype(np.float32)
    return cv2.blur(values * weights, POOLING_SIZE) / np.maximum(cv2.blur(weights, POOLING_SIZE), 1e-6)


def _find_obstructed_pixels(depth: np.ndarray) -> np.ndarray:
    """Return where cloth at a similar depth lies to the right of the palm, in any row that the gripper spans."""
    obstructed = np.zeros(depth.shape, bool)
    for offset in range(PALM_OFFSET, depth.shape[1], 2):
        right_depth = depth[:, offset:]
        obstructed[:, :-offset] |= (right_depth > 0) & (np.abs(right_depth - depth[:, :-offset]) < FINGER_CLEARANCE)
    return cv2.dilate(obstructed.view(np.uint8), np.ones((GRIPPER_ROW_COUNT, 1), np.uint8)) > 0
