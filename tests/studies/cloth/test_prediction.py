import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from touchgym.cli.main import main
from touchgym.envs.cloth.domains import load_shipped_surfaces
from touchgym.envs.cloth.lenses import DistortedCamera, make_roll_rotation
from touchgym.envs.cloth.views import ClothViewRenderer, rotate_drape
from touchgym.render.camera import compute_look_rotation
from touchgym.studies.cloth.garment_frames import make_varied_drape, sample_camera, simulate_frame
from touchgym.studies.cloth.prediction import GraspPredictor

INTRINSICS = (500.0, 510.0, 300.0, 250.0)
DISTORTION = (-0.2, 0.05, 0.001, 0.0)


@pytest.fixture(scope="module")
def predictor():
    return GraspPredictor()


def render_towel(drape, turn, roll=0.0, distortion=()):
    """Return a raw frame of a shipped test drape, which hangs left of the optical axis, and its labeller."""
    renderer = ClothViewRenderer(load_shipped_surfaces("target", "test")[drape])
    rotation = compute_look_rotation((0, 1, -0.15)) @ make_roll_rotation(roll)
    camera = DistortedCamera(
        np.array([0.15, -1.0, -0.1]),
        rotation,
        (480, 640),
        INTRINSICS[:2],
        principal_point=INTRINSICS[2:],
        distortion=distortion,
    )
    vertices = rotate_drape(renderer.surface.vertices, turn)
    return simulate_frame(renderer, vertices, camera, np.random.default_rng(drape)), renderer.labeller


@pytest.fixture(scope="module")
def frame(predictor):
    frames = [render_towel(0, turn)[0] for turn in np.arange(0, 6.28, 0.5)]
    return max(frames, key=lambda frame: predictor.predict_grasp(frame.depth, INTRINSICS, frame.grip_pixel).score)


def is_valid_grasp(frame, labeller, prediction):
    approach, closing, _ = Rotation.from_quat(prediction.orientation, scalar_first=True).as_matrix().T
    forward = closing * np.sign(closing[2])
    axes = np.column_stack([-approach, np.cross(approach, forward), forward])
    return frame.compute_labels(labeller, axes, prediction.position[None] @ axes).affordance[0] >= 0.5


def make_command(source, frame, *flags, out="out"):
    grip_flags = ["--grip-pixel", *map(str, frame.grip_pixel)]
    return ["cloth", "predict", source, "--intrinsics", *map(str, INTRINSICS), *grip_flags, "--out", out, *flags]


def to_millimetres(depth):
    return np.rint(1000 * depth).astype(np.uint16)


def read_grasp(directory):
    return json.loads(Path(directory, "grasp.json").read_text())


def test_confident_grasps_on_raw_frames_of_unseen_garments_are_on_the_cloth_and_mostly_valid(predictor):
    surfaces = [make_varied_drape(0, seed=100), *load_shipped_surfaces("target", "test")[:8]]
    outcomes = []
    for index, renderer in enumerate(map(ClothViewRenderer, surfaces)):
        rng = np.random.default_rng(index)  # the simulated drape may vary by processor, and must not change the others
        for turn in np.arange(0, 6.28, 0.5):
            vertices = rotate_drape(renderer.surface.vertices, turn)
            frame = simulate_frame(renderer, vertices, sample_camera(vertices, rng), rng)
            prediction = predictor.predict_grasp(frame.depth, frame.lens.matrix, frame.grip_pixel)
            if prediction.pixel is not None:
                assert frame.view.mask[prediction.pixel]
                outcomes.append(is_valid_grasp(frame, renderer.labeller, prediction))
    assert len(outcomes) >= 10 and np.mean(outcomes) > 0.65  # a random reachable pixel is valid under 10% of the time


@pytest.mark.parametrize("options", [{"distortion": DISTORTION}, {"roll": np.pi / 2}, {"roll": np.pi}])
def test_the_pose_is_right_through_a_distorted_or_turned_camera(predictor, options):
    frames = [render_towel(0, turn, **options) for turn in np.arange(0, 6.28, 0.5)]
    predictions = [predictor.predict_grasp(frame.depth, INTRINSICS, frame.grip_pixel, **options) for frame, _ in frames]
    index = np.argmax([prediction.score for prediction in predictions])
    frame, labeller = frames[index]
    prediction = predictions[index]
    position_in_drape = frame.view.camera.rotation @ prediction.position + frame.view.camera.position
    assert position_in_drape == pytest.approx(frame.view.get_grasp_point(*prediction.pixel), abs=0.008)
    approach = Rotation.from_quat(prediction.orientation, scalar_first=True).apply((1, 0, 0))
    assert frame.view.camera.rotation @ approach == pytest.approx((-1, 0, 0), abs=0.2)
    assert is_valid_grasp(frame, labeller, prediction)


def test_the_command_writes_the_python_result_and_an_overlay_and_overwrites_nothing(predictor, frame, capsys):
    cv2.imwrite("depth.png", to_millimetres(frame.depth))
    expected = predictor.predict_grasp(to_millimetres(frame.depth), INTRINSICS, frame.grip_pixel)
    assert main(make_command("depth.png", frame)) == 0
    grasp = read_grasp("out")
    assert (tuple(grasp["pixel"]), grasp["score"]) == (expected.pixel, expected.score)
    row, column = grasp["pixel"]
    fx, fy, cx, cy = INTRINSICS
    ray = np.array([(column - cx) / fx, (row - cy) / fy, 1])
    assert grasp["position"] == pytest.approx(frame.depth[row, column] * ray, abs=0.001)
    overlay = cv2.imread("out/overlay.png")
    assert overlay.shape == (480, 640, 3) and overlay[row, column + 30].tolist() == [0, 255, 0]
    assert main(make_command("depth.png", frame)) == 1 and "never overwritten" in capsys.readouterr().err


