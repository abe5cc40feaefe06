"""Coordinates are in the camera frame: x right, y down, z forward."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_labeller import plain_labels

from touchgym.envs.cloth.bank import load_bank
from touchgym.envs.cloth.labels import GraspLabeller
from touchgym.envs.cloth.settings import Gripper
from touchgym.envs.cloth.towel import Surface, Towel
from touchgym.envs.cloth.views import rotate_drape

MM = 1e-3
DRAPE_TO_CAMERA = np.array([(1, 0, 0), (0, 0, -1), (0, 1, 0)]).T


def extrude_polyline(*corners):
    """Return a towel from y = 0 to 300 mm, whose cross-section starts with the (x, z) `corners`, in millimetres.

    The last segment is extended to the towel's far side.
    """
    towel = Towel(mesh=61)
    polyline = np.array(corners) * MM
    arc_lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(polyline, axis=0), axis=1)))
    polyline[-1] += (polyline[-1] - polyline[-2]) / (arc_lengths[-1] - arc_lengths[-2])
    arc_lengths[-1] += 1
    x, z = (np.interp(towel.vertex_uvs[:, 0], arc_lengths, coordinates) for coordinates in polyline.T)
    return Surface.from_towel(towel, np.column_stack([x, towel.vertex_uvs[:, 1], z]))


def label_grasp(surface, x, z=0, y=150, gripper=Gripper()):
    """Return the approximate edge fraction and the failed criteria of a grasp at (x, y, z), in millimetres."""
    labels = GraspLabeller(surface, gripper)(surface.vertices, np.array([(x, y, z)]) * MM)
    failed_criteria = [name for name in ("no_collision", "single_layer", "reachable") if not getattr(labels, name)[0]]
    assert labels.affordance[0] == (0 if failed_criteria else labels.edge[0])
    return pytest.approx(labels.edge[0], abs=0.05), failed_criteria


def load_drape_surface(drape_index, angle=0.0):
    vertices = rotate_drape(load_bank("source", "train")[drape_index], angle)
    return Surface.from_towel(Towel(), vertices @ DRAPE_TO_CAMERA)


def sample_surface_points(surface, count, seed=0):
    rng = np.random.default_rng(seed)
    triangles = surface.vertices[surface.faces[rng.integers(len(surface.faces), size=count)]]
    return np.einsum("nc,ncx->nx", rng.dirichlet([1, 1, 1], count), triangles)


FLAT_SHEET = extrude_polyline((0, 0), (-50, 0))


def test_a_flat_sheet_is_grasped_at_its_right_edge():
    assert label_grasp(FLAT_SHEET, -2) == (1, [])
    assert label_grasp(FLAT_SHEET, -9) == (15 / 19, [])
    assert label_grasp(FLAT_SHEET, -15) == (0.5, ["reachable"])  # the palm would collide with the cloth beyond the box
    assert label_grasp(FLAT_SHEET, -150) == (0, ["reachable"])
    assert label_grasp(FLAT_SHEET, -150, y=1) == (1, ["reachable"])


def test_an_edge_that_faces_away_is_not_reachable():
    assert label_grasp(FLAT_SHEET, -298) == (1, ["reachable"])


def test_an_edge_that_points_at_the_camera_collides_with_a_finger():
    assert label_grasp(extrude_polyline((0, 0), (0, 50)), 0) == (0.75, ["no_collision"])


def test_a_fold_is_two_layers_and_no_edge():
    assert label_grasp(extrude_polyline((-145, 0), (0, 0), (0, 10), (-50, 10)), -4) == (0, ["single_layer"])


@pytest.mark.parametrize(("gap", "failed_criteria"), [(10, ["single_layer"]), (25, ["no_collision"]), (40, [])])
def test_a_second_layer_is_pinched_or_collides_or_is_clear_depending_on_its_distance(gap, failed_criteria):
    length = (300 - gap) / 2
    assert label_grasp(extrude_polyline((0, 0), (-length, 0), (-length, gap), (0, gap)), -3) == (1, failed_criteria)


@pytest.mark.parametrize(("depth", "failed_criteria"), [(25, ["reachable"]), (35, [])])
def test_an_edge_is_unreachable_if_cloth_lies_in_the_approach_path(depth, failed_criteria):
    """The cloth loops far behind the edge, and comes forward again 60 mm to its right."""
    assert label_grasp(extrude_polyline((0, 0), (-30, 0), (-30, 60), (60, 60), (60, depth), (100, depth)), -3) == (
        1,
        failed_criteria,
    )


def test_labels_depend_on_the_gripper_sizes():
    two_layers = extrude_polyline((0, 0), (-140, 0), (-140, 20), (0, 20))
    assert label_grasp(two_layers, -3, gripper=Gripper(opening=0.06))[1] == ["single_layer"]
    assert label_grasp(two_layers, -3, gripper=Gripper(opening=0.02, finger=0.005))[1] == []
    assert label_grasp(FLAT_SHEET, -20, gripper=Gripper(length=0.06, edge_width=0.01)) == (0.2, [])


@settings(max_examples=6)
@given(
    st.integers(0, 199), st.floats(0, 6), st.sampled_from([Gripper(), Gripper(0.031, 0.05, 0.022, 0.004, 0.02, 0.002)])
)
def test_the_labeller_equals_the_brute_force_reference(drape, angle, gripper):
    surface = load_drape_surface(drape, angle)
    points = sample_surface_points(surface, 300, drape)
    labels = vars(GraspLabeller(surface, gripper)(surface.vertices, points))
    for name, expected in plain_labels(surface, gripper, points).items():
        assert len(np.unique(expected)) > 1
        np.testing.assert_array_equal(labels[name], expected, name)


def test_a_point_has_the_same_labels_alone_as_among_others():
    surface = load_drape_surface(3)
    labeller = GraspLabeller(surface)
    points = sample_surface_points(surface, 200)
    batch_labels = labeller(surface.vertices, points)
    for name, expected in vars(batch_labels).items():
        np.testing.assert_array_equal(
            [getattr(labeller(surface.vertices, point[None]), name)[0] for point in points], expected
        )


def test_refining_the_mesh_does_not_change_the_labels():
    coarse = load_drape_surface(1, 0.3)
    weights = np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1), (0.5, 0.5, 0), (0, 0.5, 0.5), (0.5, 0, 0.5)])
    subdivided_faces = (
        np.array([(0, 3, 5), (3, 1, 4), (5, 4, 2), (3, 4, 5)]) + 6 * np.arange(len(coarse.faces))[:, None, None]
    )
    vertices = (weights @ coarse.vertices[coarse.faces]).reshape(-1, 3)
    vertex_uvs = (weights @ coarse.vertex_uvs[coarse.faces]).reshape(-1, 2)
    fine = replace(coarse, vertices=vertices, vertex_uvs=vertex_uvs, faces=subdivided_faces.reshape(-1, 3))
    points = sample_surface_points(coarse, 3000)
    coarse_labels, fine_labels = (vars(GraspLabeller(surface)(surface.vertices, points)) for surface in (coarse, fine))
    for name in coarse_labels:
        np.testing.assert_array_equal(fine_labels[name], coarse_labels[name], name)


def test_empty_and_distant_points_are_labelled_and_invalid_arrays_raise():
    labeller = GraspLabeller(FLAT_SHEET)
    assert labeller(FLAT_SHEET.vertices, np.zeros((0, 3))).affordance.shape == (0,)
    assert label_grasp(FLAT_SHEET, 900, 900, -900) == (0, [])
    with pytest.raises(ValueError, match="3721 vertices"):
        labeller(FLAT_SHEET.vertices[1:], np.zeros((1, 3)))
    for vertices, points in (
        (FLAT_SHEET.vertices * np.nan, np.zeros((1, 3))),
        (FLAT_SHEET.vertices, np.full((1, 3), np.nan)),
    ):
        with pytest.raises(ValueError, match="finite"):
            labeller(vertices, points)
