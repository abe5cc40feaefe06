"""`touchgym real calibrate`: the operator guides an arm by hand, and the measurements go into the lab file."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit
from scipy.spatial.transform import Rotation

from touchgym.config import validation
from touchgym.config.overrides import MAX_TOML_BYTES
from touchgym.config.text import read_text
from touchgym.sim2real.backends.device_threads import CameraThread
from touchgym.sim2real.calibration.hand_eye import CameraEstimate, Chessboard, estimate_camera_pose, make_pose_matrix
from touchgym.sim2real.devices import Arm, ArmState
from touchgym.sim2real.lab import CameraConfig, parse_lab
from touchgym.sim2real.site import Site
from touchgym.specs.workcell_geometry import DOWN
from touchgym.storage.atomic import write_atomically, write_numbered_file

POSITION_INSTRUCTIONS = {
    "port": "Guide the hand, pointing down with the plug in its usual grip, until the plug is seated.",
    "holder": "Guide the hand, pointing down, to where it grips the plug in its holder.",
}
CORNER_INSTRUCTIONS = (
    "Guide the tool point to a low corner of its workspace.",
    "Guide the tool point to the opposite high corner of its workspace.",
)
MAX_BASE_TILT = 0.035  # rad
CAMERA_SETTLE_TIME = 0.2  # s, for a camera that does not report its latency

LabValues = dict[str, np.ndarray | float]  # by dotted key


def measure_lab_values(site: Site, target: str, board: Chessboard | None, pose_count: int) -> LabValues:
    """Return the new values for `target`: a position, a workspace, a camera or the right arm's base."""
    usb = site.lab.usb
    valid_targets = []
    if usb is not None:
        valid_targets += [*POSITION_INSTRUCTIONS, "workspace", *usb.cameras]
    if site.lab.cloth is not None:
        valid_targets += ["cloth-workspace", "kinect", "right"]
    validation.validate_choice("calibration target", target, valid_targets)

    if target in POSITION_INSTRUCTIONS:
        return {f"usb.{target}": _record_positions(site, "usb.arm", [POSITION_INSTRUCTIONS[target]])[0]}
    if target == "workspace":
        return _make_limit_values("usb", _record_positions(site, "usb.arm", CORNER_INSTRUCTIONS))
    if target == "cloth-workspace":
        return _measure_cloth_workspace(site)
    if board is None:
        raise ValueError("give --square: the side of one square of the printed chessboard, in metres")
    if usb is not None and target in usb.cameras:
        key = f"usb.cameras.{target}"
        estimate = _locate_camera(site, "usb.arm", key, board, pose_count, is_on_tool=target == "wrist")
        return {**_make_pose_values(key, estimate.pose), f"{key}.fovy": estimate.fovy}
    if target == "kinect":
        return _measure_kinect_pose(site, board, pose_count)
    return _measure_right_base_pose(site, board, pose_count)


def update_lab_file(path: Path, values: Mapping[str, np.ndarray | float]) -> Path:
    """Change only `values` in a lab file, if the result is valid. Return the path of the old file's backup."""
    old_contents = path.read_bytes()
    document = tomlkit.parse(read_text(path, MAX_TOML_BYTES))
    rounded_values = {key: np.round(value, 5).tolist() for key, value in values.items()}
    for key, value in rounded_values.items():
        *table_names, name = key.split(".")
        table: Any = document
        for table_name in table_names:
            table = table[table_name]
        table[name] = value
    try:
        parse_lab(document.unwrap(), path.resolve().parent)
    except ValueError as error:
        raise ValueError(f"{path} is unchanged, since with {rounded_values}, {error}") from None
    backup_path = write_numbered_file(path, old_contents)
    with write_atomically(path.resolve(), overwrite=True) as partial_path:
        partial_path.write_bytes(tomlkit.dumps(document).encode())
    return backup_path


def _measure_cloth_workspace(site: Site) -> LabValues:
    """Each arm records one corner, because neither reaches both."""
    corners = []
    for (name, side), instruction in zip(site.lab.get_bench("cloth").sides.items(), CORNER_INSTRUCTIONS, strict=True):
        (position,) = _record_positions(site, f"cloth.{name}.arm", [f"With the {name} arm: {instruction}"])
        corners.append(side.arm.position + side.arm.axes @ position)
    return _make_limit_values("cloth", np.array(corners))


