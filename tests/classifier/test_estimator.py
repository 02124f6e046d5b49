import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from napari_mrhcp import Flag, MRHCPClassifier

GROUPS = {"round": [0, 6, 8, 9], "straight": [1, 4, 7], "curly": [2, 3, 5]}
X, Y = load_digits(return_X_y=True)
X, Y = (each[np.random.default_rng(0).permutation(len(Y))] for each in (X / 16, Y))


def splits(count):
    for seed in range(count):
        yield np.array_split(200 + np.random.default_rng(seed).permutation(len(Y) - 200), [400])


@pytest.mark.parametrize(
    "base",
    [LogisticRegression(), RandomForestClassifier(30, random_state=0), KNeighborsClassifier(15)],
    ids=type,
)
@pytest.mark.parametrize("morphology", [None, range(18, 30)], ids=["plain", "morphology"])
def test_coverage_holds_on_digits(base, morphology):
    model = MRHCPClassifier(base, GROUPS, coverage=0.9, morphology=morphology).fit(X[:200], Y[:200])
    covered, sizes = [], []
    for known, new in splits(10):
        sets = model.conformalize(X[known], Y[known]).predict_set(X[new])
        covered.append(sets[np.arange(len(new)), Y[new]].mean())
        sizes.append(sets.sum(axis=1).mean())
    assert 0.89 <= np.mean(covered) < 0.97 and np.mean(sizes) < 2


@pytest.mark.parametrize("in_hand", [False, True], ids=["new rows", "the rows in hand"])
def test_the_error_limit_holds_on_digits(in_hand):
    model, errors = MRHCPClassifier(groups=GROUPS, max_error=0.03).fit(X[:200], Y[:200]), []
    for known, new in splits(60):
        model.conformalize(X[known], Y[known], X_unlabelled=X[new] if in_hand else None)
        errors.append((model.predict(X[new]) != Y[new])[model.predict_accepted(X[new])].mean())
    assert 0.02 < np.mean(errors) < 0.03 + 2 * np.std(errors) / np.sqrt(60)


def test_it_survives_clone_and_works_at_either_end_of_a_pipeline():
    model = MRHCPClassifier(LogisticRegression(), GROUPS, coverage=0.9)
    outer = clone(make_pipeline(StandardScaler(), model)).fit(X[:600], Y[:600])
    inner = clone(model).set_params(estimator=make_pipeline(StandardScaler(), LogisticRegression()))
    inner.fit(X[:600], Y[:600]).conformalize(X[600:900], Y[600:900])
    outer[-1].conformalize(outer[:-1].transform(X[600:900]), Y[600:900])
    assert outer.score(X[900:], Y[900:]) > 0.9
    sets = outer[-1].predict_set(outer[:-1].transform(X[900:]))
    np.testing.assert_array_equal(sets, inner.predict_set(X[900:]))
    assert not hasattr(model.estimator, "classes_")


def test_names_tables_and_classes_outside_any_group():
    table, names = pd.DataFrame(X).add_prefix("p"), np.array(list("abcdefghij"))[Y]
    model = MRHCPClassifier(groups={"round": ["a", "g"]}, morphology=["p20", "p21"])
    model.fit(table[:600], names[:600]).conformalize(table[600:900], names[600:900])
    found = model.explain(table[900:])
    assert model.groups_[:2] == ["round", "b"]
    assert np.mean((model.classes_[found.sets.argmax(1)] == names[900:])[found.accepted]) > 0.9
    assert set(found.flags) <= {Flag.NONE, Flag.AMBIGUOUS}


def test_a_detector_that_knows_the_group_makes_sets_smaller():
    model = MRHCPClassifier(groups=GROUPS, coverage=0.97).fit(X[:60], Y[:60])
    scores = np.array([[y in members for members in GROUPS.values()] for y in Y], float)
    alone = model.conformalize(X[60:900], Y[60:900]).predict_set(X[900:])
    model.conformalize(X[60:900], Y[60:900], detector_scores=scores[60:900])
    assert model.predict_set(X[900:], scores[900:]).sum() < 0.9 * alone.sum()


def test_misuse_is_named():
    with pytest.raises(ValueError, match="groups must name each class"):
        MRHCPClassifier(groups={"a": [0, 11]}).fit(X[:99], Y[:99])
    model = MRHCPClassifier().fit(X[:99], Y[:99])
    with pytest.raises(NotFittedError, match="conformalize"):
        model.predict_set(X)
    with pytest.raises(ValueError, match="15 labelled"):
        model.conformalize(X[99:], Y[99:], subjects=Y[99:])


def test_it_imports_no_torch_qt_or_store():
    code = (
        "import sys; from napari_mrhcp import MRHCPClassifier; "
        "print(*{'torch', 'qtpy', 'napari', 'napari_mrhcp.store'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()
