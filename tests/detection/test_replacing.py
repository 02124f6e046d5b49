"""A detection is one undo. It replaces no other tool's outlines unasked, and doubles none."""

import shutil

import numpy as np
import pytest
import tifffile

from napari_mrhcp import MrhcpError
from napari_mrhcp.cli import main


def outlines(project):
    tables = project.sheets(compute=False)
    return {
        int(number): (outline.pack(), *row)
        for table in tables
        for number, outline, row in zip(
            table.ids,
            project.outlines(table.ids),
            table.stored[["origin", "detector", "label"]].tolist(),
            strict=True,
        )
    }


def test_another_tools_outlines_are_replaced_only_when_asked_and_undo_returns_them(equipped, add):
    images = [add(equipped, number) for number in range(2)]
    for image in images:
        ids = equipped.find_objects(image, diameter=(8, 40))
    equipped.decide(dict.fromkeys(ids[:5], "cannot tell"))
    proposed = outlines(equipped)
    assert equipped.count_replaceable() == len(proposed) - 5

    assert equipped.detect().kept == len(proposed) - 5
    joined = outlines(equipped)
    assert joined.items() >= proposed.items()
    assert main(["detect", str(equipped.folder), "--replace"]) == 0
    assert (outlines(equipped).items() & proposed.items()) == {(n, proposed[n]) for n in ids[:5]}

    assert equipped.undo().summary == "Undo: Detect in 2 images"
    assert outlines(equipped) == joined
    equipped.undo()
    assert outlines(equipped) == proposed
    assert len(equipped.detect().images) == 2


def test_a_frozen_project_keeps_its_counts_whatever_the_confidence(equipped, add, capsys):
    for number in range(2):
        add(equipped, number, complete=True)
    equipped.train(embeddings=False)
    image = add(equipped, 2)
    equipped.use_detector(confidence=0.7)
    equipped.detect()
    equipped.freeze()
    before = outlines(equipped), equipped.status()["images"], str(equipped.counts())
    for confidence in "0.02", "0.95":
        assert main(["detect", str(equipped.folder), "--confidence", confidence]) == 0
        assert "until you unfreeze: 1." in capsys.readouterr().out
    with pytest.raises(MrhcpError, match="frozen"):
        equipped.add_segmentation(image, np.zeros(image.shape, int), replace=True)
    assert (outlines(equipped), equipped.status()["images"], str(equipped.counts())) == before
    equipped.use_detector(confidence=0.02)
    new = add(equipped, 3)
    assert [each.id for each in equipped.detect().images] == [new.id]
    equipped.freeze(False)
    assert equipped.detect().added


def test_a_copy_of_an_image_is_not_counted_again_but_empty_fields_are(equipped, fields, tmp_path):
    (folder := tmp_path / "images").mkdir()
    for name in "a.tif", "a - Copy.tif":
        tifffile.imwrite(folder / name, fields[0][0])
    for name in "empty-1.tif", "empty-2.tif":
        tifffile.imwrite(folder / name, np.full((64, 64), 200, np.uint8))
    detected = equipped.detect([folder])
    assert (detected.copies, len(equipped.images())) == (1, 3)
    assert equipped.detect([shutil.copytree(folder, tmp_path / "backup")]).added == 0
    assert (len(equipped.images()), equipped.status()["instances"]) == (3, detected.added)
    equipped.undo()
    assert not equipped.images()
