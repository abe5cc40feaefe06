"""Load batches of observation histories and action chunks, for a training loop of your own."""

import tempfile

from torch.utils.data import DataLoader

from touchgym.data.torch_dataset import EpisodeDataset
from touchgym.studies.collect import collect

if __name__ == "__main__":  # workers may start by importing this file
    with tempfile.TemporaryDirectory() as directory:
        collect("touchgym/UsbInsert-v0", directory, episodes=2, workers=1, pace=3.5, cameras=(), tactile_size=(32, 32))
        dataset = EpisodeDataset(directory, ["state", "tactile"], history_length=2, chunk_length=8)
    batch = next(iter(DataLoader(dataset, batch_size=16, shuffle=True, num_workers=2)))
    print("tactile", tuple(batch["observations"]["tactile"].shape), "actions", tuple(batch["actions"].shape))
