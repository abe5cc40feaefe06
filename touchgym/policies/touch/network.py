"""The cloth paper's small tactile network."""

import torch
from torch import Tensor, nn

from touchgym.policies.training.state import Batch
from touchgym.specs.cloth_gripper import PAD_SIZE
from touchgym.specs.tactile_samples import CLASSES_BY_NETWORK, FRAME_COUNTS

POSE_LOSS_WEIGHT = 10.0
POSE_SIZE = 3  # the edge's offset in half pad widths, and the x and y of its normal
KERNEL_SIZE = 5


class TouchNetwork(nn.Sequential):
    """C6-C16-C32-F512-F128, with pooling after each convolution. It outputs class logits and an edge's pose."""

    def __init__(self, network_name: str, image_size: tuple[int, int]) -> None:
        super().__init__()
        height, width = image_size
        in_channels = FRAME_COUNTS[network_name]
        for out_channels in (6, 16, 32):
            self.extend([nn.Conv2d(in_channels, out_channels, KERNEL_SIZE), nn.MaxPool2d(2), nn.ReLU(True)])
            in_channels = out_channels
            height = (height - KERNEL_SIZE + 1) // 2
            width = (width - KERNEL_SIZE + 1) // 2
        self.extend([nn.Flatten(), nn.Linear(in_channels * height * width, 512), nn.ReLU(True)])
        self.extend([nn.Linear(512, 128), nn.ReLU(True)])
        self.append(nn.Linear(128, len(CLASSES_BY_NETWORK[network_name]) + POSE_SIZE))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def predict_edge(self, depth: Tensor) -> tuple[Tensor, Tensor]:
        """Return the class logits, and each edge's (offset, angle) in metres and radians.

        `depth` has shape (batch, frames, height, width), in fractions of `SATURATION_DEPTH`.
        """
        logits, (offset, normal_x, normal_y) = self._compute_outputs(depth)
        return logits, torch.stack([offset * PAD_SIZE[1] / 2, normal_y.atan2(normal_x)], 1)

    def compute_loss(self, batch: Batch) -> Tensor:
        logits, pose = self._compute_outputs(batch["depth"])
        has_edge = batch["edges"][:, 0].isfinite()
        offset, angle = batch["edges"].nan_to_num().T
        target_pose = torch.stack([offset * 2 / PAD_SIZE[1], angle.cos(), angle.sin()])
        pose_errors = (pose - target_pose) * has_edge
        class_loss = nn.functional.cross_entropy(logits, batch["classes"])
        return class_loss + POSE_LOSS_WEIGHT * pose_errors.square().sum(0).mean()

    def _compute_outputs(self, depth: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and the pose of shape (POSE_SIZE, batch)."""
        normalized_depth = depth.clamp(max=1).mul(6).sub(1)
        outputs = self(normalized_depth.contiguous(memory_format=torch.channels_last)).float()
        return outputs[:, :-POSE_SIZE], outputs[:, -POSE_SIZE:].T
