"""The first objects to label, chosen to be unlike each other."""

from collections.abc import Sequence

import numpy as np

from napari_mrhcp.store import instances
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.workspace import Workspace

SAMPLE = 20
_CANDIDATES = 400


def varied_sample(project: Workspace, tables: Sequence[InstanceTable]) -> list[int]:
    """Open instances that are no audits. Each stands for a cluster of the reference descriptors."""
    ids: list[int] = []
    described = []
    for table in sorted(tables, key=lambda table: table.image.digest):
        if len(ids) == _CANDIDATES:
            break
        stored = table.stored[table.open & ~table.audit & ~table.skipped]
        stored = stored[np.argsort(stored["rank"])[: _CANDIDATES - len(ids)]]
        if len(stored) and not project.problem_with(table.image):
            from napari_mrhcp.features.reference import describe

            outlines = instances.outlines(project.db, stored["outline"])
            described.append(describe(project.plane(table.image), outlines))
            ids += stored["id"].tolist()
    if len(ids) <= SAMPLE:
        return ids
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.stats import rankdata

    points = rankdata(np.nan_to_num(np.concatenate(described)), axis=0)
    clusters = fcluster(ward(points), SAMPLE, "maxclust")
    members = [np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)]
    members.sort(key=len, reverse=True)
    return [ids[m[np.square(points[m] - points[m].mean(0)).sum(1).argmin()]] for m in members]
