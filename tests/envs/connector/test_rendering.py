"""The contents of the camera and tactile observations."""

import numpy as np
import pytest
from helpers import SMALL_IMAGE_OPTIONS, get_physics, hash_observations, make_usb_env, run_expert_episode

METRES_PER_TACTILE_PIXEL = 20.3e-3 / 320


@pytest.mark.parametrize(("sensor", "finger"), [("gelsight", None), ("beadsight", "beadsight")])
def test_sensor_none_removes_only_the_tactile_observation(sensor, finger):
    with_sensor = run_expert_episode(make_usb_env(**SMALL_IMAGE_OPTIONS, start="grasped", sensor=sensor), 1)
    without_sensor = run_expert_episode(
        make_usb_env(**SMALL_IMAGE_OPTIONS, start="grasped", sensor=None, finger=finger), 1
    )
    for step in with_sensor:
        del step.obs["tactile"]
    assert hash_observations(step.obs for step in with_sensor) == hash_observations(step.obs for step in without_sensor)


def test_finger_defaults_to_the_sensors_and_is_visible_to_the_cameras():
    def render_wrist_image(**options):
        return make_usb_env(**options).reset(seed=0)[0]["camera_wrist"]

    beadsight_image = render_wrist_image(sensor="beadsight")
    np.testing.assert_array_equal(beadsight_image, render_wrist_image(sensor="gelsight", finger="beadsight"))
    assert np.mean(beadsight_image != render_wrist_image(sensor="gelsight")) > 0.1


def test_the_red_plug_is_red_in_channel_zero_and_its_depth_is_in_metres():
    observation, _ = make_usb_env(start="grasped", layout="fixed", depth=True).reset(seed=0)
    red, green, blue = observation["camera_wrist"][15, 48].astype(int)
    assert red > 2 * max(green, blue)
    assert 0.045 < observation["depth_wrist"][15, 48] < 0.06  # the lens is 52 mm from the overmould's side
    assert observation["depth_front"].min() == 0  # the background


def test_tactile_depth_measures_the_plugs_width_and_position():
    env = make_usb_env(cameras=(), start="grasped", tactile_field=True)
    physics = get_physics(env)
    for seed in range(4):
        centre_row_depth = env.reset(seed=seed)[0]["tactile_field"][120, :, 0]
        contact_columns = np.flatnonzero(centre_row_depth > 0.5e-3)
        contact_width = len(contact_columns) * METRES_PER_TACTILE_PIXEL
        assert 12e-3 < contact_width < 16e-3  # between its flat face and its full width
        contact_x = (159.5 - contact_columns.mean()) * METRES_PER_TACTILE_PIXEL
        assert contact_x == pytest.approx(physics.plug[0] - physics.tool_position[0], abs=0.15e-3)


def test_tactile_depth_measures_contact_with_the_holder():
    env = make_usb_env(cameras=(), layout="fixed", action_mode="absolute", tactile_field=True)
    env.reset(seed=0)
    get_physics(env).data.joint("plug").qpos[:3] = 0.65, 0.15, 0.0
    for height, width in [(0.1, 0.08)] * 15 + [(0.028, 0.08)] * 20 + [(0.028, 0)] * 10:
        depth = env.step([0.54, -0.1, height, width])[0]["tactile_field"][..., 0]
    # The holder's top edge crosses the gel between these two rows.
    assert depth[200].min() > 0.3e-3
    assert depth[20].max() < 0.05e-3
