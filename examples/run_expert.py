"""Run the scripted expert for one episode, under the USB paper's evaluation noise."""

import gymnasium as gym

import touchgym

env = gym.make("touchgym/UsbInsert-v0", sensor="beadsight", action_noise=0.0025)
policy = touchgym.expert(env)

obs, info = env.reset(seed=0)
policy.reset()
done = False
while not done:
    obs, reward, terminated, truncated, info = env.step(policy(obs))
    done = terminated or truncated

print({name: array.shape for name, array in obs.items()})
print("success:", info["is_success"])
