"""The sentences of the methods paragraph on the material, its outlines and the statistics."""

import json
from collections import Counter
from contextlib import suppress
from importlib.metadata import version

import numpy as np

from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.words import counted
from napari_mrhcp.detection.proposals import SEGMENTERS
from napari_mrhcp.store import records
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin
from napari_mrhcp.workflow.finding.found import in_region
from napari_mrhcp.workflow.results.comparing import comparison_of
from napari_mrhcp.workflow.results.observations import Observations, read_observations
from napari_mrhcp.workflow.workspace import Workspace

_MADE = {
    Origin.IMPORTED: "imported",
    Origin.DETECTOR: "found by a trained YOLO detector",
    Origin.SEGMENTER: "made by a segmenter",
    Origin.DRAWN: "added by hand",
}
_SEGMENTED = {
    "quick": "found by classical segmentation (the Quick method)",
    "sam": "found by SAM 2.1 (hiera-tiny)",
}


def study_sentences(
    project: Workspace, progress: Progress, observed: Observations | None
) -> tuple[list[str], list[str]]:
    """Those that come before the ones on labelling, and those that come after."""
    try:
        observed = observed or read_observations(project, progress)
    except Cancelled:
        raise
    except MrhcpError:
        return [], []
    taxonomy, used = project.taxonomy, list({a.image.id: a.image for a in observed.areas}.values())
    regions = sum(area.region is not None for area in observed.areas)
    subjects = {image.subject for image in used} - {None}
    where = f"{counted(regions, 'region')} of " * bool(regions) + counted(len(used), "image")
    where += f" from {counted(len(subjects), 'subject')}" * bool(subjects)
    classes, groups = len(taxonomy.classes), len(taxonomy.groups)
    into = counted(classes, "class") + f" in {counted(groups, 'group')}" * (groups < classes)
    before = [
        f"Objects in {where} were sorted into {into} with napari-mrhcp {version('napari-mrhcp')}."
    ]
    if any(image.regions.excluded for image in used):
        before.append("Parts that were marked to be left out count neither as objects nor as area.")
    before.append(_outlines(project, used))
    after = []
    if observed.windows:
        after.append(
            f"A person checked {counted(len(observed.windows.sizes), 'random window')} for objects "
            "with no outline or with two. Counts and their intervals were corrected for those."
        )
    elif any(area.scope == "outlined" for area in observed.areas):
        after.append("Objects that have no outline were not counted.")
    with suppress(MrhcpError):
        found = comparison_of(observed, border=True)
        names = {"Welch": "Welch's t-test", "paired": "the paired t-test"}
        if tests := sorted({names[c.test] for c in found.comparisons if c.test in names}):
            after.append(
                f"Conditions were compared by {' or '.join(tests)} (two-sided) with the "
                f"{found.replicate} as the replicate, each one's value corrected with its own "
                "audits. P-values were adjusted over the classes by the Benjamini-Hochberg method."
            )
    return list(filter(None, before)), after


def _outlines(project: Workspace, used: list[Image]) -> str:
    runs = [json.loads(record.body) for record in records.every(project.db, "finding")]
    made: Counter[str] = Counter()
    mended = 0
    for image in used:
        stored = project.stored_instances(image)
        stored = stored[in_region(image, np.column_stack([stored["y"], stored["x"]]))]
        ways = np.array([_MADE[origin] for origin in Origin], object)[stored["origin"]]
        for run in (run for run in runs if run["image"] == image.id):
            own = (run["first"] <= stored["id"]) & (stored["id"] <= run["last"])
            info = SEGMENTERS.get(run["method"])
            way = (
                _SEGMENTED.get(run["method"]) or f"found by {info.title if info else run['method']}"
            )
            ways[own & (stored["origin"] == Origin.SEGMENTER)] = way
        made.update(ways.tolist())
        mended += int((stored["outline"] != stored["first_outline"]).sum())
    if not made:
        return ""
    parts = ", ".join(f"{count:,} were {way}" for way, count in made.most_common())
    return f"Of the outlines, {parts}." + f" A person mended {mended:,}." * bool(mended)