def test_frames_as_users_save_them_give_the_same_grasp_and_colour_images_are_skipped(frame):
    millimetres = to_millimetres(frame.depth)
    Path("frames").mkdir()
    cv2.imwrite("frames/a.png", millimetres)
    np.save("frames/a.npy", millimetres)
    cv2.imwrite("frames/three channels.PNG", np.dstack([millimetres] * 3))
    np.save("frames/nan.npy", np.where(millimetres > 0, millimetres / 1000, np.nan))
    np.save("frames/float millimetres.npy", np.asfortranarray(millimetres[..., None].astype(">f4")))
    cv2.imwrite("frames/saturated.png", np.where(millimetres > 0, millimetres, 65535).astype(np.uint16))
    cv2.imwrite("frames/colour.png", np.zeros((480, 640, 3), np.uint8))
    Path("frames/._a.png").write_bytes(b"resource fork")
    assert main(make_command("frames", frame)) == 0
    grasps = {path.name: read_grasp(path) for path in Path("out").iterdir()}
    assert grasps.keys() == {"a.png", "a.npy", "three channels", "nan", "float millimetres", "saturated"}
    for grasp in grasps.values():
        assert grasp["position"] == pytest.approx(grasps["a.png"]["position"], abs=1e-5)


def test_a_mask_replaces_the_grip_pixel(predictor, frame):
    np.save("depth.npy", frame.depth)
    cv2.imwrite("mask.png", np.dstack([255 * frame.view.mask.astype(np.uint8)] * 3))
    flags = ["--intrinsics", *map(str, INTRINSICS), "--mask", "mask.png", "--out", "out"]
    assert main(["cloth", "predict", "depth.npy", *flags]) == 0
    segmented = predictor.predict_grasp(frame.depth, INTRINSICS, frame.grip_pixel)
    assert frame.view.mask[tuple(read_grasp("out")["pixel"])]
    assert read_grasp("out")["score"] == pytest.approx(segmented.score, abs=0.15)


def test_a_frame_at_three_times_the_resolution_gives_a_like_score(predictor, frame):
    fx, fy, cx, cy = INTRINSICS
    depth = np.kron(frame.depth, np.ones((3, 3)))
    enlarged = predictor.predict_grasp(
        depth, (3 * fx, 3 * fy, 3 * cx + 1, 3 * cy + 1), 3 * np.array(frame.grip_pixel) + 1
    )
    assert enlarged.score == pytest.approx(
        predictor.predict_grasp(frame.depth, INTRINSICS, frame.grip_pixel).score, abs=0.1
    )


def test_a_cone_has_no_edge_and_so_no_grasp(frame, capsys):
    rows, columns = np.indices((480, 640))
    radii = 0.15 * (rows - frame.grip_pixel[0]).clip(0)
    squared_heights = radii**2 - (columns - frame.grip_pixel[1]) ** 2
    np.save("cone.npy", np.where((squared_heights > 0) & (rows < 400), 1 - np.sqrt(squared_heights.clip(0)) / 500, 2))
    assert main(make_command("cone.npy", frame)) == 0
    grasp = read_grasp("out")
    assert grasp["pixel"] is grasp["position"] is None and 0 < grasp["score"] < 0.3
    assert "no good grasp" in capsys.readouterr().out and Path("out/overlay.png").exists()


def test_any_affordance_network_can_predict(frame):
    prediction = GraspPredictor("cloth-affordance", min_score=0).predict_grasp(
        frame.depth, INTRINSICS, frame.grip_pixel
    )
    assert frame.view.mask[prediction.pixel]


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        ("missing.png", [], "missing.png"),
        ("eight-bit.png", [], "an 8-bit or colour image has lost the distances"),
        ("truncated.npy", [], "truncated.npy is cut short"),
        ("empty", [], "holds no depth frame"),
        ("depth.npy", ["--grip-pixel", "500", "10"], "480 rows and 640 columns"),
        ("depth.npy", ["--intrinsics", "900", "900", "960", "540"], "is outside the image"),
        ("depth.npy", ["--intrinsics", "1.8", "1.8", "300", "250"], "fx and fy must be in pixels"),
        ("depth.npy", ["--mask", "small.npy"], "mask must be numbers of the depth's shape (480, 640)"),
        ("depth.npy", ["--mask", "empty"], "has no mask named depth.png"),
        ("depth.npy", ["--distortion", "0.1"], "distortion must be k1 k2 p1 p2"),
        ("centimetres.npy", [], "set depth_scale"),
        ("depth.npy", ["--policy", "cloth-slide-vertical"], "not an affordance network"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(frame, capsys, source, flags, message):
    np.save("depth.npy", frame.depth)
    np.save("centimetres.npy", np.full((480, 640), 80.0))
    np.save("small.npy", np.ones((8, 8)))
    Path("truncated.npy").write_bytes(Path("depth.npy").read_bytes()[:-100])
    cv2.imwrite("eight-bit.png", np.zeros((480, 640), np.uint8))
    Path("empty").mkdir()
    assert main(make_command(source, frame, *flags)) == 1
    assert message in capsys.readouterr().err and not Path("out").exists()
