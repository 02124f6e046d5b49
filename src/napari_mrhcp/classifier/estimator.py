"""MR-HCP on plain arrays, around any scikit-learn classifier."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils import _safe_indexing, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from napari_mrhcp.classifier.prototypes import Prototypes
from napari_mrhcp.conformal.acceptance import FEWEST_FORECAST_UNITS, Acceptance, accept
from napari_mrhcp.conformal.calibration import (
    UNKNOWN,
    UNLABELLED,
    Goal,
    calibrate,
    calibrate_forecast,
)
from napari_mrhcp.core.predictions import Predictions, Scoring


class MRHCPClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Morphology-regularised hierarchical conformal prediction around a classifier.

    Call `fit`, then `conformalize` with other rows, then `predict_set` or `predict_accepted`.

    Parameters
    ----------
    estimator : classifier, optional
        Any that has `predict_proba`. It is cloned. Default: a logistic regression.
    groups : dict, optional
        The classes of each group, such as `{"round": [0, 6]}`. A class that is in none is a group
        of its own.
    coverage : float, optional
        The least share of sets that hold the true class. Every singleton is then accepted.
    max_error : float, optional
        Instead of `coverage`: the most that may be wrong among the accepted rows. Default: 0.05.
    confidence : float, optional
        How sure it must be that `max_error` holds. Default: it holds on average.
    morphology : list of int or str, optional
        The columns of `X` on which a row's Mahalanobis distance to each class is measured.
    lam : float
        λ, the weight of that distance in the nonconformity score.
    eta : float
        η, the weight of a detector's group scores in the gate, where they are given.
    method : str
        "mrhcp", or one of the methods that it is compared with, such as "lac" or "aps".
    random_state : int
        It seeds the breaking of ties.

    Attributes
    ----------
    classes_ : array
        The class of each column of the probabilities and the sets.
    groups_ : list
        The group of each column of a detector's scores: those of `groups`, then the lone classes.
    estimator_ : classifier
        The fitted clone.
    calibration_ : Calibration
        The thresholds.
    """

    def __init__(
        self,
        estimator: Any = None,
        groups: Mapping[Hashable, Sequence[Hashable]] | None = None,
        *,
        coverage: float | None = None,
        max_error: float | None = None,
        confidence: float | None = None,
        morphology: Sequence[int | str] | None = None,
        lam: float = 0.05,
        eta: float = 0.5,
        method: str = "mrhcp",
        random_state: int = 0,
    ) -> None:
        self.estimator, self.groups, self.morphology = estimator, groups, morphology
        self.coverage, self.max_error, self.confidence = coverage, max_error, confidence
        self.lam, self.eta, self.method, self.random_state = lam, eta, method, random_state

    def fit(self, X: Any, y: ArrayLike, **fit_params: Any) -> Self:
        """Fit the classifier and each class's prototype. `fit_params` go to the classifier."""
        self._goal()
        self.__dict__.pop("calibration_", None)
        base = LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator
        self.estimator_ = clone(base).fit(X, y, **fit_params)
        self.classes_ = np.asarray(self.estimator_.classes_)
        self.n_features_in_ = getattr(self.estimator_, "n_features_in_", None)
        named = [(c, name) for name, members in (self.groups or {}).items() for c in members]
        if len(group := dict(named)) < len(named) or group.keys() - set(self.classes_.tolist()):
            raise ValueError(f"groups must name each class at most once, of {self.classes_}.")
        alone = [c for c in self.classes_.tolist() if c not in group]
        self.groups_ = [*(self.groups or {}), *alone]
        self.group_of_ = tuple(
            self.groups_.index(group[c]) if c in group else len(self.groups or ()) + alone.index(c)
            for c in self.classes_.tolist()
        )
        if self.morphology is not None:
            self.prototypes_ = Prototypes.fit(self._shape(X), self._columns(y), len(self.classes_))
        return self

    def conformalize(
        self,
        X: Any,
        y: ArrayLike,
        *,
        detector_scores: ArrayLike | None = None,
        subjects: ArrayLike | None = None,
        X_unlabelled: Any = None,
        detector_scores_unlabelled: ArrayLike | None = None,
    ) -> Self:
        """Choose thresholds on labelled rows that `fit` did not see.

        Parameters
        ----------
        detector_scores : (n, groups) array, optional
            A detector's probability for each of `groups_`. Give them when predicting, too.
        subjects : (n,) array, optional
            Each row's image or subject, if the thresholds are for rows of other ones. Too few to
            stand for others are an error.
        X_unlabelled, detector_scores_unlabelled : optional
            The rows to be labelled, if `X` is a random sample drawn from among them. `max_error`
            then holds for these very rows, however their images differ.
        """
        check_consistent_length(X, y, subjects)
        found, columns = self._predictions(X, detector_scores), self._columns(y)
        lam = self.lam * (self.morphology is not None)
        scoring = Scoring(self.group_of_, lam, self.eta * (detector_scores is not None))
        if X_unlabelled is not None:
            others = self._predictions(X_unlabelled, detector_scores_unlabelled)
            found = Predictions.join([found, others])
            columns = np.append(columns, np.full(len(others), UNLABELLED))
        if X_unlabelled is not None or subjects is None:
            self.calibration_ = calibrate(found, columns, scoring, self._goal())
        elif fitted := calibrate_forecast(
            found, columns, np.asarray(subjects), scoring, self._goal()
        ):
            self.calibration_ = fitted
        else:
            raise ValueError(
                f"A limit for other subjects takes {FEWEST_FORECAST_UNITS} labelled ones. With "
                "fewer, label a random sample of the rows in hand, and give X_unlabelled."
            )
        return self

    def predict_proba(self, X: Any) -> NDArray[np.floating]:
        """(n, classes): the classifier's probabilities."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    def predict(self, X: Any) -> NDArray:
        """(n,): the likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_set(self, X: Any, detector_scores: ArrayLike | None = None) -> NDArray[np.bool_]:
        """(n, classes): each row's label set, in the order of `classes_`."""
        return self.explain(X, detector_scores).sets

    def predict_accepted(
        self, X: Any, detector_scores: ArrayLike | None = None
    ) -> NDArray[np.bool_]:
        """(n,): the rows whose set has one member that may be accepted with no review."""
        return self.explain(X, detector_scores).accepted

    def explain(self, X: Any, detector_scores: ArrayLike | None = None) -> Acceptance:
        """Each row's set, the `Flag` that says why it is not accepted, and its uncertainty."""
        check_is_fitted(self, "calibration_", msg="Call fit and then conformalize first.")
        return accept(self.calibration_, self._predictions(X, detector_scores))

    def _goal(self) -> Goal:
        names = "coverage", "max_error", "confidence", "method"
        return Goal(**{name: getattr(self, name) for name in names})

    def _columns(self, y: ArrayLike) -> NDArray[np.intp]:
        known = {label: column for column, label in enumerate(self.classes_.tolist())}
        return np.array([known.get(label, UNKNOWN) for label in column_or_1d(y).tolist()], int)

    def _shape(self, X: Any) -> NDArray[np.float64]:
        table = np.asarray(X) if isinstance(X, list) else X
        return np.asarray(_safe_indexing(table, list(self.morphology or ()), axis=1), float)

    def _predictions(self, X: Any, detector_scores: ArrayLike | None) -> Predictions:
        p = self.predict_proba(X)
        detector = np.full((len(p), len(self.groups_)), np.nan, np.float32)
        if detector_scores is not None:
            detector[:] = np.reshape(detector_scores, detector.shape)
        far = 0 * p if self.morphology is None else self.prototypes_.distances(self._shape(X))
        ties = np.random.default_rng([self.random_state, len(p)]).random(len(p), np.float32)
        return Predictions(p, far.clip(max=1), detector, 0 * ties, ties, np.ones(len(p), bool))
