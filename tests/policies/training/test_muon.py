import numpy as np
import torch

from touchgym.policies.training import muon


def test_muon_orthogonalises_as_a_singular_value_decomposition_would():
    for shape in ((2, 12, 40), (2, 40, 12)):
        matrices = torch.tensor(np.random.default_rng(0).normal(size=shape), dtype=torch.float32)
        left, _, right = torch.linalg.svd(matrices, full_matrices=False)
        projected = left.mT @ muon.orthogonalize_matrices(matrices) @ right.mT
        values = projected.diagonal(dim1=1, dim2=2)
        assert ((values > 0.6) & (values < 1.25)).all() and (projected - values.diag_embed()).abs().max() < 1e-3
