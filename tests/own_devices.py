"""A user's custom arm and camera drivers. The camera renders a chessboard at the pose that `SCENE` holds."""

from dataclasses import dataclass

import cv2
import numpy as np

from touchgym.sim2real.calibration.hand_eye import Chessboard
from touchgym.sim2real.devices import ArmState, Frame
from touchgym.specs.workcell_geometry import DOWN

BOARD = Chessboard((9, 6), 0.02)
SQUARE_PIXELS = 32  # in the board's texture


@dataclass
class Scene:
    tool_pose: np.ndarray | None = None  # in the base frame
    board_pose: np.ndarray | None = None  # in the camera frame
    is_lens_known: bool = False


SCENE = Scene()


class Arm:
    def __init__(self, config, site):
        pass

    def state(self):
        return ArmState(SCENE.tool_pose[:3, 3], SCENE.tool_pose[:3, :3] @ DOWN, np.zeros(3))

    def close(self):
        pass


class Camera:
    def __init__(self, config, site):
        height, width = config.size
        self._clock = site.clock
        self._rng = np.random.default_rng(0)
        self._extent = width, height
        self._matrix = np.array([(600, 0, width / 2), (0, 600, height / 2), (0, 0, 1.0)])
        self.lens = (self._matrix, np.zeros(5)) if SCENE.is_lens_known else None

    def read(self):
        self._clock.sleep(0.02)
        if SCENE.board_pose is None:
            return None
        squares = np.indices((7, 10)).sum(axis=0) % 2 * 200 + 20
        texture = np.kron(squares, np.ones((SQUARE_PIXELS, SQUARE_PIXELS))).astype(np.uint8)
        pitch = BOARD.square / SQUARE_PIXELS
        offset = (0.5 - SQUARE_PIXELS) * pitch
        texture_to_board = np.array([(pitch, 0, offset), (0, pitch, offset), (0, 0, 1)])
        homography = self._matrix @ SCENE.board_pose[:3, [0, 1, 3]] @ texture_to_board
        image = cv2.GaussianBlur(cv2.warpPerspective(texture, homography, self._extent, borderValue=220), (0, 0), 0.8)
        noise = self._rng.integers(0, 2, image.shape, np.uint8)
        return Frame(cv2.cvtColor(image + noise, cv2.COLOR_GRAY2RGB))

    def close(self):
        pass
