"""What the confirmed instances of each class are like, and how another differs from them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import Progress, silent, track
from napari_mrhcp.features.names import REFERENCE_NAMES
from napari_mrhcp.store import decisions, instances
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import State
from napari_mrhcp.workflow.workspace import Workspace

_WORDS = {
    "area": ("smaller", "larger"),
    "intensity_mean": ("darker", "brighter"),
    "eccentricity": ("rounder", "more elongated"),
    "solidity": ("more ragged", ""),
    "intensity_sd": ("more uniform inside", "more varied inside"),
}
_FEWEST = 20
_MOST_PER_IMAGE = 100
_MOST_IMAGES = 40
_LATEST_DECISIONS = 20_000
_MOST_PIXELS = 100_000_000
_UNUSUAL = 0.95


class ConfirmedInstance(NamedTuple):
    """An instance that a person has labelled, with what is needed to show it."""

    instance: int
    image: Image
    outline: Outline


class ClassProfiles:
    """A sample of each class's confirmed instances, from as few images as will do."""

    def __init__(self, project: Workspace, progress: Progress = silent) -> None:
        self._members: dict[int, list[ConfirmedInstance]] = defaultdict(list)
        self._features: dict[int, NDArray] = {}
        taxonomy, rows = project.taxonomy, defaultdict(list)
        for image in track(_best_labelled(project), "Looking at confirmed examples", progress):
            stored = project.stored_instances(image)
            with suppress(MrhcpError):  # examples are a help, not worth a message
                plane = project.plane(image)
                for label in np.unique(stored["label"]).tolist():
                    if len(meant := taxonomy.allowed(label)) == 1:
                        own = stored[stored["label"] == label]
                        own = own[np.argsort(own["rank"])[:_MOST_PER_IMAGE]]
                        shapes = instances.outlines(project.db, own["outline"])
                        rows[meant[0]].append(_features(plane, shapes))
                        pairs = zip(own["id"].tolist(), shapes, strict=True)
                        self._members[meant[0]] += [
                            ConfirmedInstance(n, image, s) for n, s in pairs
                        ]
        self._features = {label: np.concatenate(parts) for label, parts in rows.items()}

    def typical(self, count: int) -> dict[int, list[ConfirmedInstance]]:
        """For each class, the examples nearest to its middle."""
        found = {}
        for label, features in self._features.items():
            ranks = features.argsort(axis=0, kind="stable").argsort(axis=0)
            off_centre = (np.square(ranks - len(ranks) / 2) * np.isfinite(features)).sum(axis=1)
            found[label] = [self._members[label][row] for row in off_centre.argsort()[:count]]
        return found

    def unusual_features(self, plane: Plane, outline: Outline, label: int) -> list[str]:
        """How an instance differs from a class ("larger than 98%"), the most striking first."""
        if label not in self._features:
            return []
        found = []
        [own] = _features(plane, [outline])
        words = [*_WORDS.values(), _WORDS["area"]]
        for value, others, (less, more) in zip(own, self._features[label].T, words, strict=True):
            others = others[np.isfinite(others)]
            if len(others) >= _FEWEST:
                found += [((value < others).mean(), less), ((value > others).mean(), more)]
        return [
            f"{word} than {min(int(100 * share), 99)}%"
            for share, word in sorted(found, reverse=True)
            if word and share >= _UNUSUAL
        ]


def class_profiles(project: Workspace, *, progress: Progress = silent) -> ClassProfiles:
    """Measure a sample of each class's confirmed instances, to compare others with them."""
    return ClassProfiles(project, progress)


def _features(plane: Plane, outlines: Sequence[Outline]) -> NDArray[np.float64]:
    """A column for each of `_WORDS`, and last the physical area. NaN is "not comparable"."""
    features = np.full((len(outlines), len(_WORDS) + 1), np.nan)
    if masks := [row for row, outline in enumerate(outlines) if outline.kind == "mask"]:
        from napari_mrhcp.features.reference import describe

        described = describe(plane, [outlines[row] for row in masks])
        features[masks, :-1] = described[:, [REFERENCE_NAMES.index(name) for name in _WORDS]]
    if plane.pixel_size_um:
        features[:, -1], features[:, 0] = features[:, 0] * plane.pixel_size_um**2, np.nan
    return features


def _best_labelled(project: Workspace) -> list[Image]:
    """Each label's best-stocked image, then each one's second best, and so on, within limits."""
    ranked = project.db.read(
        "SELECT image FROM (SELECT image, row_number() OVER "
        "(PARTITION BY label ORDER BY count(*) DESC) AS place "
        "FROM decisions d CROSS JOIN instances i ON i.id = d.instance AND i.decision = d.id "
        "WHERE d.id > ? AND state = ? AND label > 0 GROUP BY label, image) "
        "GROUP BY image ORDER BY min(place) LIMIT ?",
        decisions.last(project.db) - _LATEST_DECISIONS,
        int(State.PRESENT),
        _MOST_IMAGES,
    )
    chosen = project.images(image for (image,) in ranked)
    before = np.cumsum([0, *(image.height * image.width for image in chosen)])
    return [image for image, pixels in zip(chosen, before, strict=False) if pixels < _MOST_PIXELS]
