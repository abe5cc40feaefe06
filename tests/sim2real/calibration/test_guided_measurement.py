"""`touchgym real calibrate`, with custom drivers."""

from pathlib import Path

import numpy as np
import pytest
from helpers import write_lab_file
from own_devices import BOARD, SCENE
from scipy.spatial.transform import Rotation

from touchgym.cli.main import main
from touchgym.sim2real.calibration.hand_eye import make_pose_matrix
from touchgym.sim2real.lab import load_lab
from touchgym.sim2real.site import Operator

CUSTOM_DRIVERS = {
    **{f"{arm}.driver": "own_devices:Arm" for arm in ("usb.arm", "cloth.left.arm", "cloth.right.arm")},
    **{f"{camera}.driver": "own_devices:Camera" for camera in ("usb.cameras.wrist", "cloth.kinect")},
}


def mock_operator(monkeypatch, set_poses, max_tilt=0.35):
    """Make the operator call `set_poses` with a random rotation and translation before each answer."""
    rng = np.random.default_rng(0)

    def move_and_confirm(self, question):
        tilt = Rotation.from_rotvec(rng.uniform(-max_tilt, max_tilt, 3)).as_matrix()
        set_poses(tilt, rng.uniform(-0.03, 0.03, 3))
        return True

    monkeypatch.setattr(Operator, "ask_question", move_and_confirm)
    monkeypatch.setattr(Operator, "approve_driver", lambda self, key, driver: None)


def test_calibrate_finds_a_wrist_camera_and_keeps_comments_and_a_backup(monkeypatch, capsys):
    mount = make_pose_matrix(Rotation.from_euler("xyz", (3.0, 0.3, 1.4)).as_matrix(), (-0.05, 0.01, 0.03))
    board = make_pose_matrix(np.diag([1.0, -1, -1]), (0.42, 0.05, 0.0))

    def set_poses(tilt, shift):
        camera = make_pose_matrix(
            board[:3, :3] @ tilt, np.array([0.5, 0, 0]) + shift - 0.4 * (board[:3, :3] @ tilt)[:, 2]
        )
        SCENE.tool_pose = camera @ np.linalg.inv(mount)
        SCENE.board_pose = np.linalg.inv(camera) @ board

    SCENE.is_lens_known = False
    before = (
        write_lab_file()
        .read_text()
        .replace('"franky"', '"own_devices:Arm"')
        .replace('"realsense"', '"own_devices:Camera"')
    )
    Path("lab.toml").write_text(before)
    command = ["real", "calibrate", "lab.toml", "wrist", "--square", str(BOARD.square)]
    mock_operator(monkeypatch, set_poses, max_tilt=0.02)
    assert main(command) == 1
    assert "too similar" in capsys.readouterr().err
    mock_operator(monkeypatch, set_poses)
    assert main([*command[:-1], "0.03"]) == 1
    assert "disagree" in capsys.readouterr().err
    assert main(command) == 0
    camera = load_lab("lab.toml").usb.cameras["wrist"]
    assert camera.position == pytest.approx(mount[:3, 3], abs=0.002)
    assert camera.axes == pytest.approx(mount[:3, :3], abs=0.01)
    assert camera.fovy == pytest.approx(2 * np.arctan(240 / 600), abs=0.01)
    assert Path("lab.toml-1").read_text() == before
    assert Path("lab.toml").read_text().count("#") == before.count("#")


def test_calibrate_finds_the_kinect_from_the_left_arm_and_then_the_right_arm_from_it(monkeypatch):
    kinect = make_pose_matrix(Rotation.from_euler("xz", (-1.7, 0.1)).as_matrix(), (0.05, -0.6, 0.3))
    board_in_tool = make_pose_matrix(Rotation.from_euler("x", -1.57).as_matrix(), (-0.08, 0, -0.03))
    bases = {"kinect": make_pose_matrix(np.eye(3), (-0.68, -0.05, 0.36))}
    bases["right"] = make_pose_matrix(Rotation.from_euler("z", 2.0).as_matrix(), (0.7, -0.06, 0.35))
    write_lab_file(CUSTOM_DRIVERS)
    SCENE.is_lens_known = True
    for target, base in bases.items():

        def set_poses(tilt, shift, base=base):
            tool = make_pose_matrix(tilt, np.array([0, -0.15, 0.35]) + shift)
            SCENE.tool_pose = np.linalg.inv(base) @ tool
            SCENE.board_pose = np.linalg.inv(kinect) @ tool @ board_in_tool

        mock_operator(monkeypatch, set_poses)
        assert main(["real", "calibrate", "lab.toml", target, "--square", str(BOARD.square)]) == 0
    lab = load_lab("lab.toml").cloth
    assert lab.kinect.position == pytest.approx(kinect[:3, 3], abs=0.003)
    assert (*lab.right.arm.position, lab.right.arm.yaw) == pytest.approx((0.7, -0.06, 0.35, 2.0), abs=0.006)


def test_calibrate_stores_positions_unless_the_file_would_become_invalid(monkeypatch, capsys):
    positions = [(0.56, 0.04, 0.05), (0.65, -0.15, 0.03), (0.4, 0.15, 0.3), (0.5, 0.18, 0.05)]
    mock_operator(monkeypatch, lambda *_: setattr(SCENE, "tool_pose", make_pose_matrix(np.eye(3), positions.pop(0))))
    write_lab_file(CUSTOM_DRIVERS)
    assert [main(["real", "calibrate", "lab.toml", target]) for target in ("port", "workspace", "holder")] == [0, 0, 1]
    assert "unchanged" in capsys.readouterr().err
    lab = load_lab("lab.toml").usb
    assert [*lab.port, *lab.limits.low, *lab.limits.high] == [0.56, 0.04, 0.05, 0.4, -0.15, 0.03, 0.65, 0.15, 0.3]
