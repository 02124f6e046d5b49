import numpy as np
import pytest

from napari_mrhcp import Cancelled, MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import silent
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NOT_OBJECT
from napari_mrhcp.detection.training.augmentation import UNKNOWN
from napari_mrhcp.store import instances
from napari_mrhcp.workflow.finding.detector_dataset import training_split
from napari_mrhcp.workflow.learning.state import current_state
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs


def test_only_complete_images_teach_and_subjects_stay_together(blank):
    images = [blobs.add(blank, seed, "all")[0] for seed in range(9)]
    with pytest.raises(MrhcpError, match="no image is marked complete"):
        blank.train_detector(1, "scratch")
    for subject in range(4):
        blank.update_images(images[2 * subject :][:2], complete=True, subject=f"mouse {subject}")
    classes, taught, kept_back, *_ = training_split(workspace_of(blank), (), silent)
    assert (classes, len(taught), len(kept_back)) == (("Dark", "Pale"), 6, 2)
    assert len({image.subject for image, _ in kept_back}) == 1

    # What a detector has seen cannot judge it.
    seen = {image.key for image, _ in kept_back}
    assert not seen & {
        image.key for image, _ in training_split(workspace_of(blank), seen, silent).validation
    }


def test_one_image_is_cut_in_two_and_may_be_partly_labelled(blank):
    image, truth = blobs.add(blank, 0)
    blank.update_images([image], complete=True)
    assert training_split(workspace_of(blank), (), silent).classes == ("object",)
    labels = blank.taxonomy.label("Small"), blank.taxonomy.label("Pale"), CANNOT_TELL, NOT_OBJECT
    blank.decide(dict(zip(truth, labels, strict=False)))
    _, [(_, taught)], [(_, kept_back)], *_ = training_split(workspace_of(blank), (), silent)
    assert taught.classes[:3] == [0, 1, UNKNOWN]
    assert taught.outlines[3].box == blank.outlines([list(truth)[4]])[0].box
    assert 0 < taught.box[2] - 1 == kept_back.box[0] < kept_back.box[2] == image.height

    blank.add_outlines(image, [Outline.of_point(n, 1) for n in range(70)])
    with pytest.raises(MrhcpError, match="too few outlines"):
        blank.train_detector(1, "scratch")


def test_a_worse_detector_does_not_replace_the_one_in_use(equipped, add):
    for number in range(4):
        add(equipped, number, complete=True)
    trained = equipped.train_detector(0.01, "yolo11n-seg.pt")
    assert "from scratch, since yolo11n-seg.pt could not be downloaded" in str(trained)
    assert trained.previous.map50 > 0.9 > trained.quality.map50
    assert (trained.in_use, equipped.detector().number, trained.version.number) == (False, 1, 2)


def test_a_stopped_training_resumes_and_gives_class_scores_only_where_it_never_learnt(
    equipped, add
):
    images = [add(equipped, number, complete=True) for number in range(4)]
    with pytest.raises(MrhcpError, match="no stopped training"):
        equipped.train_detector(resume=True)

    def cancel(epoch):
        raise Cancelled

    with pytest.raises(Cancelled):
        equipped.train_detector(0.02, on_epoch=cancel)
    [first] = equipped.stopped_training().curve
    assert equipped.detector().number == 1

    equipped.train(embeddings=False)
    equipped.calibrate(coverage=0.9)  # a limit on errors would take more images
    curve = []
    trained = equipped.train_detector(0.02, resume=True, force=True, on_epoch=curve.append)
    assert trained.version.record.config.curve == (first, *curve)
    assert curve[0].steps > first.steps
    assert trained.quality.map50 > 0.85
    assert equipped.detector() == trained.version
    assert equipped.stopped_training() is None
    assert current_state(workspace_of(equipped)).model.number == 2
    assert (
        trained.version.number in current_state(workspace_of(equipped)).record.forecast.by_detector
    )
    probes = {
        i.key: instances.of_image(workspace_of(equipped).db, i.id, instances.State.PROBE)
        for i in images
    }
    assert all(set(stored["detector"]) == {trained.version.number} for stored in probes.values())
    probed = {
        key
        for key, stored in probes.items()
        if not np.isnan(instances.logits(workspace_of(equipped).db, stored["id"])).all()
    }
    forecast = current_state(workspace_of(equipped)).record.forecast
    assert forecast.by_detector[trained.version.number].examples <= len(probes[min(probed)])
    assert len(probed) == 1
    assert set(trained.version.record.config.trained_on) >= {image.key for image in images}
    assert trained.version.without(probed).weights.is_file()
    assert trained.version.without(probed).weights != trained.version.weights
    assert probed == {image.key for image in images} - set(trained.version.record.trained_on)
