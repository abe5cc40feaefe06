"""A study is a TOML file of cells. `touchgym study noise.toml` runs one from a shell."""

import tempfile
from pathlib import Path

from touchgym.studies.runner import run_study

STUDY_TOML = """
title = "How much action noise does the expert tolerate?"
run = "eval"
grid.env.action_noise = [0.0, 0.005]

[cells.expert]
policy = "expert"
task = "UsbInsert-v0"
episodes = 4
env = { cameras = [], start = "grasped", tactile_size = [8, 8] }
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        study_path = Path(directory, "noise.toml")
        study_path.write_text(STUDY_TOML)
        run_study(study_path, Path(directory, "results")).show()
