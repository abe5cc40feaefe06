"""`twin=`: the values of a lab file that the USB simulator can reproduce."""

import os
from typing import Any

from touchgym.sim2real.backends.frame_processing import compute_cropped_fovy
from touchgym.sim2real.lab import UsbLab, load_lab
from touchgym.tactile.calibration import SHIPPED_SENSORS, load_calibration, to_json_fields


def load_usb_twin(path: str | os.PathLike[str], image_size: tuple[int, int]) -> dict[str, Any]:
    lab = load_lab(path).get_bench("usb")
    twin = build_twin_fields(lab, image_size)
    for name in lab.cameras:
        if name not in twin["cameras"]:
            raise ValueError(f"usb.cameras.{name} has no pose or fovy; run `touchgym real calibrate {path} {name}`")
    return twin


def build_twin_fields(lab: UsbLab, image_size: tuple[int, int]) -> dict[str, Any]:
    """Return the fields of a `Twin`. Uncalibrated cameras are omitted."""
    cameras = {
        name: [
            *camera.position.tolist(),
            *camera.rotation.tolist(),
            compute_cropped_fovy(camera.fovy, camera.size, image_size),
        ]
        for name, camera in lab.cameras.items()
        if camera.position is not None and camera.rotation is not None and camera.fovy is not None
    }
    sensor: str | dict[str, Any] | None = None
    if lab.touch is not None:
        name = lab.touch.sensor
        sensor = name if name in SHIPPED_SENSORS else to_json_fields(load_calibration(name))
    return {
        "port": lab.port.tolist(),
        "holder": lab.holder.tolist(),
        "cameras": cameras,
        "sensor": sensor,
        "grip_force": lab.hand.force,
        "obstacles": list_obstacles(lab),
    }


def list_obstacles(lab: UsbLab) -> list[list[float]]:
    """Return each obstacle's low corner, then its high corner."""
    return [[*box.low.tolist(), *box.high.tolist()] for box in lab.obstacles]
