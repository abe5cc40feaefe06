"""Add a calibrated camera to the USB env, and back-project its depth image to a point cloud."""

import gymnasium as gym
import numpy as np

import touchgym

side_camera = touchgym.CameraConfig(
    mount="world",
    position=(0.75, -0.3, 0.25),
    look_at=(0.55, 0.0, 0.03),
    size=(480, 640),
    fx=615.0,
    fy=612.0,
    cx=326.0,
    cy=231.0,
)
env = gym.make(
    "touchgym/UsbInsert-v0",
    camera_configs={"side": side_camera},
    cameras=("wrist", "side"),
    image_size=(120, 160),
    depth=True,
    randomize="train",
)
obs, _ = env.reset(seed=0)

matrices = env.unwrapped.get_camera_matrices()["side"]
depth = obs["depth_side"]
rows, columns = np.nonzero(depth)
pixels = np.stack([columns, rows, np.ones_like(rows)])
points_in_camera = np.linalg.inv(matrices.intrinsic) @ pixels * depth[rows, columns]
camera_to_world = np.linalg.inv(matrices.extrinsic)
points = points_in_camera.T @ camera_to_world[:3, :3].T + camera_to_world[:3, 3]
print(f"{len(points)} points; most are on the table, at z = {abs(np.median(points[:, 2])):.3f} m")
print(f"pad friction in this episode: {env.unwrapped.get_randomized_values()['pad_friction']:.2f}")
