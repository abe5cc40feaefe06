import numpy as np
import pytest

from touchgym.render.camera import Camera, compute_look_rotation
from touchgym.render.lighting import Light, render_shadow_maps
from touchgym.render.raster import rasterise_scene
from touchgym.render.scene import Scene
from touchgym.render.shading import shade_raster
from touchgym.render.shapes import Mesh, build_box


def render_image(scene, camera, light, fine_map_centre=(0, 0, 0)):
    shadows = render_shadow_maps(scene, light, [np.array(fine_map_centre, float), np.zeros(3)], (0.3, 2.0), 512)
    return shade_raster(scene, rasterise_scene(scene, camera), light, shadows)


def test_normals_are_interpolated_in_perspective():
    """A quad recedes from the camera, and its normal rotates from end to end. The oracle is Lambert's law."""
    vertices = np.array([(-9, 0.3, 0), (9, 0.3, 0), (9, 4, 0), (-9, 4, 0)], float)
    normals = np.array([(0, -0.8, 0.6)] * 2 + [(0, 0.8, 0.6)] * 2)
    scene = Scene([Mesh(vertices, normals, np.array([(0, 1, 2), (0, 2, 3)]))])
    scene.colour[:] = 1, 0.5, 0.25
    scene.casts_shadow[:] = False
    camera = Camera.make_pinhole(np.array([0, 0, 0.5]), compute_look_rotation((0, 1, -0.5)), (60, 300), 0.6)
    image = render_image(scene, camera, Light(direction=(0, 0.6, -0.8), key=1, sky=0, fill=0))

    rays = np.column_stack([np.zeros(60), (np.arange(60) - 29.5) / camera.focal[1], np.ones(60)]) @ camera.rotation.T
    fraction = (-0.5 * rays[:, 1] / rays[:, 2] - 0.3) / 3.7
    normal = np.outer(1 - fraction, normals[0]) + np.outer(fraction, normals[2])
    lambert = normal @ (0, -0.6, 0.8) / np.linalg.norm(normal, axis=1)
    expected = 255 * np.sqrt(lambert)[:, None] * (1, 0.5, 0.25)
    for column in (0, 150, 299):
        np.testing.assert_allclose(image[:, column], expected, atol=1)


@pytest.mark.parametrize("fine_map_centre", [(0, 0, 0), (0.7, 0.7, 0)], ids=["fine map", "coarse map"])
@pytest.mark.parametrize("height", [0.04, 0.08])
def test_shadow_is_offset_along_the_light_direction(height, fine_map_centre):
    scene = Scene(
        [
            build_box((2, 2, 0.02)).apply_transform((0, 0, -0.01)),
            build_box((0.03, 0.03, 0.002)).apply_transform((0, 0, height)),
        ]
    )
    scene.casts_shadow[0] = False
    camera = Camera.make_pinhole(
        np.array([0, 0, 1.0]), compute_look_rotation((0, 0, -1), up=(0, 1, 0)), (300, 300), 2 * np.arctan(0.15)
    )
    image = render_image(scene, camera, Light(direction=(1, 0, -1)), fine_map_centre)
    rows, columns = np.nonzero(image[..., 0] < 160)
    tolerance = 5 if fine_map_centre[0] else 1.5  # pixels, each 1 mm of floor
    assert (columns.mean() - 149.5, rows.mean() - 149.5) == pytest.approx((height * 1e3, 0), abs=tolerance)
    assert len(rows) == pytest.approx(30 * 30, rel=0.25)


def test_background_pixels_have_the_backdrop_colour():
    camera = Camera.make_pinhole(np.array([0, 0, 5.0]), np.eye(3), (8, 8), 1)
    assert (render_image(Scene([build_box((1, 1, 1))]), camera, Light(backdrop=(1, 0.2, 0))) == (255, 51, 0)).all()
