import numpy as np

from napari_mrhcp.core.instance import Status
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs


def darker(pixels):
    return (pixels * 0.62).astype(np.uint8)


def test_an_unfamiliar_image_is_stopped_and_says_why(taught):
    usual, _ = blobs.add(taught, 100)
    unusual, _ = blobs.add(taught, 101, alter=darker)
    assert not taught.sheet(usual).stopped
    table = taught.sheet(unusual)
    assert "darker" in table.stopped
    assert (table.status == Status.FLAGGED).all()


def test_the_stop_lifts_for_like_images_once_a_fair_sample_meets_the_budget(taught):
    sampled, _ = blobs.add(taught, 101, side=30, alter=darker)
    alike, _ = blobs.add(taught, 102, alter=darker)
    unlike, _ = blobs.add(taught, 103, alter=lambda pixels: pixels // 5)
    table = taught.sheet(sampled)
    likeliest = np.take(table.columns, table.probabilities.argmax(axis=1))
    taught.decide(dict(zip(table.ids[table.audit], likeliest[table.audit], strict=True)))
    assert not taught.sheet(alike).stopped
    assert taught.sheet(unlike).stopped


def test_failed_audits_stop_auto_acceptance_until_they_are_put_right(taught):
    image, _ = blobs.add(taught, 100, side=10)
    other, _ = blobs.add(taught, 101)
    audits = [q.instance for q in taught.queue([image]) if q.audit]
    taught.decide(dict.fromkeys(audits, "not an object"))
    assert "audits were wrong" in taught.sheet(image).stopped
    assert not (taught.sheet(other).status == Status.AUTO).any()
    assert "stopped" in taught.promise().sentence
    table = taught.sheet(image)
    likeliest = np.take(table.columns, table.probabilities[table.rows(audits)].argmax(axis=1))
    taught.decide(dict(zip(audits, likeliest, strict=True)))
    assert not taught.sheet(image).stopped


def test_a_model_from_one_image_waits_for_audits_on_the_next(blank):
    blobs.add(blank, 0, "all", side=20)
    blank.train(embeddings=False)
    assert "so far only" in blank.promise().sentence
    image, truth = blobs.add(blank, 1, side=30)
    assert "too few images" in blank.sheet(image).stopped
    blank.decide({q.instance: truth[q.instance] for q in blank.queue() if q.audit})
    blank.train()
    assert (blank.sheet(image).status == Status.AUTO).sum() > 100


def test_detections_of_an_earlier_detector_say_why_they_wait(taught):
    image, _ = blobs.add(taught, 100)
    workspace_of(taught).db.write("UPDATE instances SET detector = 7 WHERE image = ?", image.id)
    assert "earlier detector" in taught.sheet(image).stopped
