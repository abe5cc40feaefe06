"""Colour error on the real presses in the taxim package: our fit, on held-out presses, against Taxim.

Four-fold cross-validation covers every press. Taxim's calibration used them all; it gets the same circles, and the
best of several press depths, with or without its shadows.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import taxim
from recording import save_results

from touchgym.tactile.fitting import compute_colour_error, fit_gelsight, simulate_press
from touchgym.tactile.press_detection import Circle
from touchgym.tactile.presses import Press

BALL_DIAMETER = 4e-3  # m; from Taxim's own calibration settings
FOLD_COUNT = 4
BOOTSTRAP_COUNT = 2000


class TaximSetting(NamedTuple):
    depth_scale: float
    has_shadow: bool


def compute_taxim_error(simulator: taxim.Taxim, press: Press, setting: TaximSetting) -> float:
    """Render `press` with Taxim, whose lengths are in millimetres, and return the colour error."""
    pixel_size = simulator.sensor_params.pixmm
    ball_radius = BALL_DIAMETER / 2 * 1e3
    x, y, contact_radius = press.circle
    rows, columns = np.indices(press.image.shape[:2])
    distances = np.hypot(columns - x, rows - y) * pixel_size
    depth = setting.depth_scale * (ball_radius - np.sqrt(max(ball_radius**2 - (contact_radius * pixel_size) ** 2, 0)))
    ball_heights = ball_radius - np.sqrt(np.maximum(ball_radius**2 - distances**2, 0))
    heights = np.where(distances < ball_radius, ball_heights - depth, 10).astype(np.float32)
    image = simulator.render(simulator.convert_height_map(heights), with_shadow=setting.has_shadow)
    return compute_colour_error(255 * simulator.img_to_numpy(image), press)


def cross_validate_fit(blank: np.ndarray, presses: list[Press], gel_width: float) -> np.ndarray:
    """Return each press's colour error under a calibration that was fitted to the other folds."""
    errors = np.empty(len(presses))
    for fold in range(FOLD_COUNT):
        training_presses = [press for index, press in enumerate(presses) if index % FOLD_COUNT != fold]
        calibration = fit_gelsight(blank, training_presses, gel_width, BALL_DIAMETER)
        for index in range(fold, len(presses), FOLD_COUNT):
            image = simulate_press(calibration, presses[index], BALL_DIAMETER)
            errors[index] = compute_colour_error(image, presses[index])
    return errors


def compare_with_taxim(calibration_directory: Path) -> dict[str, object]:
    data = np.load(calibration_directory / "dataPack.npz")
    simulator = taxim.Taxim(calibration_directory)
    blank = data["f0"][..., ::-1].copy()
    circles = np.column_stack([data["touch_center"], data["touch_radius"]]).astype(float)
    presses = [
        Press(str(index), image[..., ::-1].copy(), Circle(*circles[index])) for index, image in enumerate(data["imgs"])
    ]
    our_errors = cross_validate_fit(blank, presses, simulator.sensor_params.pixmm * 1e-3 * blank.shape[1])

    settings = [TaximSetting(scale, has_shadow) for scale in (0.75, 1, 1.5, 2, 3) for has_shadow in (False, True)]
    errors_by_setting = {
        setting: np.array([compute_taxim_error(simulator, press, setting) for press in presses]) for setting in settings
    }
    best_setting = min(settings, key=lambda setting: errors_by_setting[setting].mean())
    taxim_errors = errors_by_setting[best_setting]
    resamples = np.random.default_rng(0).integers(len(presses), size=(BOOTSTRAP_COUNT, len(presses)))
    ratios = our_errors[resamples].mean(axis=1) / taxim_errors[resamples].mean(axis=1)
    return {
        "presses": len(presses),
        "ours": round(our_errors.mean(), 2),
        "taxim": round(taxim_errors.mean(), 2),
        "taxim_depth_scale_and_shadow": best_setting,
        "blank": round(np.mean([compute_colour_error(blank, press) for press in presses]), 2),
        "ratio": round(our_errors.mean() / taxim_errors.mean(), 3),
        "ratio_bootstrap_95": np.percentile(ratios, [2.5, 97.5]).round(3).tolist(),
    }


if __name__ == "__main__":
    directories = {"gelsight": taxim.CALIB_GELSIGHT, "gelsight_mini": taxim.CALIB_GELSIGHT_MINI}
    save_results(__file__, {name: compare_with_taxim(directory) for name, directory in directories.items()})
