"""Wording that messages share."""


def counted(count: int, noun: str) -> str:
    """Such as "1 image" or "1,200 classes"."""
    ending = "" if count == 1 else "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{ending}"
