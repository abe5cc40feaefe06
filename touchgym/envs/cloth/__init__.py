"""A towel that hangs from a corner: drapes, depth images, edge-grasp labels, and `touchgym/ClothEdgeGrasp-v0`."""
