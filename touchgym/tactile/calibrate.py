"""From a directory of images to a sensor file, with outlier rejection and validation on held-out presses."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

import cv2
import numpy as np
from scipy.stats import median_abs_deviation

from touchgym.storage.atomic import refuse_existing, write_png
from touchgym.tactile.calibration import GelSightCalibration, save_calibration
from touchgym.tactile.fitting import (
    LENGTH_CANDIDATES,
    MIN_PRESSES,
    compute_colour_error,
    fit_gelsight,
    simulate_press,
    validate_lengths,
)
from touchgym.tactile.presses import Press, PressDataset, read_presses

logger = logging.getLogger(__name__)

HOLD_OUT_INTERVAL = 4  # every fourth press validates the fit
CHECK_IMAGE_PRESS_COUNT = 4
# An outlier's relative colour error exceeds the median by both this many robust standard deviations and this factor.
OUTLIER_DEVIATIONS = 3.5
OUTLIER_FACTOR = 1.5
MAX_CONTACT_DIAMETER = 1.3  # in ball diameters
MAX_OVERSIZED_FRACTION = 0.25  # more presses wider than the ball indicate a wrong length


class CalibrationReport(TypedDict):
    """Colour errors are rms levels of 255, on the presses that were held out from a first fit."""

    presses: int
    ball_diameter: float
    held_out_error: float
    blank_error: float
    rejected: dict[str, str]  # the reason, by file name
    lengths_at_search_limit: list[str]


def calibrate_sensor(
    image_directory: str | os.PathLike[str],
    output_directory: str | os.PathLike[str],
    *,
    width: float,
    ball_diameter: float,
    table: str | os.PathLike[str] | None = None,
    blank: str | os.PathLike[str] | None = None,
    columns: Mapping[str, str] | None = None,
) -> CalibrationReport:
    """Write `sensor.json`, fitted to every press but the outliers, and `check.png` into `output_directory`.

    `width` is the metres of gel across an image. `blank` is the image of the untouched gel. `columns` maps any of
    file, x, y and radius to the title that `table` has for it.
    """
    sensor_path = Path(output_directory, "sensor.json")
    check_image_path = Path(output_directory, "check.png")
    refuse_existing(sensor_path)
    refuse_existing(check_image_path)
    validate_lengths(width, ball_diameter)
    table_path = Path(table) if table else None
    blank_path = Path(blank) if blank else None
    dataset = read_presses(Path(image_directory), table_path, blank_path, columns)

    rejected = dict.fromkeys(dataset.undetected_names, "it shows no press")
    rejected |= _find_oversized_presses(dataset, width, ball_diameter)
    presses = _select_presses(dataset, rejected)
    sensor = fit_gelsight(dataset.blank, presses, width, ball_diameter)
    if outliers := _find_colour_outliers(sensor, dataset.blank, presses, ball_diameter):
        rejected |= outliers
        presses = _select_presses(dataset, rejected)
        sensor = fit_gelsight(dataset.blank, presses, width, ball_diameter)
    for name, reason in rejected.items():
        logger.warning("rejected %s: %s", name, reason)

    held_out = presses[1::HOLD_OUT_INTERVAL]
    training = [press for index, press in enumerate(presses) if index % HOLD_OUT_INTERVAL != 1]
    trial_sensor = fit_gelsight(dataset.blank, training, width, ball_diameter)
    errors = [compute_colour_error(simulate_press(trial_sensor, press, ball_diameter), press) for press in held_out]
    report = CalibrationReport(
        presses=len(presses),
        ball_diameter=ball_diameter,
        held_out_error=round(float(np.mean(errors)), 2),
        blank_error=round(float(np.mean([compute_colour_error(dataset.blank, press) for press in held_out])), 2),
        rejected=rejected,
        lengths_at_search_limit=_warn_of_search_limits(sensor),
    )
    save_calibration(sensor, sensor_path, **report)
    write_png(check_image_path, _render_check_image(trial_sensor, held_out, ball_diameter))
    return report


def _select_presses(dataset: PressDataset, rejected: Mapping[str, str]) -> list[Press]:
    presses = sorted((press for press in dataset.presses if press.name not in rejected), key=lambda press: press.name)
    if len(presses) <= MIN_PRESSES:
        reasons = "".join(f". Rejected {name}: {reason}" for name, reason in list(rejected.items())[:5])
        raise ValueError(
            f"there are {len(presses)} usable presses; take at least {MIN_PRESSES + 1}, and 20 for a good fit{reasons}"
        )
    return presses


def _find_oversized_presses(dataset: PressDataset, width: float, ball_diameter: float) -> dict[str, str]:
    """Return the reason to reject each press that is wider than the ball. Raise ValueError if there are many."""
    pixel_size = width / dataset.blank.shape[1]
    reasons = {
        press.name: f"its contact is {2e3 * press.circle.radius * pixel_size:.1f} mm across, "
        f"wider than the {1e3 * ball_diameter:g} mm ball"
        for press in dataset.presses
        if 2 * press.circle.radius * pixel_size > MAX_CONTACT_DIAMETER * ball_diameter
    }
    if len(reasons) > MAX_OVERSIZED_FRACTION * len(dataset.presses):
        name, reason = next(iter(reasons.items()))
        other_cause = (
            "the table's radii are diameters"
            if dataset.has_table
            else "the detected circles are too large, in which case give them with --table"
        )
        raise ValueError(
            f"{len(reasons)} of {len(dataset.presses)} presses are too wide, such as {name}: {reason}. "
            f"Either --width or --ball-diameter is wrong, or {other_cause}"
        )
    return reasons


def _find_colour_outliers(
    sensor: GelSightCalibration, blank: np.ndarray, presses: list[Press], ball_diameter: float
) -> dict[str, str]:
    """Return the reason to reject each press that `sensor` reproduces much worse than it does the others."""
    errors = np.array([compute_colour_error(simulate_press(sensor, press, ball_diameter), press) for press in presses])
    relative_errors = errors / np.maximum([compute_colour_error(blank, press) for press in presses], 1)
    median = np.median(relative_errors)
    deviation = median_abs_deviation(relative_errors, scale="normal")
    threshold = max(median + OUTLIER_DEVIATIONS * deviation, OUTLIER_FACTOR * median)
    return {
        press.name: f"its relative colour error is {error / median:.1f} times the median; check its circle"
        for press, error in zip(presses, relative_errors, strict=True)
        if error > threshold
    }


def _warn_of_search_limits(sensor: GelSightCalibration) -> list[str]:
    """Log each fitted length that is at an end of its search range, and return their names."""
    names = [name for name, values in LENGTH_CANDIDATES.items() if getattr(sensor, name) in (values[0], values[-1])]
    for name in names:
        logger.warning(
            "%s = %g m is at the end of its search range, %g to %g m, so the gel's value may lie beyond it; "
            "check --width, --ball-diameter and the circles in check.png",
            name,
            getattr(sensor, name),
            LENGTH_CANDIDATES[name][0],
            LENGTH_CANDIDATES[name][-1],
        )
    return names


def _render_check_image(sensor: GelSightCalibration, presses: list[Press], ball_diameter: float) -> np.ndarray:
    """Return the images with their circles, above their simulations."""
    columns = []
    for press in presses[:CHECK_IMAGE_PRESS_COUNT]:
        x, y, radius = map(round, press.circle)
        marked = cv2.circle(press.image.copy(), (x, y), radius, (255, 255, 255), 1, cv2.LINE_AA)
        columns.append(np.vstack([marked, simulate_press(sensor, press, ball_diameter)]))
    return np.hstack(columns)
