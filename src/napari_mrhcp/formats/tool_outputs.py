"""Folders in which a tool has saved one result in several forms, and pictures of it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class _Tool(NamedTuple):
    name: str
    sign: str
    """Some file's name must hold this."""
    forms: tuple[str, ...]
    """How the names of a result's files end, the best form first."""
    extras: str
    """How the names of files end that are no result."""


_PICTURE = r"\.(?:png|tiff?|jpe?g|h5)"
_TOOLS = (
    _Tool(
        "Cellpose",
        r"_cp_|_seg\.npy",
        (r"_seg\.npy", rf"_(?:cp_)?masks{_PICTURE}", r"_rois\.zip", r"_cp_outlines\.txt"),
        rf"_(?:cp_)?(?:output|outlines|flows|dP)(?:_cp_masks)?{_PICTURE}",
    ),
    _Tool(
        "ilastik",
        r"_(?:Object Predictions|Object Identities|Simple Segmentation|Probabilities)\.",
        tuple(
            f"_{form}{_PICTURE}"
            for form in (
                "Object Predictions", "Object Identities", "Simple Segmentation", "Probabilities",
            )
        ),
        rf"_(?:Uncertainty|Features|Labels|Object Probabilities){_PICTURE}",
    ),
)  # fmt: skip


def redundant(paths: Sequence[Path]) -> dict[Path, str]:
    """The files that need not be read, each with what it is."""
    found = {}
    for tool in _TOOLS:
        folders = {path.parent for path in paths if re.search(tool.sign, path.name)}
        own = [path for path in paths if path.parent in folders]
        seen = set()
        for form in tool.forms:
            for path in own:
                if ending := re.search(f"{form}$", path.name):
                    image = path.with_name(f"{path.name[: ending.start()]}_")
                    if image in seen:
                        found[path] = f"{tool.name}'s result in another form"
                    seen.add(image)
        extras = (path for path in own if re.search(f"{tool.extras}$", path.name))
        found |= dict.fromkeys(extras, f"picture that {tool.name} made")
    return found
