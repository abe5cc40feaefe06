"""Take a snapshot just above the port, and run two policies from it."""

import gymnasium as gym

import touchgym

env = gym.make("touchgym/UsbInsert-v0", start="grasped")
expert = touchgym.expert(env)
obs, info = env.reset(seed=0)
for _ in range(15):
    obs, *_ = env.step(expert(obs))
snapshot = touchgym.snapshot(env)

policies = {"the expert": expert, "opening the gripper": lambda obs: [0, 0, 0, 1]}
for name, policy in policies.items():
    obs = touchgym.restore(env, snapshot)
    done = False
    while not done:
        obs, reward, terminated, truncated, info = env.step(policy(obs))
        done = terminated or truncated
    outcome = "success" if info["is_success"] else info["failure"] or "timeout"
    print(f"{name}: {outcome}")
