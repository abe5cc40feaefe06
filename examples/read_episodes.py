"""Collect two demonstrations, and read them back."""

import tempfile
from pathlib import Path

from touchgym.data.episodes import load_episode
from touchgym.studies.collect import collect

if __name__ == "__main__":  # workers start by importing this file
    with tempfile.TemporaryDirectory() as directory:
        for summary in collect("touchgym/UsbInsert-v0", directory, episodes=2, seed=0, tactile_size=(60, 80)):
            episode = load_episode(Path(directory) / summary["file"])
            print(episode.outcome, episode.actions.shape, episode.observations["tactile"].shape)
