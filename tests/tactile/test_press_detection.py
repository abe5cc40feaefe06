import math

import cv2
import numpy as np
import pytest
import taxim

from touchgym.tactile.press_detection import detect_press


def test_real_presses_are_detected_near_their_published_circles(real_dataset):
    for press in real_dataset.presses[::8]:
        x, y, radius = detect_press(press.image, real_dataset.blank)
        assert (x, y) == pytest.approx(press.circle[:2], abs=5)
        assert radius == pytest.approx(press.circle[2], rel=0.08)


def test_shadow_and_exposure_change_are_not_detected_as_a_press(real_dataset):
    blank = real_dataset.blank
    shadowed = cv2.circle(blank.copy(), (300, 200), 60, (40, 40, 40), cv2.FILLED)
    noise = np.random.default_rng(0).normal(0, 2, blank.shape)
    assert detect_press(blank, blank) is None
    assert detect_press(np.clip(0.5 * blank + 0.4 * shadowed + noise, 0, 255).astype(np.uint8), blank) is None


def test_real_mini_presses_are_centred_on_the_chroma_minimum():
    """The gel is flat at a press's centre, so the chromaticity there is the blank image's."""
    data = np.load(taxim.CALIB_GELSIGHT_MINI / "dataPack.npz")
    blank = data["f0"][..., ::-1].copy()
    for image, published_centre in zip(data["imgs"][1::4, ..., ::-1], data["touch_center"][1::4], strict=True):
        circle = detect_press(image.copy(), blank)
        change = cv2.GaussianBlur(image.astype(np.float32) - blank, (0, 0), 2)
        chroma = change.std(axis=2)
        centre = cv2.minMaxLoc(cv2.morphologyEx(chroma, cv2.MORPH_BLACKHAT, np.ones((21, 21))))[3]
        assert math.dist(circle[:2], centre) < 0.4 * circle.radius
        assert math.dist(circle[:2], published_centre) < 25
