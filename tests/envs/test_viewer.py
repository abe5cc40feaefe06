import shutil
import subprocess
import sys

import pytest

# The script leaves the window open, and Python must still exit.
SCRIPT = """
import numpy as np, helpers
from PIL import ImageGrab
env = helpers.make_usb_env(render_mode="human", start="grasped", **helpers.NO_IMAGE_OPTIONS)
assert helpers.run_expert_episode(env, 0)[-1].outcome == "success"
helpers.wait_until(lambda: np.asarray(ImageGrab.grab()).std() > 30)
"""


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs a virtual display, which CI installs")
def test_human_mode_displays_the_scene_in_a_window():
    command = ["xvfb-run", "-a", sys.executable, "-c", SCRIPT]
    process = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert process.returncode == 0, process.stderr
