import gymnasium as gym
import numpy as np
import pytest
from helpers import CLOTH, run_expert_episode
from hypothesis import given
from hypothesis import strategies as st

from touchgym.envs.cloth import grasp_contact
from touchgym.envs.cloth.fabric import BODY_THICKNESS, CORNER_EXTRA_THICKNESS, HEMS, Fabric
from touchgym.envs.cloth.towel import Surface, Towel
from touchgym.specs.cloth_gripper import MAX_WIDTH, PAD_SIZE
from touchgym.specs.workcell_geometry import LEFTWARD

TOWEL = Towel(mesh=15)


def make_flat_shape(u, v):
    return u, np.zeros_like(u), v


def make_folded_shape(u, v):
    return np.abs(u - 0.15), 0.02 * (u - 0.15), v


def compute_pinch(pad_uv, angle=0.0, make_shape=make_flat_shape, normal_offset=0.0):
    """The pad's center is at `pad_uv` on the towel, whose u increases leftward in the image."""
    u, y, v = make_shape(*TOWEL.vertex_uvs.T)
    image_points = (pad_uv[0] - u + 1j * (v - pad_uv[1])) * np.exp(1j * angle)
    vertices = np.column_stack([image_points.real, y + normal_offset, -image_points.imag])
    fabric = Fabric(Surface.from_towel(TOWEL, vertices), ("thin", "thick"), grasp_contact.TACTILE_SIZE)
    return fabric.compute_pinch(vertices, np.zeros(3), LEFTWARD, MAX_WIDTH)


@given(st.floats(-0.006, 0.006), st.floats(-1, 1))
def test_edge_pose_equals_the_constructed_offset_and_angle(offset, angle):
    edge = grasp_contact.compute_edge_pose(compute_pinch((offset, 0.15), angle), TOWEL.extent)
    assert edge == ("edge", pytest.approx(offset, abs=1e-5), pytest.approx(angle, abs=1e-3))


def test_stack_thickness_of_the_body_each_hem_and_a_corner():
    thin = HEMS["thin"].extra_thickness
    thick = HEMS["thick"].extra_thickness
    pad_uvs = ((0.15, 0.15), (0.15, 0.002), (0.002, 0.15), (0.003, 0.003))
    expected = BODY_THICKNESS + np.array([0, thin, thick, thin + thick + CORNER_EXTRA_THICKNESS])
    assert [compute_pinch(uv).stack_thickness for uv in pad_uvs] == pytest.approx(expected, abs=5e-5)


def test_cloth_enters_the_image_from_the_left():
    assert (compute_pinch((0, 0.15)).layers > 0).mean(axis=0).tolist() == [1] * 60 + [0] * 60


def test_each_grasp_class_is_computed_from_geometry():
    pinches = {
        "no fabric": compute_pinch((-PAD_SIZE[1], 0.15)),
        "edge": compute_pinch((0.002, 0.15)),
        "all fabric": compute_pinch((0.1, 0.15)),
        "corner": compute_pinch((0.002, 0.002)),
        "fold": compute_pinch((0.002, 0.15), make_shape=make_folded_shape),
    }
    assert [grasp_contact.classify_pinch(pinch, TOWEL.extent) for pinch in pinches.values()] == list(pinches)
    assert pinches["fold"].stack_thickness == pytest.approx(2 * BODY_THICKNESS, abs=1e-4)
    assert pinches["fold"].hem_thickness < 1e-5
    assert not any(compute_pinch((0.1, 0.15), normal_offset=sign * MAX_WIDTH).layers.any() for sign in (-1, 1))


def test_a_judge_scores_a_grasp_from_the_frames_of_a_closing_grip():
    received_frames = []

    def record_frames(frames):
        received_frames.append(frames)
        return 0.1

    assert run_expert_episode(gym.make(CLOTH), 0)[-1].outcome == "success"
    assert run_expert_episode(gym.make(CLOTH, judge=record_frames), 0)[-1].outcome == "missed"
    (frames,) = received_frames
    assert frames.shape == (5, 90, 120)
    assert (np.diff(frames.mean(axis=(1, 2))) >= 0).all()
    assert frames[-1].mean() > 1.5 * frames[0].mean()  # five equal frames would pass the previous assertion
    assert frames[-1, :, :60].mean() > frames[-1, :, -20:].mean()
    with pytest.raises(ValueError, match="confidence must be a number from 0 to 1"):
        run_expert_episode(gym.make(CLOTH, judge=lambda frames: 7), 0)
