"""The first objects to label, chosen to be unlike each other."""

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.store import instances
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.workspace import Workspace

_FEWEST, _MOST = 10, 40
_CANDIDATES = 400
_FEWEST_IMAGES = 16
"""Candidates come from at least so many images, where the study has them."""


def varied_sample(project: Workspace, table: InstanceTable, among: NDArray[np.bool_]) -> list[int]:
    """Some of these rows' instances, each the middle of a cluster of the reference descriptors."""
    from napari_mrhcp.features.reference import describe

    places = sorted(np.unique(table.place[among]), key=lambda place: table.images[place].digest)
    ids, described = list[int](), []
    for place in places:
        if len(ids) < _CANDIDATES and not project.problem_with(image := table.images[place]):
            stored = table.stored[among & (table.place == place)]
            share = _CANDIDATES // min(len(places), _FEWEST_IMAGES)
            stored = stored[np.argsort(stored["rank"])[:share]]
            outlines = instances.outlines(project.db, stored["outline"])
            described.append(describe(project.plane(image), outlines))
            ids += stored["id"].tolist()
    if len(ids) <= (size := int(np.clip(among.sum() // 10, _FEWEST, _MOST))):
        return ids
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.stats import rankdata

    points = rankdata(np.nan_to_num(np.concatenate(described)), axis=0)
    clusters = fcluster(ward(points), size, "maxclust")
    members = [np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)]
    members.sort(key=len, reverse=True)
    return [ids[m[np.square(points[m] - points[m].mean(0)).sum(1).argmin()]] for m in members]
