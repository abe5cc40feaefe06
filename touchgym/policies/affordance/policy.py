"""An affordance network as a policy."""

import logging
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from touchgym.config import validation
from touchgym.policies.affordance.crops import DepthCrop
from touchgym.policies.affordance.depth_validation import validate_cloth_depth
from touchgym.policies.affordance.networks import AffordanceNetwork
from touchgym.policies.affordance.segmentation import score_edges
from touchgym.policies.affordance.settings import PolicyConfig
from touchgym.policies.affordance.turning import TurningPolicy
from touchgym.policies.checkpoints import CheckpointMetadata

logger = logging.getLogger(__name__)

KIND = "cloth-affordance"
OBSERVATION_KEYS = ("depth", "reach_mask")
DATASET_DOMAIN_KEY = "dataset_domain"  # in the config of a network that was trained on a dataset
MAX_BATCH_PIXELS = 2**18  # a larger batch exceeds the CPU cache


@torch.inference_mode()
def score_crops(network: nn.Module, config: PolicyConfig, nearness: np.ndarray) -> np.ndarray:
    """Return affordances in [0, 1] for a stack of `DepthCrop.nearness` images. `network` must be in eval mode."""
    device = next(network.parameters()).device
    scores = np.empty(nearness.shape, np.float32)
    batch_size = max(MAX_BATCH_PIXELS // nearness[0].size, 1)
    for start in range(0, len(nearness), batch_size):
        batch_slice = slice(start, start + batch_size)
        crops = nearness[batch_slice]
        logits = network(torch.tensor(crops, device=device))
        if config.network.kind == "segmentation":
            # Metres from a plane in front of the cloth; the rules use only differences in depth.
            depths = (3 - crops.astype(np.float32)) * config.framing.depth_span * (crops > 0)
            scores[batch_slice] = list(map(score_edges, logits.softmax(1).cpu().numpy(), depths))
        else:
            scores[batch_slice] = logits[:, 0].sigmoid().cpu().numpy()
    return scores


def score_image(network: nn.Module, config: PolicyConfig, depth: np.ndarray) -> np.ndarray:
    """Return the affordance of each pixel of `depth`. It is 0 off the cloth and outside the network's crop."""
    validate_cloth_depth(depth)
    crop = DepthCrop(depth, config.framing)
    (crop_scores,) = score_crops(network, config, crop.nearness[None])
    return crop.paste_scores(crop_scores) * (depth > 0)


class AffordancePolicy(TurningPolicy):
    """Turns the cloth until a reachable pixel's score reaches `threshold`, which may be changed before `reset`."""

    def __init__(self, metadata: CheckpointMetadata, weights: Mapping[str, Tensor], device: torch.device) -> None:
        self.metadata = metadata
        self.env_id = metadata.env_id
        self.env_kwargs = dict(metadata.env_kwargs)
        self.config = validation.validate_config("model", metadata.config["model"], PolicyConfig)
        self.network = AffordanceNetwork(self.config.network).to(device).eval()
        self.network.load_state_dict(weights)
        if metadata.config.get("dataset") and DATASET_DOMAIN_KEY not in metadata.config:
            logger.warning(
                "this network was trained on the dataset %r but does not record its towel and camera, so its env is "
                "the shipped domain %r; to use the dataset's, set the env option domain to the dataset's directory",
                metadata.config["dataset"],
                metadata.env_kwargs.get("domain"),
            )
        super().__init__(
            scorer=lambda depth, reach_mask: self.affordance(depth),
            threshold=self.config.threshold,
            last_resort=self.config.last_resort,
            look_behind=self.config.look_behind,
        )

    def affordance(self, depth: np.ndarray) -> np.ndarray:
        """Return a score in [0, 1] for each pixel of `depth`, which is in metres and masked to the cloth."""
        depth = np.asarray(depth)
        if depth.dtype.kind in "iu":
            raise ValueError(f"depth is {depth.dtype}, and must be floats in metres; divide millimetres by 1000")
        self.metadata.check_observation({"depth": depth}, ["depth"])
        return score_image(self.network, self.config, depth)
