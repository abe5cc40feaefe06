"""The Muon optimizer, which needs fewer steps than AdamW. torch's own takes no convolutions, and uses bfloat16."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # of the Newton-Schulz polynomial, which brings every singular value near 1
ITERATION_COUNT = 5
ADAM_RMS = 0.2  # of a typical AdamW update, so that both take the same learning rate


def is_eligible(parameter: Tensor) -> bool:
    """Return whether `parameter` is a matrix or a convolution with at least 8 inputs and 8 outputs."""
    return parameter.ndim >= 2 and min(len(parameter), parameter[0].numel()) >= 8


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Return a stack of matrices with the same singular vectors, and singular values near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    wide = matrices.mT if is_tall else matrices
    wide = wide / (wide.norm(dim=(1, 2), keepdim=True) + 1e-12)
    gram = wide.bmm(wide.mT)  # the iterations work on this, which is far smaller than a convolution's matrix
    factors = []
    for iteration in range(1, ITERATION_COUNT + 1):
        factor = torch.baddbmm(gram, gram, gram, beta=COEFFICIENTS[1], alpha=COEFFICIENTS[2])
        factor.diagonal(dim1=1, dim2=2).add_(COEFFICIENTS[0])
        factors.append(factor)
        if iteration < ITERATION_COUNT:
            gram = factor.bmm(gram).bmm(factor)
    wide = reduce(lambda product, factor: factor.bmm(product), factors).bmm(wide)
    return wide.mT if is_tall else wide


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        parameters_by_shape = defaultdict[tuple[int, int], list[Tensor]](list)
        for parameter in group["params"]:
            if parameter.grad is not None:
                parameters_by_shape[len(parameter), parameter[0].numel()].append(parameter)
        retention = 1 - group["lr"] * group["weight_decay"]
        for shape, parameters in parameters_by_shape.items():
            directions = torch.stack([direction.flatten(1) for direction in self._apply_momentum(parameters)])
            updates = orthogonalize_matrices(directions) * (group["lr"] * (ADAM_RMS * max(shape) ** 0.5))
            torch._foreach_mul_(parameters, retention)
            for parameter, update in zip(parameters, updates, strict=True):
                parameter.sub_(update.reshape(parameter.shape))

    def _apply_momentum(self, parameters: list[Tensor]) -> tuple[Tensor, ...]:
        """Update the momentum buffers, and return the Nesterov directions."""
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        return torch._foreach_lerp(gradients, momenta, MOMENTUM)
