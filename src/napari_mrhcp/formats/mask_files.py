"""Which of a source's pictures are masks, and not images.

Pictures are masks if the images are said to be elsewhere, or if they are flat patches on a flat
background and either pair with an image or are called masks. A soft mask of very small objects
looks like an image, so call it a mask or say where the images are.
"""

from pathlib import Path

from napari_mrhcp.core.progress import track
from napari_mrhcp.formats.annotations import ImportContext
from napari_mrhcp.formats.filenames import image_named_by, stem_of, words_of
from napari_mrhcp.formats.mask_reader import SAYS_MASK, looks_like_labels

_SURE_WORDS = {"mask", "masks", "gt"}
_LOSSY = ".jpg", ".jpeg"


def masks_among(root: Path, paths: list[Path], context: ImportContext, alone: bool) -> list[Path]:
    """Those that pair with another image by name and look like masks.

    If the user names the images' place, and they come `alone` without annotation files, they need
    do neither.
    """
    finder = context.finder

    def hinted(path: Path) -> bool:
        return bool(SAYS_MASK.search(str(path.relative_to(root.parents[not root.is_dir()]))))

    names = {words_of(stem_of(path.name)) for path in (*paths, *finder.given.paths)}

    def may_be_a_part(path: Path) -> bool:
        """Its folder, or its name up to its last number, is the name of an image."""
        own = words_of(stem_of(path.name))
        folders = (words_of(folder.name.casefold()) for folder in path.parents[:2])
        starts = (own[:n] for n in range(1, len(own)) if own[n].isdecimal())
        return any(name in names and name != own for name in (*folders, *starts))

    def is_mask(path: Path) -> bool:
        lossy = path.suffix.lower() in _LOSSY
        if alone and finder.given.paths and path not in finder.given.paths:
            return not lossy or hinted(path) or looks_like_labels(path)
        own = words_of(stem_of(path.name))
        if lossy and not (hinted(path) or any(own[:n] in names for n in range(1, len(own)))):
            return False
        # A mask whose image is missing must not become an image itself.
        if _SURE_WORDS & {*words_of(path.stem.casefold()), path.parent.name.casefold()}:
            return looks_like_labels(path)
        if may_be_a_part(path) and looks_like_labels(path):
            return True
        others = finder.relatives(image_named_by(path)[0], path)
        if not (others and looks_like_labels(path)):
            return False
        if hinted(path) and not all(map(hinted, others)):
            return True
        return not all(map(looks_like_labels, others[:3]))

    masks = set(filter(is_mask, track(paths, "Looking at images", context.progress)))
    homes = {path.parent for path in masks if SAYS_MASK.search(path.parent.name)}
    return [p for p in paths if p in masks or (p.parent in homes and looks_like_labels(p))]
