"""Answered audits stay evidence through a new segmentation, its undo, and a merge."""

import numpy as np

from napari_mrhcp import Outline, Project
from napari_mrhcp.core.image import Plane
from tests import blobs


def test_answered_audits_outlast_new_outlines_and_a_merge(blank, tmp_path):
    for seed in range(3):
        blobs.add(blank, seed, "all")
    pixels, outlines, names = blobs.draw(9, side=16)
    labels = np.zeros(pixels.shape, int)
    for value, outline in enumerate(outlines, 1):
        labels[outline.slices][outline.mask] = value
    image = blank.add_image(Plane(pixels))
    ids = sorted(blank.add_segmentation(image, labels).instances)
    blank.train(embeddings=False)
    blank.calibrate(max_error=0.2)
    blobs.finish(blank, dict(zip(ids, names, strict=True)))

    def audits():
        table = blank.sheet(image)
        return table.ids[table.inclusion > 0].tolist()

    answered, before = audits(), blank.status()
    assert len(answered) > 10 and before["status"]["auto"]
    blank.add_segmentation(image, np.roll(labels, 1, axis=0), replace=True)
    assert audits() == answered
    blank.undo()
    assert (audits(), blank.status()["status"]) == (answered, before["status"])

    blank.copy_to(tmp_path / "copy")
    with Project(tmp_path / "copy") as copy:
        copy.mend({answered[0]: Outline.of_box(*copy.outlines(answered[:1])[0].box)})
    assert blank.merge_copy(copy.folder).added["outline"] == 1
    assert audits() == answered
