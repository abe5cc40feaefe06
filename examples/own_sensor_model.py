"""Add your own tactile model: an 8 x 8 array of pressure taxels. This file is also a plugin for the command line:

touchgym demo usb --plugin examples/own_sensor_model.py --sensor taxels --out runs/taxels
"""

import cv2
import gymnasium as gym
import numpy as np

import touchgym
from touchgym.tactile.contact import Contact, compute_indentation

STIFFNESS = 7e7  # Pa for each metre of indentation
MAX_DEPTH = 1e-3  # m; the full scale of a taxel
TAXEL_GRID = (8, 8)


class TaxelArray(touchgym.TactileSensor):
    finger = "plain"
    frame_count = 2  # an imitation policy stacks two frames
    extent = (16e-3, 16e-3)

    def reset(self, seed, appearance) -> None:
        self.state = np.random.default_rng(seed)  # snapshots save `state`

    def render_observation(self, contact: Contact | None) -> dict[str, np.ndarray]:
        depth = np.zeros(self.grid, np.float32)
        if contact is not None:
            depth = compute_indentation(contact, self.extent[0] * self.extent[1], STIFFNESS, MAX_DEPTH)
        readings = cv2.resize(depth / MAX_DEPTH, TAXEL_GRID[::-1], interpolation=cv2.INTER_AREA)
        readings = np.clip(readings + self.state.normal(0, 0.01, TAXEL_GRID), 0, 1)
        image = cv2.resize((255 * readings).astype(np.uint8), self.spec.size[::-1], interpolation=cv2.INTER_NEAREST)
        return {"tactile": cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)}


touchgym.register_sensor("taxels", TaxelArray)

if __name__ == "__main__":
    env = gym.make("touchgym/UsbInsert-v0", sensor="taxels", tactile_size=(64, 64), start="grasped", cameras=())
    obs, _ = env.reset(seed=0)
    taxels = obs["tactile"][::8, ::8, 0]
    print(f"{np.sum(taxels > 25)} of {taxels.size} taxels are in contact with the plug")
