"""Stable-Baselines3: feature extractors for touchgym's observations, and its models as policies."""

from touchgym.policies.sb3.image_extractor import ImageExtractor
from touchgym.policies.sb3.policy import Sb3Policy
from touchgym.policies.sb3.pretrained_extractor import PretrainedExtractor

__all__ = ["ImageExtractor", "PretrainedExtractor", "Sb3Policy"]
