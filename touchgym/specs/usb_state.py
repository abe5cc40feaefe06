"""The layout of the USB task's `state` observation, shared by its env and by imported recordings."""

MOTION_HISTORY_STEPS = 3  # displacements that follow the position and the gripper width
