"""Errors of the press detector on the odd-numbered real presses in the taxim package; it is tuned on the even ones.

The GelSight Mini's published circles are loose, so its centres are also compared with the point where the colours meet.
"""

from pathlib import Path

import cv2
import numpy as np
import taxim
from recording import save_results, summarize_values

from touchgym.tactile.press_detection import detect_press


def find_neutral_point(image: np.ndarray, blank: np.ndarray) -> tuple[int, int]:
    """Return the (x, y) of the deepest local minimum of the colour change's chroma."""
    chroma = cv2.GaussianBlur(image.astype(np.float32) - blank, (0, 0), 2).std(axis=2)
    x, y = cv2.minMaxLoc(cv2.morphologyEx(chroma, cv2.MORPH_BLACKHAT, np.ones((21, 21))))[3]
    return x, y


def measure_errors(directory: Path, has_neutral_point: bool) -> dict[str, object]:
    data = np.load(directory / "dataPack.npz")
    blank = data["f0"][..., ::-1].copy()
    images = data["imgs"][1::2, ..., ::-1].copy()
    radii = data["touch_radius"][1::2]
    circles = np.array([detect_press(image, blank) for image in images])
    centre_errors = np.linalg.norm(circles[:, :2] - data["touch_center"][1::2], axis=1)
    errors = {
        "presses": len(images),
        "centre_error_in_published_radii": summarize_values(centre_errors / radii),
        "radius_over_published": summarize_values(circles[:, 2] / radii),
    }
    if has_neutral_point:
        points = [find_neutral_point(image, blank) for image in images]
        errors["pixels_from_neutral_point"] = summarize_values(np.linalg.norm(circles[:, :2] - points, axis=1))
    return errors


if __name__ == "__main__":
    results = {
        "gelsight": measure_errors(taxim.CALIB_GELSIGHT, has_neutral_point=False),
        "gelsight_mini": measure_errors(taxim.CALIB_GELSIGHT_MINI, has_neutral_point=True),
    }
    save_results(__file__, results)
