"""Clearances between a robot's links, modelled as capsules, and the table, axis-aligned boxes and other capsules.

A capsule is a row of 7 numbers in metres: the start and the end of its axis, then its radius. A sphere is a capsule
whose start equals its end. A clearance is the distance between two surfaces, and is negative where they overlap.
"""

import math

import numpy as np

from touchgym.render.kernels import compile_inline, compile_kernel

TERNARY_SEARCH_ITERATIONS = 30  # resolves (2/3)^30 = 5e-6 of a capsule's length
DEGENERATE_SQUARED_LENGTH = 1e-18  # m^2


def transform_capsules(capsules: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Return `capsules` (n, 7) transformed by `poses`: one 4 x 4 matrix, or one for each capsule."""
    endpoints = capsules[:, :6].reshape(-1, 2, 3) @ poses[..., :3, :3].swapaxes(-1, -2) + poses[..., None, :3, 3]
    return np.concatenate([endpoints.reshape(-1, 6), capsules[:, 6:]], axis=1)


def compute_table_clearances(capsules: np.ndarray, table_height: float = 0.0) -> np.ndarray:
    """Return the clearance (n,) of each capsule above the plane z = `table_height`."""
    return np.minimum(capsules[:, 2], capsules[:, 5]) - capsules[:, 6] - table_height


def compute_capsule_clearances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the clearance (n, m) between each capsule of `first` (n, 7) and each of `second` (m, 7)."""
    return _compute_capsule_clearances(_validate_rows("first", first, 7), _validate_rows("second", second, 7))


def compute_box_clearances(capsules: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the clearance (n, m) between `capsules` (n, 7) and `boxes` (m, 6): each low corner, then high corner."""
    return _compute_box_clearances(_validate_rows("capsules", capsules, 7), _validate_rows("boxes", boxes, 6))


def compile_clearance_kernels() -> None:
    """Compile or load the kernels now, so that the first check cannot stall a control loop."""
    compute_capsule_clearances(np.zeros((1, 7)), np.zeros((1, 7)))
    compute_box_clearances(np.zeros((1, 7)), np.zeros((1, 6)))


def _validate_rows(name: str, rows: np.ndarray, column_count: int) -> np.ndarray:
    """Return a writable C-contiguous float64 copy, so that each kernel has a single signature."""
    if rows.ndim != 2 or rows.shape[1] != column_count:
        raise ValueError(f"{name} must have shape (n, {column_count}), not {rows.shape}")
    return np.array(rows, dtype=np.float64, order="C")


@compile_kernel
def _compute_capsule_clearances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    clearances = np.empty((len(first), len(second)))
    for row in range(len(first)):
        for column in range(len(second)):
            axis_distance = _compute_segment_distance(first[row], second[column])
            clearances[row, column] = axis_distance - first[row, 6] - second[column, 6]
    return clearances


@compile_inline
def _compute_segment_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Minimise |offset + s * u - t * v| over s and t in [0, 1], where u and v are the two capsules' axes."""
    uu = uv = vv = u_offset = v_offset = 0.0
    for axis in range(3):
        u = first[3 + axis] - first[axis]
        v = second[3 + axis] - second[axis]
        offset = first[axis] - second[axis]
        uu += u * u
        uv += u * v
        vv += v * v
        u_offset += u * offset
        v_offset += v * offset
    s = _divide_and_clip(uv * v_offset - vv * u_offset, uu * vv - uv * uv)
    t = _divide_and_clip(uv * s + v_offset, vv)
    s = _divide_and_clip(uv * t - u_offset, uu)
    squared_distance = 0.0
    for axis in range(3):
        on_first = first[axis] + s * (first[3 + axis] - first[axis])
        on_second = second[axis] + t * (second[3 + axis] - second[axis])
        squared_distance += (on_first - on_second) ** 2
    return math.sqrt(squared_distance)


@compile_inline
def _divide_and_clip(numerator: float, denominator: float) -> float:
    return min(max(numerator / max(denominator, DEGENERATE_SQUARED_LENGTH), 0.0), 1.0)


@compile_kernel
def _compute_box_clearances(capsules: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """A box's signed distance is convex along a segment, so a ternary search finds its minimum."""
    clearances = np.empty((len(capsules), len(boxes)))
    for row in range(len(capsules)):
        for column in range(len(boxes)):
            capsule = capsules[row]
            box = boxes[column]
            low = 0.0
            high = 1.0
            for _ in range(TERNARY_SEARCH_ITERATIONS):
                third = (high - low) / 3
                if _compute_box_distance(capsule, low + third, box) < _compute_box_distance(capsule, high - third, box):
                    high -= third
                else:
                    low += third
            clearances[row, column] = _compute_box_distance(capsule, (low + high) / 2, box) - capsule[6]
    return clearances


@compile_inline
def _compute_box_distance(capsule: np.ndarray, fraction: float, box: np.ndarray) -> float:
    """Return the signed distance to `box` from the point at `fraction` of the capsule's axis."""
    squared_outside = 0.0
    max_excess = -math.inf
    for axis in range(3):
        coordinate = capsule[axis] + fraction * (capsule[3 + axis] - capsule[axis])
        excess = max(box[axis] - coordinate, coordinate - box[3 + axis])
        squared_outside += max(excess, 0.0) ** 2
        max_excess = max(max_excess, excess)
    return math.sqrt(squared_outside) + min(max_excess, 0.0)
