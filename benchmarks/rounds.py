"""The time of a round of retraining and rescoring, on synthetic discs with 3,000 answers.

Measuring a million objects would take half an hour, and a round only reads their cached features.
So one image is measured, and the others are copies of it whose features have noise added.
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import parser
from napari_mrhcp import Project
from napari_mrhcp.store import decisions, images, instances
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.workflow.learning.measuring import features_kind
from napari_mrhcp.workflow.learning.state import current_state
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

ANSWERS = 3000


def build(project: Project, objects: int, count: int) -> dict[int, int]:
    side, workspace = round((objects / count) ** 0.5), workspace_of(project)
    first, truth = blobs.add(project, 0, side=side)
    project.decide({number: truth[number] for number in list(truth)[:40]})
    project.learn()
    spec, rng = current_state(workspace).model.record.spec, np.random.default_rng(0)
    measured = workspace.cache.get(features_kind(spec), {first.id: first.look})[first.id]
    outlines, labels = project.outlines(truth), list(truth.values())
    for copy in range(1, count):
        with workspace.entry("Import", undoable=False) as entry:
            twin = first._replace(
                id=0, name=f"{copy}.tif", path=f"{first.path}/../{copy}/../{first.name}"
            )
            image = images.add(entry, twin)
            ids = instances.add(entry, image, outlines, instances.Origin.IMPORTED)
        truth |= zip(ids, labels, strict=True)
        noisy = {
            name: (values * (1 + 0.03 * rng.standard_normal(values.shape, np.float32))).astype(
                values.dtype
            )
            for name, values in measured.items()
            if values.ndim == 2
        }
        own = {"outline": workspace.stored_instances(image)["outline"].copy()}
        workspace.cache.extend(
            features_kind(spec), [(image.id, image.look, measured | noisy | own)]
        )
    with workspace.entry("Label") as entry:
        chosen = rng.choice(list(truth)[40:], ANSWERS, replace=False).tolist()
        decisions.add(entry, [Decision(n, truth[n], Reason.FLAGGED) for n in chosen])
    return truth


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--objects", type=int, default=25_000)
    arguments.add_argument("--images", type=int, default=90)
    options = arguments.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Project.create(Path(scratch) / "study", blobs.TAXONOMY) as project,
    ):
        truth, seconds = build(project, options.objects, options.images), []
        project.calibrate(max_error=0.001, audit_rate=400 / len(truth))  # so that it keeps teaching
        while len(seconds) < 3:
            questions, models = project.queue(), len(project.models())
            project.decide({q.instance: truth[q.instance] for q in questions}, recalibrate=False)
            start = time.perf_counter()
            project.learn()
            seconds += [time.perf_counter() - start] * (len(project.models()) > models)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(truth):,} objects: a round takes {np.median(seconds):.1f} s and {peak:.1f} GB")


if __name__ == "__main__":
    main()
