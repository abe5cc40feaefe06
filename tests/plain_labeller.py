"""A brute-force implementation of the grasp criteria, which tests every grasp against every sample and every ray.

It shares no code with the package, and is the reference for the tests and the benchmark.
"""

import numpy as np

LABEL_DTYPES = {"edge": np.float32, "no_collision": bool, "single_layer": bool, "reachable": bool}


def quantize_lengths(metres):
    """Return integers in units of 0.1 mm."""
    return np.rint(np.asarray(metres) * 1e4 + 1e-6).astype(int)


def find_points_in_triangles(triangles, points):
    """Yield, for each 2-D triangle, the indices of the points inside it and their barycentric weights."""
    for a, b, c in triangles:
        sides = np.column_stack([b - a, c - a])
        if abs(np.linalg.det(sides)) < 1e-16:
            yield [], np.zeros((0, 3))
            continue
        s, t = np.linalg.inv(sides) @ (points - a).T
        indices = np.flatnonzero((s >= -1e-12) & (t >= -1e-12) & (s + t <= 1 + 1e-12))
        yield indices, np.column_stack([1 - s - t, s, t])[indices]


def make_lattice(xs, ys):
    return np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)


def sample_cloth(surface, gripper):
    """Return the quantised positions of a lattice in uv space, and whether each point is on the edge."""
    counts = [round(side / gripper.resolution) for side in surface.extent]
    axes = [(np.arange(count) + 0.5) * side / count for side, count in zip(surface.extent, counts, strict=True)]
    uvs = make_lattice(*axes)
    positions = np.zeros((len(uvs), 3))
    matches = find_points_in_triangles(surface.vertex_uvs[surface.faces], uvs)
    for triangle, (indices, weights) in zip(surface.vertices[surface.faces], matches, strict=True):
        positions[indices] = weights @ triangle
    is_edge = np.minimum(uvs, surface.extent - uvs).min(axis=1) < gripper.edge_width
    return quantize_lengths(positions), is_edge


def cast_closing_rays(surface, pitch):
    """Return the quantised position of each crossing of a ray along z with the cloth, and that ray's index."""
    triangles = surface.vertices[surface.faces]
    low = surface.vertices.min(axis=0) // pitch
    high = surface.vertices.max(axis=0) // pitch + 1
    rays = (make_lattice(np.arange(low[0], high[0]), np.arange(low[1], high[1])) + 0.5) * pitch
    perturbed_rays = rays + np.array([1e-9, 2e-9])  # so that a ray through a shared side crosses only one triangle
    ray_indices = []
    depths = []
    matches = find_points_in_triangles(triangles[:, :, :2], perturbed_rays)
    for triangle, (indices, weights) in zip(triangles, matches, strict=True):
        ray_indices.extend(indices)
        depths.extend(weights @ triangle[:, 2])
    ray_indices = np.array(ray_indices, int)
    return np.column_stack([quantize_lengths(rays[ray_indices]), quantize_lengths(depths)]), ray_indices


def plain_labels(surface, gripper, points):
    """Return the four criteria at `points`, by name."""
    samples, is_edge = sample_cloth(surface, gripper)
    crossings, ray_indices = cast_closing_rays(surface, gripper.resolution)
    half_sizes = quantize_lengths([gripper.length / 2, gripper.height / 2, gripper.opening / 2])
    half_length, half_height, half_opening = half_sizes
    half_outer_width = quantize_lengths(gripper.opening / 2 + gripper.finger)
    labels = {name: [] for name in LABEL_DTYPES}
    for center in quantize_lengths(points):
        x, y, z = (samples - center).T
        in_footprint = (np.abs(x) <= half_length) & (np.abs(y) <= half_height)
        in_box = in_footprint & (np.abs(z) <= half_opening)
        in_finger = in_footprint & (np.abs(z) > half_opening) & (np.abs(z) <= half_outer_width)
        in_approach = (x > half_length) & (np.abs(y) <= half_height) & (np.abs(z) <= half_outer_width)
        crossing_rays = ray_indices[(np.abs(crossings - center) <= half_sizes).all(axis=1)]
        labels["edge"].append(is_edge[in_box].mean() if in_box.any() else 0)
        labels["no_collision"].append(not in_finger.any())
        labels["single_layer"].append(len(set(crossing_rays)) == len(crossing_rays))
        labels["reachable"].append(not in_approach.any())
    return {name: np.array(values, LABEL_DTYPES[name]) for name, values in labels.items()}
