"""Synthetic scores with a known truth, for the tests of the statistics."""

import numpy as np
from scipy.special import softmax

from napari_mrhcp.core.predictions import Predictions, Scoring

SCORING = Scoring((0, 0, 1, 1, 1, 2), lam=0.05)
PRIOR = np.array([0.42, 0.25, 0.15, 0.1, 0.06, 0.02])
CENTRES = 2.2 * np.eye(6) + 1.5 * np.eye(6)[[0, 0, 2, 2, 2, 5]]


def scores_of(probabilities, rng, morphology=None):
    n = len(probabilities)
    return Predictions(
        probabilities.astype(np.float32),
        (np.zeros_like(probabilities) if morphology is None else morphology).astype(np.float32),
        np.full((n, 3), np.nan, np.float32),
        rng.random(n, np.float32),
        rng.random(n, np.float32),
        np.ones(n, bool),
    )


def simulate(rng, images=20, each=50, unevenness=0.0, prior=PRIOR):
    """Predictions, truth and units. With `unevenness`, some images are noisier than others."""
    units = np.repeat(np.arange(images), each)
    truth = rng.choice(len(prior), len(units), p=prior)
    noise = np.exp(unevenness * rng.normal(size=images))[units, None]
    features = CENTRES[truth] + noise * rng.normal(size=(len(units), 6))
    distances = ((features[:, None] - CENTRES) ** 2).sum(axis=2)
    prototypes = CENTRES + np.random.default_rng(0).normal(0, 0.2, CENTRES.shape)
    morphology = (((features[:, None] - prototypes) ** 2).sum(axis=2) / 12.6).clip(max=1)
    return scores_of(softmax(np.log(PRIOR) - distances / 2, axis=1), rng, morphology), truth, units
