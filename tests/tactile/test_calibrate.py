import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import make_usb_env

from touchgym.cli.main import main
from touchgym.tactile.calibrate import calibrate_sensor
from touchgym.tactile.calibration import load_calibration
from touchgym.tactile.fitting import simulate_press
from touchgym.tactile.gelsight import GelSight
from touchgym.tactile.press_detection import Circle
from touchgym.tactile.presses import Press, read_presses

BALL_DIAMETER = 6e-3
SIZE = (240, 320)
LENGTH_FLAGS = ["--width", "0.0203", "--ball-diameter", "0.006"]
SHIPPED = load_calibration("gelsight")
GROUND_TRUTH = replace(SHIPPED, background=SHIPPED.background + np.array([30, 0, -20]), spread=0.5e-3)
CIRCLES = np.random.default_rng(0).uniform((50, 50, 25), (270, 190, 38), (10, 3)).round(1)


def write_image(path, image):
    path.write_bytes(cv2.imencode(path.suffix, image[..., ::-1])[1].tobytes())


def write_press_images(directory, calibration):
    blank = GelSight(GROUND_TRUTH, SIZE).render_observation(None)["tactile"]
    write_image(directory / "Blank.PNG", blank)
    for index, circle in enumerate(CIRCLES):
        image = simulate_press(calibration, Press("", blank, Circle(*circle)), BALL_DIAMETER)
        write_image(directory / f"press {index}.png", image)


def write_circle_table(directory, circles):
    rows = (f"press {index}.png,{x},{y},{radius}" for index, (x, y, radius) in enumerate(circles))
    (directory / "presses.csv").write_text("\n".join(["file,x,y,radius", *rows]))


@pytest.fixture
def image_directory(tmp_path):
    """Images of presses on a simulated gel with markers, and their table."""
    directory = tmp_path / "gel images é"
    directory.mkdir()
    write_press_images(directory, GROUND_TRUTH)
    write_circle_table(directory, CIRCLES)
    return directory


def test_command_recovers_a_known_calibration_that_the_env_loads(image_directory, tmp_path):
    assert main(["tactile", "calibrate", str(image_directory), "--out", "a/b", *LENGTH_FLAGS]) == 0
    fitted = load_calibration(tmp_path / "a/b/sensor.json")
    assert fitted.spread == GROUND_TRUTH.spread
    assert fitted.marker_radius == pytest.approx(GROUND_TRUTH.marker_radius, rel=0.1)
    assert len(fitted.markers) == 63
    assert np.linalg.norm(fitted.markers[:, None] - GROUND_TRUTH.markers, axis=2).min(axis=0).max() < 3e-5
    image, expected = (
        make_usb_env(sensor=sensor, start="grasped").reset(seed=0)[0]["tactile"]
        for sensor in ("a/b/sensor.json", GROUND_TRUTH)
    )
    assert np.abs(image.astype(int) - expected).mean() < 2.5
    assert image[..., 0].mean() > image[..., 2].mean() + 20  # the reddish gel is still red in channel 0
    assert cv2.imread("a/b/check.png").shape[0] == 2 * SIZE[0]


def test_presses_are_detected_among_markers(image_directory):
    (image_directory / "presses.csv").unlink()
    detected = np.array([press.circle for press in read_presses(image_directory).presses])
    assert np.abs(detected[:, :2] - CIRCLES[:, :2]).max() < 2.5
    np.testing.assert_allclose(detected[:, 2], CIRCLES[:, 2], rtol=0.06)


def test_large_images_are_downscaled_with_their_circles(tmp_path):
    for name in ("blank.jpg", "a.jpg"):
        write_image(tmp_path / name, np.zeros((1920, 2560, 3), np.uint8))
    (tmp_path / "t.csv").write_text("Image;Centre X;Centre Y;R\nC:\\photos\\A.JPG;1001,5;401,5;200")
    dataset = read_presses(tmp_path)
    (press,) = dataset.presses
    assert dataset.blank.shape == press.image.shape == (480, 640, 3)
    assert press.circle == (250, 100, 50)


