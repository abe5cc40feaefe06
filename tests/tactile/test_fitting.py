from touchgym.tactile.fitting import compute_colour_error, fit_gelsight, simulate_press

BALL_DIAMETER = 4e-3
GEL_WIDTH = 640 * 0.0295e-3


def test_fit_to_real_presses_predicts_held_out_ones(real_dataset):
    calibration = fit_gelsight(real_dataset.blank, real_dataset.presses[::3], GEL_WIDTH, BALL_DIAMETER)
    assert len(calibration.markers) == 0
    for press in real_dataset.presses[1::6]:
        error = compute_colour_error(simulate_press(calibration, press, BALL_DIAMETER), press)
        assert error < 0.4 * compute_colour_error(real_dataset.blank, press)
