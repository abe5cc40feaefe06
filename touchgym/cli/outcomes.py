"""The line that the collecting commands print."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any


def format_episode_summaries(summaries: Sequence[Mapping[str, Any]]) -> str:
    """Return text such as "3 episodes (2 success, 1 timeout) and 410 steps"."""
    outcome_counts = Counter(summary["outcome"] for summary in summaries)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.most_common())
    step_count = sum(summary["steps"] for summary in summaries)
    return f"{len(summaries)} episodes ({outcomes}) and {step_count} steps"
