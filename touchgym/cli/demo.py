"""The `touchgym demo` commands."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import gymnasium as gym

    from touchgym.envs.interface import Observation

    _TileMaker = Callable[[gym.Env, Observation], Observation]


def run_demo_usb_command(out: Path = Path("runs/demo"), seed: int = 0, sensor: str = "gelsight") -> None:
    """Record a video of the expert plugging in the USB cable.

    Args:
        out: The directory for usb.mp4.
        seed: Determines the layout and the expert's trajectory.
        sensor: gelsight, beadsight, a registered sensor's name, or a calibration file.
    """
    env_options = {"cameras": ("wrist", "front", "left"), **_make_image_options(sensor)}
    _write_expert_video(out / "usb.mp4", "touchgym/UsbInsert-v0", env_options, seed)


def run_demo_connector_command(
    out: Path = Path("runs/demo"),
    seed: int = 0,
    connector: str = "usb-a",
    scenario: Literal["visible", "occluded", "keyed"] = "visible",
    sensor: str = "gelsight",
) -> None:
    """Record a video of the expert seating a connector, with both gels and a force trace.

    Args:
        out: The directory for the video, such as connector-usb-a-visible.mp4.
        seed: Determines the layout and the plug's pose in the hand.
        connector: usb-a, usb-c, hdmi, rj45, barrel, peg, or a TOML file.
        scenario: What is hidden: nothing, the plug's offset in the hand, or which way round it is.
        sensor: gelsight, beadsight, a registered sensor's name, or a calibration file.
    """
    env_options = {"connector": connector, "scenario": scenario, **_make_image_options(sensor)}
    path = out / f"connector-{Path(connector).stem}-{scenario}.mp4"
    _write_expert_video(path, "touchgym/ConnectorInsert-v0", env_options, seed)


def run_demo_cloth_grasp_command(
    out: Path = Path("runs/demo"), seed: int = 0, domain: Literal["source", "target"] = "source"
) -> None:
    """Record a video of the expert rotating a hanging towel and grasping its edge.

    Args:
        out: The directory for cloth-grasp.mp4.
        seed: Determines the drape and its initial rotation.
        domain: target has a larger, stiffer towel and a noisy sensor.
    """
    env_options = {"domain": domain, "privileged": True}
    tile_keys = ("depth", "reach_mask", "edge", "affordance")
    _write_expert_video(
        out / "cloth-grasp.mp4",
        "touchgym/ClothEdgeGrasp-v0",
        env_options,
        seed,
        lambda env, obs: {key: obs[key] for key in tile_keys},
    )


def run_demo_cloth_slide_command(
    out: Path = Path("runs/demo"), seed: int = 0, direction: Literal["vertical", "horizontal"] = "vertical"
) -> None:
    """Record a video of the expert sliding along a towel's edge.

    Args:
        out: The directory for cloth-slide.mp4.
        seed: Determines the towel and its initial pose in the grippers.
        direction: vertical slides down a hanging edge, and horizontal along a long one.
    """
    env_options = {"direction": direction, "tactile_size": (240, 320)}
    _write_expert_video(out / "cloth-slide.mp4", "touchgym/ClothSlide-v1", env_options, seed)


def run_demo_cloth_unfold_command(out: Path = Path("runs/demo"), seed: int = 2) -> None:
    """Record a video of the expert unfolding a crumpled towel. It takes a minute or two.

    Args:
        out: The directory for cloth-unfold.mp4.
        seed: Determines the towel and its initial shape. With 0 it lies flat.
    """
    from touchgym.studies.cloth.grasp_map import make_unfolding_tiles

    _write_expert_video(out / "cloth-unfold.mp4", "touchgym/ClothUnfold-v1", {}, seed, make_unfolding_tiles)


def _make_image_options(sensor: str) -> dict[str, object]:
    """Return an insertion task's options for images that fill the video's tiles."""
    from touchgym.studies.report.video import TILE_SIZE
    from touchgym.tactile.selection import select_sensor

    sensor_height, sensor_width = select_sensor(sensor).make_sensor(TILE_SIZE).extent
    tile_height = TILE_SIZE[0]
    tactile_size = (tile_height, round(tile_height * sensor_width / sensor_height))
    return {"image_size": TILE_SIZE, "antialias": True, "sensor": sensor, "tactile_size": tactile_size}


def _write_expert_video(
    path: Path, env_id: str, env_options: Mapping[str, Any], seed: int, make_tiles: "_TileMaker | None" = None
) -> None:
    """Write one episode's video, and print its outcome. The tiles beside the scene are by default the observations."""
    import gymnasium as gym

    import touchgym
    from touchgym.config import validation
    from touchgym.studies.report.video import write_video
    from touchgym.studies.rollout.episode_loop import run_episode

    validation.validate_int("seed", seed, 0)
    with gym.make(env_id, render_mode="rgb_array", **env_options) as env:
        steps = run_episode(env, touchgym.expert(env), seed)
        if make_tiles is not None:
            steps = (replace(step, obs=make_tiles(env, step.obs)) for step in steps)
        last_step = write_video(path, env, steps)
    print(f"{last_step.outcome}; wrote {path}")
