"""A user's env and policy, as files. The reward is the action, so it reveals which version of each file ran."""

import os
from pathlib import Path

from touchgym.studies.evaluation import evaluate
from touchgym.studies.runner import run_study

ENV_SOURCE = """
import gymnasium as gym

class Echo(gym.Env):
    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(1000)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, action, True, False, {}

gym.register("Echo-v0", Echo)
"""
POLICY_SOURCE = """
from pathlib import Path

def policy(obs):
    import neighbor
    return 1 + neighbor.TENS + int(Path(__file__).with_name("weights.txt").read_text())
"""
TASK = "echo_env.py:Echo-v0"
EVAL_CELL = f'[cells.a]\npolicy = "code/pol.py:policy"\ntask = "{TASK}"\nepisodes = 1\n'


def write_sources():
    Path("echo_env.py").write_text(ENV_SOURCE)
    Path("code").mkdir()
    Path("code/pol.py").write_text(POLICY_SOURCE)
    Path("code/neighbor.py").write_text("TENS = 10")
    Path("code/weights.txt").write_text("100")


def replace_text(path, old, new):
    """Keep the size and the modification time, so that only the contents reveal the edit."""
    status = Path(path).stat()
    Path(path).write_text(Path(path).read_text().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def check_every_edit_takes_effect(get_return):
    assert get_return() == 111
    replace_text("code/pol.py", "1 +", "2 +")
    assert get_return() == 112
    replace_text("code/neighbor.py", "10", "20")
    assert get_return() == 122
    replace_text("code/weights.txt", "100", "200")
    assert get_return() == 222


def run_records():
    return run_study("plan.toml", "out", workers=1).records


def get_evaluated_return():
    return evaluate("code/pol.py:policy", TASK, episodes=2, workers=1).metrics["mean return"]
