import numpy as np
import pytest

from touchgym.render.shapes import build_box, build_revolution, build_tube


@pytest.mark.parametrize(
    ("mesh", "volume"),
    [
        (build_box((1, 2, 3)), 6),
        (build_box((2, 2, 1), radius=1, steps=64), np.pi),
        (build_revolution([(1, 0), (1e-6, 3)], 256), np.pi),
    ],
)
def test_solids_enclose_their_volume_and_face_outward(mesh, volume):
    a, b, c = mesh.vertices[mesh.faces.T]
    assert np.sum(a * np.cross(b, c)) / 6 == pytest.approx(volume, rel=1e-3)
    assert (np.sum(np.cross(b - a, c - a) * mesh.normals[mesh.faces[:, 0]], axis=1) > 0).all()


def test_tube_keeps_its_radius_around_a_bend():
    angles = np.linspace(0, 5, 40)
    path = np.column_stack([np.cos(angles), np.sin(angles), angles / 4])
    mesh = build_tube(path, 0.1, sides=6)
    np.testing.assert_allclose(np.linalg.norm(mesh.vertices.reshape(40, 6, 3) - path[:, None], axis=2), 0.1)
