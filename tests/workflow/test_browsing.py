import numpy as np
import pytest
from sklearn.decomposition import PCA

from napari_mrhcp.core.instance import Status
from napari_mrhcp.workflow.review import similarity
from tests import blobs

VIEWS = "open", "auto", "decided", "mistakes", "all"


def agreement(labels):
    return np.mean(np.equal(labels[1:], labels[:-1]))


def test_an_empty_project_has_nothing_to_show(blank):
    catalogue = blank.browse()
    assert catalogue.sections(catalogue.view("all"), "set", "similarity") == []
    assert catalogue.positions.shape == (0, 2)


def test_alike_objects_come_together_before_there_is_a_model(blank):
    truth = blobs.add(blank, 0)[1] | blobs.add(blank, 1)[1]
    catalogue = blank.browse()
    [section] = catalogue.sections(catalogue.view("open"), "set", "similarity")
    assert section.title == "No label yet"
    assert agreement([truth[number] for number in catalogue.ids[section.rows]]) > 0.8
    pale = blank.taxonomy.label("Pale")
    example = next(row for row in section.rows if truth[catalogue.ids[row]] == pale)
    nearest = catalogue.nearest(np.array([example]), 10)
    assert nearest[0] == example
    assert np.mean([truth[number] == pale for number in catalogue.ids[nearest]]) > 0.7


def test_an_unanswered_audit_is_nowhere_and_returns_there_on_undo(taught):
    image, truth = blobs.add(taught, 50, side=12)
    taught.classify()
    table, catalogue = taught.sheet(image), taught.browse()
    audits = table.ids[table.pending]
    hidden = np.isin(catalogue.ids, audits)
    assert hidden.sum() > 5
    assert not any(hidden[catalogue.view(name)].any() for name in VIEWS)
    assert not hidden[catalogue.nearest(np.array([0]), len(catalogue))].any()
    for column in (catalogue.status, catalogue.label, catalogue.predicted, catalogue.sets):
        assert not column[hidden].any()

    taught.decide({audits[0]: truth[audits[0]]}, recalibrate=False)
    catalogue.update(taught.stored_rows(audits[:1]))
    assert catalogue.ids[catalogue.rows(audits)].tolist() == [audits[0]]
    catalogue.update(taught.stored_rows(taught.undo().instances))
    assert not len(catalogue.rows(audits))


@pytest.mark.parametrize("grouping", ["set", "class", "image", "none"])
def test_sections_hold_each_row_once_under_its_own_heading(taught, grouping):
    image, _ = blobs.add(taught, 50, side=12)
    blobs.add(taught, 51, "groups")
    catalogue, table = taught.browse(), taught.sheet(image)
    rows = catalogue.view("all")
    sections = catalogue.sections(rows, grouping, "size")
    assert sorted(np.concatenate([section.rows for section in sections])) == rows.tolist()
    for section in sections:
        assert (np.diff(catalogue.stored["area"][section.rows]) <= 0).all()
        for row in table.rows(np.intersect1d(catalogue.ids[section.rows], table.ids)):
            if grouping == "set":
                assert set(section.labels) == set(table.label_set(row))
            elif grouping == "class" and table.status[row] == Status.AUTO:
                assert section.labels == (table.label[row],)


def test_updating_gives_what_browsing_again_would(taught):
    blobs.add(taught, 50)
    catalogue = taught.browse()
    chosen = catalogue.ids[catalogue.view("all")[::7]]
    change = taught.decide(dict.fromkeys(chosen, "Pale"), how="bulk", recalibrate=False)
    catalogue.update(taught.stored_rows(change.instances))
    fresh = taught.browse()
    for name in VIEWS:
        assert catalogue.view(name).tolist() == fresh.view(name).tolist()


def test_wrong_labels_are_found_although_the_model_trained_on_them(taught):
    catalogue = taught.browse()
    pale = catalogue.ids[catalogue.label == taught.taxonomy.label("Pale")][::30]
    taught.decide(dict.fromkeys(pale, "Large"), how="picked", recalibrate=False)
    taught.train()
    catalogue = taught.browse()
    sections = catalogue.sections(catalogue.view("mistakes"), "disagreement", "uncertainty")
    found = {section.title: catalogue.ids[section.rows] for section in sections}
    assert set(found["Large, but like Pale"]) <= set(pale)
    assert len(found["Large, but like Pale"]) >= 0.8 * len(pale)
    assert sum(map(len, found.values())) < 0.06 * len(catalogue)


def test_a_missing_image_is_left_out_and_named(blank):
    lost, _ = blobs.add(blank, 0)
    _, kept = blobs.add(blank, 1)
    blank.path(lost).unlink()
    catalogue = blank.browse()
    assert catalogue.ids.tolist() == list(kept)
    assert lost.name in catalogue.failures[0]


def test_the_tour_keeps_clusters_whole_and_the_plane_is_scikit_learns():
    rng = np.random.default_rng(0)
    kinds = rng.integers(8, size=3000)
    vectors = (6 * rng.normal(size=(8, 12))[kinds] + rng.normal(size=(3000, 12))).astype("f4")
    order = similarity.seriation(vectors)
    assert sorted(order) == list(range(3000))
    assert agreement(kinds[order]) > 0.99
    assert sorted(similarity.seriation(np.zeros((900, 4), "f4"))) == list(range(900))
    expected = PCA(2).fit_transform(vectors)
    np.testing.assert_allclose(similarity.principal_plane(vectors), expected, atol=0.01)


def test_thumbnails_share_a_scale_follow_a_mend_and_outlast_their_image(blank):
    image, _ = blobs.add(blank, 0)
    catalogue = blank.browse()
    [(_, before)] = blank.thumbnails(catalogue, np.array([0]), 64, outlined=False)
    blank.mend({1: blank.outlines([10])[0]})
    catalogue = blank.browse()
    rows = np.arange(len(catalogue))
    pictures = dict(blank.thumbnails(catalogue, rows, 64, outlined=False))
    dark = [np.count_nonzero(pictures[row][..., 0] < 175) for row in rows]
    inner = [row for row in rows if 0 < row % 8 < 7 and 8 < row < 56]
    assert np.corrcoef(np.take(dark, inner), catalogue.stored["area"][inner])[0, 1] > 0.95
    assert np.array_equal(pictures[0], pictures[9]) and not np.array_equal(pictures[0], before)
    blank.path(image).unlink()
    again = dict(blank.thumbnails(catalogue, rows, 64, outlined=False))
    assert all(np.array_equal(again[row], pictures[row]) for row in rows)
