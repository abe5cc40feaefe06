from dataclasses import replace

import cv2
import numpy as np
import pytest

from touchgym.render.camera import Camera, compute_look_rotation
from touchgym.render.lighting import Light, render_shadow_maps
from touchgym.render.raster import rasterise_scene
from touchgym.render.scene import Scene
from touchgym.render.shading import render_rgb
from touchgym.render.shapes import build_box

POSITION = np.array([0.3, -1.0, 0.8])
ROTATION = compute_look_rotation(-POSITION)


@pytest.mark.parametrize("principal_point", [None, (10.25, 50.5), (-20, 70)])
def test_rasterised_point_matches_opencv_projection(principal_point):
    camera = Camera(POSITION, ROTATION, (60, 80), (90.0, 70.0), principal_point=principal_point)
    point_in_camera = np.linalg.solve(camera.intrinsic_matrix, (72, 8, 1))  # near the corner farthest from the axis
    scene = Scene([build_box((0.06, 0.06, 1e-4))])
    scene.position[0] = POSITION + ROTATION @ point_in_camera
    scene.rotation[0] = ROTATION
    rows, columns = np.nonzero(rasterise_scene(scene, camera).face >= 0)

    extrinsics = camera.extrinsic_matrix
    rotation_vector, _ = cv2.Rodrigues(extrinsics[:3, :3])
    expected, _ = cv2.projectPoints(scene.position, rotation_vector, extrinsics[:3, 3], camera.intrinsic_matrix, None)
    assert (columns.mean(), rows.mean()) == pytest.approx(expected.ravel(), abs=0.05)


@pytest.mark.parametrize("antialias", [False, True])
def test_image_with_a_principal_point_equals_a_crop_of_a_centred_image(antialias):
    scene = Scene([build_box((2, 2, 0.02)), build_box((0.3, 0.3, 0.4), radius=0.1, bevel=0.02, steps=4)])
    scene.position[1] = 0.3, 0.1, 0.2
    scene.gloss[:] = 0.8
    light = Light()
    shadows = render_shadow_maps(scene, light, np.zeros((2, 3)), (1.0, 3.0), 256)
    centred = Camera(POSITION, ROTATION, (100, 120), (110.0, 100.0))
    cropped = replace(centred, size=(60, 70), principal_point=(59.5 - 50, 49.5 - 5))
    expected = render_rgb(scene, centred, light, shadows, antialias)[5:65, 50:120]
    assert expected.std() > 10
    np.testing.assert_allclose(render_rgb(scene, cropped, light, shadows, antialias), expected.astype(int), atol=1)
