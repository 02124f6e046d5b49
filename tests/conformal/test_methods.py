"""Each method against another implementation, and its coverage in simulation."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from crepes import ConformalClassifier
from mapie.classification import SplitConformalClassifier
from mapie.conformity_scores import RAPSConformityScore
from sklearn.base import BaseEstimator, ClassifierMixin

from napari_mrhcp.conformal import hcc, nonconformity
from napari_mrhcp.conformal.acceptance import accept
from napari_mrhcp.conformal.calibration import Goal, calibrate
from napari_mrhcp.conformal.methods import METHODS
from napari_mrhcp.conformal.thresholds import quantile
from napari_mrhcp.core.predictions import Scoring
from tests.simulated import SCORING, scores_of, simulate


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose features are its probabilities."""

    def fit(self, x, y):
        self.classes_, self.n_features_in_ = np.unique(y), x.shape[1]
        return self

    def predict_proba(self, x):
        return x.astype(float)

    def predict(self, x):
        return x.argmax(axis=1)


def with_mapies_draws(scores):
    return replace(scores, tie_breaker=np.random.RandomState(0).uniform(size=len(scores)))


def mapie(score, scores, truth):
    estimator = Given().fit(scores.probabilities, truth)
    peer = SplitConformalClassifier(estimator, 0.9, score, random_state=0)
    return peer.conformalize(scores.probabilities, truth)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return *simulate(rng), simulate(rng)[0]


def test_split_agrees_with_mapie(data):
    scores, truth, _, new = data
    ours = calibrate(scores, truth, SCORING, Goal(coverage=0.9, method="lac"))
    theirs = mapie("lac", scores, truth).predict_set(new.probabilities)[1][..., 0]
    assert np.array_equal(accept(ours, new)[0], theirs)


def test_aps_agrees_with_mapie(data):
    scores, truth, _, new = data
    goal = Goal(coverage=0.9, method="aps")
    ours = calibrate(with_mapies_draws(scores), truth, SCORING, goal)
    options = {"include_last_label": "randomized"}
    theirs = mapie("aps", scores, truth).predict_set(new.probabilities, options)[1][..., 0]
    assert np.array_equal(accept(ours, with_mapies_draws(new))[0], theirs)


def test_raps_scores_agree_with_mapie(data):
    """MAPIE tunes the penalty on part of the data, so its scores are compared under ours."""
    scores, truth, _, _ = data
    scores, peer = with_mapies_draws(scores), RAPSConformityScore()
    mass, rank = peer.get_true_label_cumsum_proba(truth, scores.probabilities, np.arange(6))
    mass = mass - (scores.tie_breaker * scores.probabilities[np.arange(len(truth)), truth])[:, None]
    free, penalty = np.array([nonconformity.RAPS_FREE_RANKS]), nonconformity.RAPS_PENALTY
    theirs = np.sort(peer._regularize_conformity_score(free, penalty, mass, rank).ravel())
    for coverage, place in (0.9, 900), (0.99, 990):
        ours = calibrate(scores, truth, SCORING, Goal(coverage=coverage, method="raps"))
        assert ours.thresholds[0][0] == pytest.approx(theirs[place], abs=1e-6)


def crepes_by_category(own, categories, candidates, confidence):
    """(n, categories): which candidates pass the threshold of their column's category."""
    peer = ConformalClassifier().fit(own, bins=categories)
    columns = [
        peer.predict_p(column[:, None], np.full(len(column), c), smoothing=False)
        for c, column in enumerate(candidates.T)
    ]
    return np.hstack(columns) > 1 - confidence


def test_mondrian_agrees_with_crepes(data):
    scores, truth, _, new = data
    ours = calibrate(scores, truth, SCORING, Goal(coverage=0.905, method="mondrian"))
    own = 1 - scores.probabilities.astype(float)[np.arange(len(truth)), truth]
    theirs = crepes_by_category(own, truth, 1 - new.probabilities.astype(float), 0.905)
    assert np.array_equal(accept(ours, new)[0], theirs)


