"""Taking each image's subject and condition from its file's name."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.words import counted, listed
from napari_mrhcp.store import images
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

_FIELDS = "{subject}", "{condition}"
_TOKEN = re.compile(r"\{\w*\}|\*+|.", re.DOTALL)
_MOST_WILDCARDS = 4


class NamesRead(NamedTuple):
    """What a pattern makes of the images' names."""

    values: list[tuple[Image, dict[str, str]]]
    """The subject, the condition or both, of each image whose name fits."""
    ignored: list[Image]

    def __str__(self) -> str:
        found = {
            field: sorted({own[field] for _, own in self.values if field in own})
            for field in ("condition", "subject")
        }
        parts = [f"{counted(len(v), field)} ({listed(v)})" for field, v in found.items() if v]
        text = f"{' and '.join(parts)} in {counted(len(self.values), 'image')}." if parts else ""
        names = listed([image.name for image in self.ignored])
        return f"{text} Ignored, since they do not fit: {names}.".strip() if names else text


def read_names(
    project: Workspace,
    pattern: str,
    which: Iterable[ImageRef] | None = None,
    *,
    preview: bool = False,
) -> NamesRead:
    """Set subjects and conditions from the images' file names, as one undoable step.

    Parameters
    ----------
    pattern : str
        A name without its suffix, in which `{subject}` and `{condition}` mark those parts, `*`
        stands for anything, and `/` follows a folder: `{condition}/{subject}_*`, for example.
        In `{condition}{subject}*`, CNT042_001 has the condition CNT and the subject CNT042.
    which : iterable of images, optional
        By default, all.
    preview : bool
        Only say what would be set.

    Returns
    -------
    NamesRead
    """
    expression, found = _compiled(pattern.strip().replace("\\", "/")), NamesRead([], [])
    depth = expression.pattern.count("/") - expression.pattern.count("[^/]")
    for image in project.images(which):
        path = project.path(image)
        folders = path.parent.parts[len(path.parent.parts) - depth :]
        names = ("/".join([*folders, name]) for name in (path.stem, path.name))
        if match := next(filter(None, map(expression.fullmatch, names)), None):
            values = match.groupdict()
            if "{condition}{subject}" in pattern:  # a bare number might recur in each condition
                values["subject"] = values["condition"] + values["subject"]
            found.values.append((image, values))
        else:
            found.ignored.append(image)
    if not preview:
        if not found.values:
            raise MrhcpError(f"No image's name fits {pattern!r}.")
        with project.entry("Read subjects and conditions from the names") as entry:
            for image, values in found.values:
                images.update(entry, image.id, **values)
    return found


def _compiled(pattern: str) -> re.Pattern[str]:
    tokens = _TOKEN.findall(pattern)
    fields = [token for token in tokens if len(token) > 1 and token[0] == "{"]
    if not fields or not set(fields) <= set(_FIELDS) or len(set(fields)) < len(fields):
        raise MrhcpError(
            "A pattern has {subject}, {condition} or both, once each, as in {subject}_*."
        )
    if sum(token[0] == "*" for token in tokens) > _MOST_WILDCARDS:
        raise MrhcpError(f"A pattern may have at most {_MOST_WILDCARDS} of *.")
    parts = []
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        if token not in _FIELDS:
            parts.append("[^/]*?" if token[0] == "*" else re.escape(token))
        elif following in _FIELDS:  # it ends where letters turn to digits, or digits to letters
            parts.append(rf"(?P<{token[1:-1]}>[^\W\d_]++|\d++)")
        else:
            content = r"[^\W_]++" if following[:1] == "*" else "[^/]+?"
            parts.append(f"(?P<{token[1:-1]}>{content})")
    return re.compile("".join(parts), re.IGNORECASE)
