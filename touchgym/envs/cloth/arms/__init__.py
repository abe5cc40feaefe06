"""Two UR5s with a GelSight on each gripper, and a towel, for the sliding and unfolding tasks."""
