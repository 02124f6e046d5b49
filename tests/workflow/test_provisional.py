"""The sets that are shown while the embeddings are still being computed."""

import numpy as np
import pytest

from napari_mrhcp import Project, Status
from napari_mrhcp.core import worker
from tests import blobs


@pytest.mark.parametrize("cross_fitted", [True, False])
def test_they_need_no_network_accept_nothing_and_leave_the_final_sets_as_they_are(
    tmp_path, monkeypatch, cross_fitted
):
    with Project.create(tmp_path / "p", blobs.TAXONOMY) as project:
        if cross_fitted:
            for seed in range(3):
                blobs.add(project, seed, "all", side=5)
            project.calibrate(coverage=0.8)
            project.train()
        else:
            _, truth = blobs.add(project, 0, side=9)
            project.decide({number: truth[number] for number in list(truth)[:60]})
            project.learn()
        image, truth = blobs.add(project, 9, side=6)
        with monkeypatch.context() as patch:
            patch.setattr(worker, "run", lambda *_, **__: pytest.fail("the network ran"))
            first = project.sheet(image, provisional=True)
        assert first.provisional
        assert (first.status == Status.FLAGGED).all()
        likeliest = [first.label_set(row)[0] for row in range(len(first))]
        assert np.mean(np.equal(likeliest, [truth[n] for n in first.ids.tolist()])) > 0.7

        final, again = project.sheet(image), project.sheet(image, provisional=True)
        assert (final.status == Status.AUTO).any() == cross_fitted
        assert not final.provisional
        assert not again.provisional
        np.testing.assert_array_equal(again.status, final.status)