def test_the_published_method_is_two_mondrian_stages_and_two_fallbacks(data):
    scores, truth, _, new = data
    group_of, index = np.array(SCORING.group_of), np.arange(len(truth))

    def stages(s):
        p = s.probabilities.astype(float)
        return 1 - p @ np.eye(3)[group_of], 1 - p + SCORING.lam * s.morphology

    (gate, fine), (new_gate, new_fine) = stages(scores), stages(new)
    kept = crepes_by_category(gate[index, group_of[truth]], group_of[truth], new_gate, 0.8999)
    fitting = crepes_by_category(fine[index, truth], truth, new_fine, 0.8499)
    expected = np.zeros_like(fitting)
    for row, p in enumerate(new.probabilities):
        for group in np.flatnonzero(kept[row]) if kept[row].any() else [new_gate[row].argmin()]:
            members = np.flatnonzero(group_of == group)
            passed = members[fitting[row, members]]
            expected[row, passed if len(passed) else members[p[members].argmax()]] = True
    ours = calibrate(scores, truth, SCORING, Goal(as_published=(0.1001, 0.1501)))
    found = accept(ours, new)
    sets, accepted = found.sets, found.accepted
    assert not kept.any(axis=1).all()
    assert np.array_equal(sets, expected)
    assert np.array_equal(accepted, sets.sum(axis=1) == 1)


@pytest.mark.parametrize("group_of", [(0, 0, 1, 1, 1, 2), (0, 0, 1, 1, 2, 2), (0, 1, 2, 3, 4, 5)])
def test_hcc_agrees_with_a_search_of_every_set_of_nodes(data, group_of):
    scores, truth, _, new = data
    groups = {tuple(c for c in range(6) if group_of[c] == g) for g in group_of}
    nodes = sorted(groups | {(c,) for c in range(6)})
    subsets = (s for size in range(1, 7) for s in combinations(nodes, size))
    covers = [s for s in subsets if sorted(c for node in s for c in node) == list(range(6))]
    thresholds = []
    for cover in covers:
        pairs = zip(scores.probabilities.astype(float), truth, strict=True)
        own = sorted(1 - p[list(next(n for n in cover if y in n))].sum() for p, y in pairs)
        thresholds.append(own[int(np.ceil(1001 * (1 - 0.1 / len(covers)))) - 1])

    def cost(chosen):
        return len(chosen) + hcc.LEAF_COST * sum(map(len, chosen))

    ours = calibrate(scores, truth, Scoring(group_of), Goal(coverage=0.9, method="hcc"))
    for p, found in zip(new.probabilities[:200].astype(float), accept(ours, new)[0], strict=False):
        options = [[tuple(range(6))]] + [
            [node for node in cover if 1 - p[list(node)].sum() <= threshold]
            for cover, threshold in zip(covers, thresholds, strict=True)
        ]
        lowest = min(cost(option) for option in options if option)
        cheapest = [sorted(sum(option, ())) for option in options if cost(option) == lowest]
        assert np.flatnonzero(found).tolist() in cheapest


GOALS = [Goal(coverage=0.9, method=method) for method in METHODS]
GOALS += [Goal(coverage=0.9, bins=3), Goal(as_published=(0.04, 0.06), bins=2)]


@pytest.mark.parametrize("goal", GOALS, ids=lambda goal: f"{goal.method}-{goal.bins}")
@pytest.mark.parametrize("tied", [False, True], ids=["distinct", "tied"])
def test_coverage_holds(goal, tied):
    rng, covered = np.random.default_rng(1), []
    for _ in range(150):
        scores, truth, _ = simulate(rng, images=8, each=50)
        if tied:
            coarse = np.round(scores.probabilities * 3) + 0.1
            scores = scores_of(coarse / coarse.sum(axis=1, keepdims=True), rng)
        fitted = calibrate(scores[:150], truth[:150], SCORING, goal)
        covered.append(accept(fitted, scores[150:]).sets[np.arange(250), truth[150:]].mean())
    assert np.mean(covered) >= 0.893
    if goal.method in ("lac", "aps", "raps", "morphology"):
        assert np.mean(covered) <= 0.912


def test_a_quantile_is_infinite_until_there_are_enough_scores():
    for alpha in 0.02, 0.05, 0.1, 0.3:
        enough = int(np.ceil(1 / alpha - 1 - 1e-9))
        assert quantile(np.arange(enough), alpha) == enough - 1
        assert quantile(np.arange(enough - 1), alpha) == np.inf


def test_the_detector_moves_the_gate_only_where_it_spoke(data):
    scores = data[0][:2]
    detector = np.array([[0, 0, 1], [np.nan] * 3], np.float32)
    plain = nonconformity.gate(nonconformity.ScoreInputs(scores, SCORING))
    rows = nonconformity.ScoreInputs(replace(scores, detector=detector), replace(SCORING, eta=0.4))
    fused = nonconformity.gate(rows)
    assert fused[5, 0] == pytest.approx(0.6 * plain[5, 0])
    assert np.array_equal(fused[:, 1], plain[:, 1])
