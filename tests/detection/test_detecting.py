import numpy as np
import pytest
import tifffile

from napari_mrhcp import Cancelled, MrhcpError
from napari_mrhcp.cli import main
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline, Status
from napari_mrhcp.core.taxonomy import NOT_OBJECT
from napari_mrhcp.detection.matching import match
from napari_mrhcp.store import instances
from napari_mrhcp.store.instances import State
from napari_mrhcp.workflow.learning.state import current_state
from napari_mrhcp.workflow.project import workspace_of


def present(project, image):
    ids = instances.of_image(workspace_of(project).db, image.id)["id"].tolist()
    return dict(zip(ids, project.outlines(ids), strict=True))


def f1(found, truth):
    return 2 * len(match(list(found), truth)[0]) / (len(found) + len(truth))


def squares(places, shift=0):
    labels = np.zeros((20, 200), np.int32)
    for place in places:
        labels[5:15, 20 * place + shift : 20 * place + shift + 10] = 100 + place
    return labels


def test_finding_again_keeps_what_people_did(blank):
    image = blank.add_image(Plane(np.zeros((20, 200), np.uint8)))
    blank.add_segmentation(image, squares(range(6)))
    decided, rejected, deleted, mended, untouched, lost = present(blank, image)
    assert instances.source_ids(workspace_of(blank).db, [decided]) == ["100"]
    blank.decide({decided: blank.taxonomy.label("Small"), rejected: NOT_OBJECT})
    blank.delete([deleted])
    blank.mend({mended: Outline.of_box(5, 60, 8, 63)})
    [drawn] = blank.add_outlines(image, [Outline.of_point(9, 125)]).instances
    before = present(blank, image)

    blank.add_segmentation(image, squares([0, 1, 2, 3, 4, 6, 7], shift=1))
    after = present(blank, image)
    assert list(after) == [decided, rejected, mended, untouched, drawn, drawn + 1]
    assert all(after[n].box == before[n].box for n in (decided, rejected, mended, drawn))
    assert (after[untouched].left, after[drawn + 1].left) == (81, 141)
    assert instances.by_id(workspace_of(blank).db, [lost])["state"] == State.GONE


def test_only_the_region_is_found_again(blank):
    image = blank.add_image(Plane(np.zeros((20, 200), np.uint8)))
    blank.add_segmentation(image, squares([0, 8]))
    blank.update_images([image], region=[(0, 0), (0, 99), (19, 99), (19, 0)])
    blank.add_segmentation(image, squares([2, 6]))
    assert sorted(outline.left for outline in present(blank, image).values()) == [40, 160]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(np.ones((9, 9), int), "shape"), (squares([1]) / 3, "whole")],
)
def test_bad_labels_change_nothing(blank, labels, cause):
    image = blank.add_image(Plane(np.zeros((20, 200), np.uint8)))
    blank.add_segmentation(image, squares([0]))
    with pytest.raises(MrhcpError, match=cause):
        blank.add_segmentation(image, labels)
    assert len(present(blank, image)) == 1


def test_any_depth_channel_or_magnification_gives_the_same_objects(equipped, fields):
    pixels, truth, _ = fields[0]
    noise = np.random.default_rng(0).integers(0, 255, pixels.shape, np.uint8)
    planes = {
        "12-bit": Plane(pixels.astype(np.uint16) * 16),
        "float": Plane(pixels.astype(np.float32) / 255 - 3),
        "channels": Plane(np.dstack([noise, pixels])),
        "doubled": Plane(pixels.repeat(2, 0).repeat(2, 1), 0.005),
    }
    added = {name: equipped.add_image(plane, name=name) for name, plane in planes.items()}
    equipped.update_images([added["channels"]], channels=[1])
    assert not equipped.detect().failures
    doubled = [Outline(2 * o.top, 2 * o.left, o.mask.repeat(2, 0).repeat(2, 1)) for o in truth]
    for name, image in added.items():
        assert f1(present(equipped, image).values(), doubled if name == "doubled" else truth) > 0.9
    assert {
        len(row) for row in instances.logits(workspace_of(equipped).db, present(equipped, image))
    } == {4}


def test_a_batch_resumes_and_goes_past_a_bad_image(equipped, fields, tmp_path, capsys):
    (folder := tmp_path / "images").mkdir()
    for number, (pixels, _, _) in enumerate(fields):
        tifffile.imwrite(folder / f"{number}.tif", pixels)
    (folder / "1-broken.tif").write_text("no image")

    def cancel_half_way(message, share):
        if share >= 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        equipped.detect([folder], progress=cancel_half_way)
    first = list(present(equipped, equipped.image("0.tif")))
    assert main(["detect", str(equipped.folder), str(folder)]) == 1
    printed = capsys.readouterr()
    assert "in 2 images. Done before with this detector: 2." in printed.out
    assert printed.err.count("\n") == printed.err.count("1-broken.tif") == 1
    assert all(len(present(equipped, image)) > 30 for image in equipped.images())

    assert equipped.detect(again=True).added == 0
    assert list(present(equipped, equipped.image("0.tif"))) == first
    equipped.update_images(["3.tif"], bar_rows=100)
    detected = equipped.detect()
    [changed] = detected.images
    assert max(outline.box[2] for outline in present(equipped, changed).values()) <= 252


def test_thresholds_come_from_the_detectors_own_detections(equipped, add):
    labelled = [add(equipped, number, complete=True) for number in range(3)]
    before = present(equipped, labelled[0])
    equipped.train(embeddings=False)
    equipped.calibrate(coverage=0.9)  # a limit on errors would take more images
    version = equipped.use_detector(confidence=0.3)
    probes = instances.of_image(workspace_of(equipped).db, labelled[0].id, State.PROBE)
    twins = probes[probes["twin"] > 0]
    assert len(twins) > 0.9 * len(before)
    assert np.allclose(
        twins["x"],
        instances.by_id(workspace_of(equipped).db, before)["x"][twins["twin"] - 1],
        atol=4,
    )
    assert (
        current_state(workspace_of(equipped)).record.forecast.by_detector[version.number].examples
        > 100
    )

    fresh = add(equipped, 3)
    assert equipped.detect().complete == 3
    assert list(present(equipped, labelled[0])) == list(before)
    assert Status.UNCLASSIFIED not in equipped.sheet(fresh, compute=False).status


def test_no_detector_and_a_bad_scheduler_address_are_explained(blank, equipped, add):
    with pytest.raises(MrhcpError, match="no detector yet"):
        blank.detect()
    add(equipped, 0)
    with pytest.raises(MrhcpError, match="no Dask scheduler"):
        equipped.detect(scheduler="nonsense://127.0.0.1")
