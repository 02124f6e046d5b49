"""The report's methods paragraph says what was done."""

import pytest

from napari_mrhcp import MrhcpError, Project
from napari_mrhcp.core.progress import silent
from napari_mrhcp.workflow.project import workspace_of
from napari_mrhcp.workflow.results.reporting import SECTIONS
from tests import blobs


def paragraph(project):
    return SECTIONS["For a paper"](workspace_of(project), silent)[0]


def test_it_says_whether_the_review_was_finished_and_by_whom(blank):
    _, truth = blobs.add(blank, 0)
    assert "3 classes in 2 groups" in paragraph(blank)
    assert "not finished: 64 objects waited" in paragraph(blank)
    blank.decide(truth)
    blank.train(embeddings=False)
    text = paragraph(blank)
    assert "Every label was given by a person" in text
    assert "Go on reviewing" not in text and "not finished" not in text


def test_classes_with_no_groups_are_not_said_to_have_any(tmp_path):
    with Project.create(tmp_path / "flat") as project:
        with pytest.raises(MrhcpError, match="mrhcp classes add"):
            project.taxonomy.label("Small")
        project.set_taxonomy(project.taxonomy.add("Small").add("Large").add("Pale"))
        blobs.add(project, 0)
        assert "into 3 classes with" in paragraph(project)


def test_audits_that_could_not_be_told_were_drawn_all_the_same(blank):
    _, truth = blobs.add(blank, 0, side=20)
    blank.calibrate(max_error=0.2)
    blobs.answer(blank, blank.queue(), truth, learn=False)
    blank.train(embeddings=False)
    while not (audits := blank.queue())[0].audit:
        blobs.answer(blank, audits, truth)
    blobs.answer(blank, audits, truth | {audit.instance: "cannot tell" for audit in audits[:3]})
    assert f" {len(audits)} were drawn at random" in blank.promise().methods


def test_nobody_is_told_to_go_on_reviewing_an_empty_queue(blank):
    _, truth = blobs.add(blank, 0)
    blank.decide(truth)
    blank.train(embeddings=False)
    assert not blank.queue()
    assert "Go on" not in blank.promise().sentence
    blobs.add(blank, 1)
    assert "Go on" in blank.promise().sentence
