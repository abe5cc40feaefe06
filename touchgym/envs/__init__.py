"""The tasks. Each is one `gym.Env` that holds a backend."""