def _measure_kinect_pose(site: Site, board: Chessboard, pose_count: int) -> LabValues:
    arm = site.lab.get_bench("cloth").left.arm
    estimate = _locate_camera(site, "cloth.left.arm", "cloth.kinect", board, pose_count, is_on_tool=False)
    return _make_pose_values("cloth.kinect", make_pose_matrix(arm.axes, arm.position) @ estimate.pose)


def _measure_right_base_pose(site: Site, board: Chessboard, pose_count: int) -> LabValues:
    kinect = site.lab.get_bench("cloth").kinect
    estimate = _locate_camera(site, "cloth.right.arm", "cloth.kinect", board, pose_count, is_on_tool=False)
    base_pose = make_pose_matrix(kinect.axes, kinect.position) @ np.linalg.inv(estimate.pose)
    if base_pose[2, 2] < np.cos(MAX_BASE_TILT):
        raise ValueError(
            "the right arm's base is tilted relative to the left's; calibrate kinect first, and level both"
        )
    yaw = np.arctan2(base_pose[1, 0], base_pose[0, 0])
    return {"cloth.right.arm.position": base_pose[:3, 3], "cloth.right.arm.yaw": yaw}


def _request_arm_state(site: Site, arm: Arm, instruction: str) -> ArmState:
    if not site.operator.ask_question(f"{instruction} Let go of it. Record this pose?"):
        raise ValueError("the operator stopped; nothing has changed")
    return arm.state()


def _record_positions(site: Site, arm_key: str, instructions: Sequence[str]) -> np.ndarray:
    with closing(site.open_device(arm_key, site.lab.get_devices()[arm_key])) as arm:
        return np.array([_request_arm_state(site, arm, instruction).position for instruction in instructions])


def _locate_camera(
    site: Site, arm_key: str, camera_key: str, board: Chessboard, pose_count: int, is_on_tool: bool
) -> CameraEstimate:
    configs = site.lab.get_devices()
    camera_config = configs[camera_key]
    assert isinstance(camera_config, CameraConfig)
    corner_pixels: list[np.ndarray] = []
    tool_poses = []
    mount_instruction = "Fix the board to the table." if is_on_tool else "Fix the board in the gripper."
    retry_notice = ""
    with (
        closing(site.open_device(arm_key, configs[arm_key])) as arm,
        closing(site.open_device(camera_key, camera_config)) as camera,
        closing(CameraThread(site.clock, camera_key, camera, lambda frame: {"image": frame.colour})) as stream,
    ):
        while len(corner_pixels) < pose_count:
            instruction = (
                f"{retry_notice}{mount_instruction} Guide {arm_key} to pose {len(corner_pixels) + 1} of {pose_count}: "
                "at a new tilt, with the entire board in view."
            )
            state = _request_arm_state(site, arm, instruction)
            site.clock.sleep(CAMERA_SETTLE_TIME)
            stream.wait_for_reading()
            pixels = board.find_corners(stream.observations["image"])
            if pixels is None:
                retry_notice = "No board was found. "
                continue
            retry_notice = ""
            corner_pixels.append(pixels)
            # This tool frame has the base's axes when the tool points down.
            tool_poses.append(make_pose_matrix(state.rotation @ DOWN.T, state.position))
        lens = camera.lens
    estimate = estimate_camera_pose(board, corner_pixels, np.array(tool_poses), is_on_tool, lens, camera_config.size)
    print(f"the images agree to {1000 * estimate.residual:.1f} mm")
    return estimate


def _make_limit_values(bench_name: str, corners: np.ndarray) -> LabValues:
    return {f"{bench_name}.limits.low": corners.min(axis=0), f"{bench_name}.limits.high": corners.max(axis=0)}


def _make_pose_values(key: str, pose: np.ndarray) -> LabValues:
    quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True)
    return {f"{key}.position": pose[:3, 3], f"{key}.rotation": quaternion}
