"""Which files hold one channel each of the same image, going by their names.

Names like `A01_w1`, `x_ch00`, `C1-x` and `x_DAPI` are channels, if the files have the same planes
and one channel each. Names like `x_c1`, `x_d0`, `x_red` and `x_405` may as well count cells, wells
or days, so those files stay apart unless the user joins them.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

_STAINS = (
    r"dapi|hoechst|e?[gycr]fp|fitc|tritc|cy[2357]|mcherry|txred|texas ?red|(?:af|alexa) ?\d{3}"
    r"|phalloidin|brightfield|bf|dic|phase|trans"
)
# MetaMorph's w1, Leica's ch00, Operetta's ch1sk1fk1fl1, Fiji's C1- and the names of stains.
_SURE = re.compile(
    rf"[_\- ]w\d(?!\d)[a-z\d\- ]*?(?=(?:_[stz]\d+)*$)|_w\d[0-9a-f\-]{{36}}$"
    rf"|(?<![a-z])(?:ch|channel)[_\- ]?\d{{1,2}}(?!\d)|^c\d-"
    rf"|(?<![a-z0-9])(?:{_STAINS})(?![a-z0-9])",
    re.IGNORECASE,
)
# These may as well number cells, wells or days.
_POSSIBLE = re.compile(
    r"(?<![a-z])(?:[cd]\d{1,3}|red|green|blue|405|488|5[469]\d|6[34]\d)(?=(?:_[stz]\d+)*$)",
    re.IGNORECASE,
)


def without_channel(stem: str, possible: bool = False) -> str:
    """A file's stem without the part that names a channel. The last such part counts."""
    found = [*_SURE.finditer(stem)] or ([*_POSSIBLE.finditer(stem)] if possible else [])
    return stem[: found[-1].start()] + stem[found[-1].end() :] if found else stem


def groups(paths: Iterable[Path], possible: bool = False) -> dict[Path, list[Path]]:
    """For each file that has such namesakes in its folder: all of them, in order."""
    by_name = defaultdict(list)
    for path in sorted(set(paths)):
        if (rest := without_channel(path.stem, possible)) != path.stem:
            by_name[path.parent, rest, path.suffix].append(path)
    return {path: group for group in by_name.values() if len(group) > 1 for path in group}
