"""Hand-eye calibration: a camera's pose from chessboard images and the tool's pose at each."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from touchgym.config import validation

MIN_ROTATION_SPREAD = 0.1  # rad rms about each of two axes
MAX_RESIDUAL = 0.005  # m rms of the board's estimated position relative to its mount
PINHOLE_FIT_FLAGS = cv2.CALIB_FIX_ASPECT_RATIO | cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_K2 | cv2.CALIB_FIX_K3


@dataclass(frozen=True)
class Chessboard:
    corners: tuple[int, int]  # the counts of inner corners
    square: float  # m

    def __post_init__(self) -> None:
        validation.validate_float("square", self.square, 0.003, 0.1, "m")
        counts = [validation.validate_int("each count of board", count, 3, 30) for count in self.corners]
        if sum(counts) % 2 == 0:
            raise ValueError(f"a board of {self.corners} looks the same upside down; one count must be odd, one even")

    @property
    def points(self) -> np.ndarray:
        """The inner corners in the board's frame, in metres."""
        return (np.indices((*self.corners, 1)).T.reshape(-1, 3) * self.square).astype(np.float32)

    def find_corners(self, image: np.ndarray) -> np.ndarray | None:
        """Return the pixel coordinates of `points` in an RGB `image`, or None if the board is not found."""
        grey_image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        is_found, pixels = cv2.findChessboardCornersSB(grey_image, self.corners, flags=cv2.CALIB_CB_ACCURACY)
        return pixels.reshape(-1, 2) if is_found else None


@dataclass(frozen=True)
class CameraEstimate:
    pose: np.ndarray  # 4 x 4, in the tool's frame if the camera is on the tool, and otherwise in the base frame
    fovy: float  # rad
    residual: float  # m rms


def make_pose_matrix(rotation: np.ndarray, position: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3] = rotation
    pose[:3, 3] = np.ravel(position)
    return pose


def estimate_camera_pose(
    board: Chessboard,
    corner_pixels: Sequence[np.ndarray],
    tool_poses: np.ndarray,
    is_on_tool: bool,
    lens: tuple[np.ndarray, np.ndarray] | None,
    image_size: tuple[int, int],
) -> CameraEstimate:
    """A camera on the tool sees a fixed board; a fixed one, a board in the gripper. A missing `lens` is fitted."""
    rotations = Rotation.from_matrix(tool_poses[:, :3, :3])
    singular_values = np.linalg.svd((rotations * rotations.mean().inv()).as_rotvec(), compute_uv=False)
    if singular_values[1] < MIN_ROTATION_SPREAD * len(tool_poses) ** 0.5:
        raise ValueError("the poses are too similar; tilt the tool by 15 degrees or more, about two different axes")
    if lens is None:
        board_points = [board.points] * len(corner_pixels)
        fit = cv2.calibrateCamera(
            board_points, corner_pixels, image_size[::-1], np.eye(3), None, flags=PINHOLE_FIT_FLAGS
        )
        lens = fit[1:3]
    board_poses = np.array([_estimate_board_pose(board, pixels, *lens) for pixels in corner_pixels])
    mount_poses = tool_poses if is_on_tool else np.linalg.inv(tool_poses)
    rotation, position = cv2.calibrateHandEye(
        list(mount_poses[:, :3, :3]),
        list(mount_poses[:, :3, 3]),
        list(board_poses[:, :3, :3]),
        list(board_poses[:, :3, 3]),
        method=cv2.CALIB_HAND_EYE_PARK,
    )
    camera_pose = make_pose_matrix(rotation, position)
    board_positions = (mount_poses @ camera_pose @ board_poses)[:, :3, 3]
    residual = float(np.sqrt(board_positions.var(axis=0).sum()))
    if not residual <= MAX_RESIDUAL:
        raise ValueError(f"the images disagree by {1000 * residual:.0f} mm; check --square, and that nothing slipped")
    fovy = 2 * float(np.arctan(image_size[0] / 2 / lens[0][1, 1]))
    return CameraEstimate(camera_pose, fovy, residual)


def _estimate_board_pose(
    board: Chessboard, pixels: np.ndarray, camera_matrix: np.ndarray, distortion: np.ndarray
) -> np.ndarray:
    _, rotation_vector, position = cv2.solvePnP(board.points, pixels, camera_matrix, distortion)
    return make_pose_matrix(cv2.Rodrigues(rotation_vector)[0], position)
