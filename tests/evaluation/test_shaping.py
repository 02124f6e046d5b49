import numpy as np

from napari_mrhcp.core import worker
from napari_mrhcp.evaluation import shaping
from napari_mrhcp.evaluation.sample import HeldOutSample
from tests.simulated import SCORING, simulate

RELATIONS = shaping.ClassRelations(risks=(0, 1, 1, 2, 2, 2), pairs=((2, 3),))


def hinge_beside_torchs_own():
    import torch

    from napari_mrhcp.classifier.hinge import hinge_loss

    logits, truth = torch.randn(50, 4), torch.randint(4, (50,))
    theirs = 4 * torch.nn.functional.multi_margin_loss(logits, truth, margin=5)
    return float(hinge_loss(logits, truth, 5 * (1 - torch.eye(4)))), float(theirs)


def test_the_loss_agrees_with_torchs_where_all_margins_are_equal():
    ours, theirs = worker.run("tests.evaluation.test_shaping:hinge_beside_torchs_own")
    assert abs(ours - theirs) < 1e-4


def test_the_margin_tables():
    p = simulate(np.random.default_rng(0))[0].probabilities
    low = {rule: RELATIONS.margins(rule, p) == shaping.LOW for rule in RELATIONS.rules}
    assert low["size-by-risk"].sum(axis=1).tolist() == [0, 2, 2, 3, 3, 3]
    assert low["size-by-risk"][1, 0]
    assert low["one-risk"].sum(axis=1).tolist() == [0, 1, 1, 2, 2, 2]
    assert np.argwhere(RELATIONS.margins("no-confusable", p) == 5).tolist() == [[2, 3], [3, 2]]
    assert shaping.ClassRelations((None, 1), ()).rules == []


def test_each_table_moves_its_own_measure_and_keeps_the_coverage():
    sample = HeldOutSample(*simulate(np.random.default_rng(0), 60), SCORING, (), ())
    plain, ordered, unmixed, apart = heads = shaping.compare_heads(sample, RELATIONS, 0.98)
    assert all(abs(head.coverage - 0.98) < 0.01 for head in heads)
    assert ordered.size_by_risk[0] < ordered.size_by_risk[1] < ordered.size_by_risk[2]
    assert unmixed.mixed_risk_share < plain.mixed_risk_share
    assert apart.confusable_share < plain.confusable_share / 2
