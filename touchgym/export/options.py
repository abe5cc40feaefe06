"""The options that every episode format's writer receives."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ExportOptions:
    final_path: Path  # absolute; the writer fills a temporary directory, which is then renamed to this
    workers: int
    keep_image_sizes: bool