@pytest.mark.parametrize(
    ("corrupt_input", "message"),
    [
        (lambda path: (path / "Blank.PNG").unlink(), "untouched gel with --blank"),
        (lambda path: (path / "press 3.png").unlink(), "line 5: 'press 3.png' is not in"),
        (lambda path: (path / "press 3.png").write_text("hello"), "press 3.png is truncated or is not an image"),
        (lambda path: write_image(path / "press 3.png", np.zeros((9, 9, 3), np.uint8)), "is 9 x 9, but Blank"),
        (lambda path: (path / "presses.csv").write_text("file,u,v,radius"), "no column x, y.*--columns"),
        (lambda path: (path / "notes.csv").write_text(""), "several CSV files"),
        (lambda path: (path / "presses.csv").write_text("file,x,y,radius\npress 0,.5,.5,.1"), "line 2.*use pixels"),
        (lambda path: (path / "presses.csv").write_text("file,x,y,radius\npress 0,50,50,30"), "take at least 4"),
    ],
)
def test_invalid_input_is_reported_and_nothing_is_written(image_directory, tmp_path, corrupt_input, message):
    corrupt_input(image_directory)
    with pytest.raises(ValueError, match=message):
        calibrate_sensor(image_directory, tmp_path / "out", width=0.0203, ball_diameter=BALL_DIAMETER)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("width", "ball_diameter", "message"),
    [(20.3, BALL_DIAMETER, "width must be"), (0.0203, 6, "ball_diameter"), (0.0203, 2e-3, "wider than")],
)
def test_wrong_units_are_refused(image_directory, width, ball_diameter, message):
    with pytest.raises(ValueError, match=message):
        calibrate_sensor(image_directory, "out", width=width, ball_diameter=ball_diameter)


def test_blank_image_and_the_columns_can_have_any_name(image_directory):
    (image_directory / "Blank.PNG").rename(image_directory / "frame0.png")
    table = image_directory / "presses.csv"
    table.write_text(table.read_text().replace("file,x,y,radius", "frame,y,x,size") + "\nframe0.png,,,")
    name_flags = ["--blank", "frame0.png", "--columns", "file=frame", "x=y", "y=x", "radius=size"]
    assert main(["tactile", "calibrate", str(image_directory), "--out", "out", *LENGTH_FLAGS, *name_flags]) == 0
    assert load_calibration("out/sensor.json").spread == GROUND_TRUTH.spread


def test_wrong_circle_and_an_oversized_one_are_rejected_by_name(image_directory, caplog):
    circles = CIRCLES.copy()
    circles[2, 0] += 20
    circles[5, 2] = 100
    write_circle_table(image_directory, circles)
    report = calibrate_sensor(image_directory, "out", width=0.0203, ball_diameter=BALL_DIAMETER)
    assert set(report["rejected"]) == {"press 2.png", "press 5.png"}
    assert report["presses"] == 8
    assert "rejected press 2.png" in caplog.text
    assert load_calibration("out/sensor.json").spread == GROUND_TRUTH.spread


def test_image_without_a_press_is_listed(image_directory):
    (image_directory / "presses.csv").unlink()
    shutil.copy(image_directory / "Blank.PNG", image_directory / "idle.png")
    assert read_presses(image_directory).undetected_names == ["idle.png"]


def test_length_at_the_end_of_its_search_range_is_reported(image_directory, caplog):
    write_press_images(image_directory, replace(GROUND_TRUTH, softness=0.4e-3))
    assert (
        "softness"
        in calibrate_sensor(image_directory, "out", width=0.0203, ball_diameter=BALL_DIAMETER)[
            "lengths_at_search_limit"
        ]
    )
    assert "softness = 0.00025 m is at the end of its search range" in caplog.text
