"""The first objects to label, chosen to be unlike each other."""

from collections.abc import Sequence

import numpy as np

from napari_mrhcp.store import instances
from napari_mrhcp.workflow.learning.sheet import Sheet
from napari_mrhcp.workflow.workspace import Workspace

SAMPLE = 20
_CANDIDATES = 400


def varied_sample(project: Workspace, sheets: Sequence[Sheet]) -> list[int]:
    """Open instances that are no audits. Each stands for a cluster of the reference descriptors."""
    ids: list[int] = []
    described = []
    for sheet in sorted(sheets, key=lambda sheet: sheet.image.digest):
        if len(ids) == _CANDIDATES:
            break
        roster = sheet.roster[sheet.open & ~sheet.audit & ~sheet.skipped]
        roster = roster[np.argsort(roster["rank"])[: _CANDIDATES - len(ids)]]
        if len(roster) and not project.problem_with(sheet.image):
            from napari_mrhcp.features.reference import describe

            outlines = instances.outlines(project.db, roster["outline"])
            described.append(describe(project.plane(sheet.image), outlines))
            ids += roster["id"].tolist()
    if len(ids) <= SAMPLE:
        return ids
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.stats import rankdata

    points = rankdata(np.nan_to_num(np.concatenate(described)), axis=0)
    clusters = fcluster(ward(points), SAMPLE, "maxclust")
    members = [np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)]
    members.sort(key=len, reverse=True)
    return [ids[m[np.square(points[m] - points[m].mean(0)).sum(1).argmin()]] for m in members]
