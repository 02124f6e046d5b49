"""Wording that messages share."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """Such as "1 image" or "1,200 classes"."""
    ending = "" if count == 1 else "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{ending}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """Such as "a, b" or "a, b, c, d, e and 12 more"."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
