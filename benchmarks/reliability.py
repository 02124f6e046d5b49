"""How well separability, prior bias and adequacy predict a class's F1, and its need for correction.

A row is one class under one cap on the training labels. F1 is out of fold, on all the labels. A
class needs correction if reweighting to the true shares raises its F1.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, roc_curve
from statsmodels.formula.api import ols
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.stats.anova import anova_lm

from benchmarks.acceptance import Judged, fit
from benchmarks.common import parser
from benchmarks.labelled import Labelled, load
from benchmarks.methods import sample_of
from napari_mrhcp.evaluation import metrics, priors, reliability
from napari_mrhcp.evaluation.sampling import capped
from napari_mrhcp.features.spec import choose_spec

CAPS = (16, 32, 64, 128, 256, 1024)
PREDICTORS = ["separability", "prior_bias", "adequacy"]


def study(data: Labelled, caps: Sequence[int], cache: Path | None) -> list[dict]:
    spec = choose_spec("default", data.samples)
    features, truth, rows = data.features(spec, cache), data.y, []
    classes = len(data.classes)
    shares = np.bincount(truth, minlength=classes) / len(truth)
    for cap in caps:
        kept = capped(truth, np.zeros(len(truth), bool), cap)
        model = fit(data, features, np.where(kept, truth, -1))
        sample, vectors = (
            sample_of(data, model, Judged.of(model, features, truth)),
            model.embed(features),
        )
        examples = reliability.Examples(vectors, truth, sample.units)
        found = reliability.rate(sample, examples, np.bincount(truth[kept], minlength=classes))
        p = sample.predictions.probabilities
        corrected = priors.reweighted(p, priors.weights_towards(p, shares))
        after = metrics.f1_scores(metrics.confusion(truth, corrected.argmax(axis=1), classes))
        rows += [
            rating.model_dump() | {"set": data.name, "gain": f1 - rating.f1}
            for rating, f1 in zip(found.classes, after, strict=True)
        ]
    return rows


def analyse(table: pd.DataFrame) -> None:
    linear = ols(f"f1 ~ {' + '.join(PREDICTORS)}", table).fit()
    smooth = BSplines(table[PREDICTORS], df=[5] * 3, degree=[3] * 3)
    gam = GLMGam.from_formula("f1 ~ 1", table, smoother=smooth, alpha=[1e-3] * 3).fit()
    explained = 1 - (table.f1 - gam.fittedvalues).var() / table.f1.var()
    needed = table.gain > 0
    print(f"{len(table)} rows. R²: linear {linear.rsquared:.2f}, GAM {explained:.2f}")
    print(f"Correction raises F1 in {needed.mean():.0%} of them")
    for name in PREDICTORS:
        quartile = pd.qcut(table[name], 4, labels=False, duplicates="drop")
        anova = anova_lm(ols("f1 ~ C(quartile)", table.assign(quartile=quartile)).fit())
        sign = 1 if name == "prior_bias" else -1
        false, true, cuts = roc_curve(needed, sign * table[name])
        print(
            f"{name:13} r {table.f1.corr(table[name]):+.2f}  slope {linear.params[name]:+.3f}"
            f" (p {linear.pvalues[name]:.1g})  η² {anova.sum_sq.iloc[0] / anova.sum_sq.sum():.2f}"
            f"  AUC {roc_auc_score(needed, sign * table[name]):.2f}"
            f" at {sign * cuts[np.argmax(true - false)]:.2f}"
        )
    for cuts in reliability.SEPARABILITY_CUTS, (0.3, 0.5):
        tiers = table.f1.groupby(pd.cut(table.separability, [-1, *cuts, 2]), observed=True)
        print(tiers.describe(percentiles=[0.1, 0.5]).round(2)[["count", "10%", "50%"]])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--cache", type=Path, help="a folder in which to keep features")
    arguments.add_argument("--sets", nargs="+", default=["leukocytes", "rbc"])
    arguments.add_argument("--caps", type=int, nargs="+", default=CAPS)
    options = arguments.parse_args()
    sets = (load(options.data / name) for name in options.sets)
    rows = (row for data in sets for row in study(data, options.caps, options.cache))
    analyse(pd.DataFrame(rows).dropna())


if __name__ == "__main__":
    main()
