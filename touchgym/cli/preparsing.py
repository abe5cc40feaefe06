"""Read flags ahead of the full parse, for commands whose defaults depend on them."""

import argparse
from collections.abc import Callable

CommandFunction = Callable[..., None]

HELP_FLAGS = frozenset({"-h", "--help"})


def preparse_flags(arguments: list[str], *flags: str) -> argparse.Namespace:
    """Return the values of `flags` in `arguments`, with None for an absent one. Other arguments are ignored."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in flags:
        parser.add_argument(flag, nargs="?")
    values, _ = parser.parse_known_args(arguments)
    return values
