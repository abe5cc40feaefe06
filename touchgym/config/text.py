"""Decoding of the text files that users type or save."""

import io
import math
from dataclasses import dataclass
from pathlib import Path

# Legacy code pages cannot be distinguished in a short file, so Windows-1252 is the only one among the candidates.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


@dataclass(frozen=True)
class DecodedText:
    text: str
    encoding: str  # the codec that writes `text` back, with a byte-order mark if the file has one


def decode_file(path: Path, max_bytes: int) -> DecodedText:
    """Decode `path`, keeping its line endings. Raise ValueError if it exceeds `max_bytes` or is not text."""
    from charset_normalizer import from_bytes

    if path.stat().st_size > max_bytes:
        raise ValueError(f"{path} is larger than the limit of {max_bytes // 2**20} MB")
    # These options disable the scoring of natural language, which misdetects short UTF-8 tables as Windows-1252.
    match = from_bytes(
        path.read_bytes(), steps=1, chunk_size=1, threshold=math.inf, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in str(match):
        raise ValueError(f'{path} is not a text file; save it as UTF-8 text, or as "CSV UTF-8" from a spreadsheet')
    encoding = "utf_8_sig" if match.bom and match.encoding == "utf_8" else match.encoding
    return DecodedText(str(match), encoding)


def read_text(path: Path, max_bytes: int) -> str:
    """As `decode_file`, with universal newlines."""
    return io.StringIO(decode_file(path, max_bytes).text, newline=None).read()
