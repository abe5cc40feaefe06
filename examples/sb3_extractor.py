"""Give Stable-Baselines3 the cloth task's depth map and mask as images, instead of as 131,072 flat features."""

import gymnasium as gym
from stable_baselines3 import PPO

from touchgym.policies.sb3 import ImageExtractor

env = gym.make("touchgym/ClothEdgeGrasp-v0")
policy_kwargs = {"features_extractor_class": ImageExtractor, "features_extractor_kwargs": {"image_features": 64}}
model = PPO("MultiInputPolicy", env, policy_kwargs=policy_kwargs, n_steps=4, batch_size=4, n_epochs=1, seed=0)
model.learn(4)
print(model.policy.features_dim, "features")
