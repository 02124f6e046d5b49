"""What every model of a project has: predictions for features, and a folder to be kept in."""

import json
import pkgutil
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator
from threadpoolctl import ThreadpoolController

from napari_mrhcp.classifier import storage
from napari_mrhcp.classifier.features import Features, ImageInfo
from napari_mrhcp.classifier.projection import Projection, Scaler
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.predictions import Predictions, Scoring
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.features.spec import FeatureSpec

_KINDS = {
    "default": "recipes:DefaultModel",
    "reference": "recipes:ReferenceModel",
    "study": "study_model:StudyModel",
}
_TABLE_AXES, _EMBEDDING_AXES, _COMPACT_AXES = 96, 160, 32
_TABLE_WEIGHT = 0.7


class Preprocessor(storage.Part):
    """Standardisation and principal components. It sees no label, so it serves every fold."""

    table: Projection
    embeddings: Projection | None
    covariates: Scaler | None = None

    @classmethod
    def fit(cls, features: Features, table: NDArray) -> Self:
        from sklearn.impute import SimpleImputer

        embeddings = None
        if features.spec.network:
            embeddings = Projection.fit(features.embeddings, _EMBEDDING_AXES, whiten=0.3)
        return cls(
            table=Projection.fit(table, _TABLE_AXES),
            embeddings=embeddings,
            covariates=Scaler.fit(
                SimpleImputer(keep_empty_features=True).fit_transform(features.covariates)
            ),
        )

    def __call__(self, table: NDArray, embeddings: NDArray) -> tuple[list[NDArray], NDArray]:
        """The standardised table and embeddings, and the principal components of both."""
        standard = [self.table.scaler(table)]
        reduced = [_TABLE_WEIGHT * standard[0] @ self.table.axes]
        if self.embeddings:
            standard.append(self.embeddings.scaler(embeddings))
            reduced.append(standard[1] @ self.embeddings.axes)
        return standard, np.hstack(reduced)

    def appearance(self, features: Features) -> NDArray:
        """What an object looks like by itself: its measurements, and the network's main axes."""
        if self.embeddings is None:
            return features.measurements
        main_axes = self.embeddings(features.embeddings)[:, :_COMPACT_AXES]
        return np.hstack([features.measurements, main_axes])

    def fit_compact(self, features: Features) -> Projection:
        return Projection.fit(self.appearance(features), _COMPACT_AXES, whiten=0.5)


class Model(storage.Part):
    """A fitted classifier of instances. `model_class` gives the kinds."""

    format: Literal[1, 2] = 2
    kind: str = ""
    spec: FeatureSpec
    scoring: Scoring
    inputs: Preprocessor
    compact: Projection
    prior: storage.Array
    """(classes,): each class's share."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in stored.items() if k != "ensemble"} | stored.get("ensemble", {})

    def predict(self, features: Features, progress: Progress = silent) -> Predictions:
        raise NotImplementedError

    def logits_without_network(self, features: Features) -> NDArray:
        """(n, classes), by the trees alone. They take no embedding, so `features` need none."""
        raise NotImplementedError

    def why_unfamiliar(self, features: Features) -> list[str]:
        """For each image, how it differs from those that a forecast would rest on, or ""."""
        return [""] * len(features.images)

    def embed(self, features: Features) -> NDArray[np.float32]:
        """(n, at most 32): vectors in which objects that look alike lie close."""
        return self.compact(self.inputs.appearance(features))

    def save(self, folder: Path) -> None:
        storage.write(self, folder)

    @staticmethod
    def load(folder: Path) -> "Model":
        try:
            header = json.loads((folder / storage.HEADER).read_bytes())
            model = storage.read(model_class(header.get("kind", header["spec"]["recipe"])), folder)
            model._try_out()
        except Exception as error:
            problem = "this model is damaged or from a newer version. Train or import another."
            raise MrhcpError(problem, path=folder) from error
        return model

    def _try_out(self) -> None:
        """Parts that do not fit together fail here, and not in the middle of a user's work."""
        pixels = Plane(np.zeros((1, 1), np.uint8)), [Outline.of_box(0, 0, 1, 1)]
        covariates = len(self.inputs.covariates.centre) if self.inputs.covariates else 1
        widths = self.spec.width, 2, max(self.scoring.group_of) + 1, covariates
        image = ImageInfo("", "", (1, 1), None, 1, True, lambda: pixels)
        values, centres, detector, known = (np.ones((1, width), np.float32) for width in widths)
        features = Features(self.spec, [image], values, centres, detector, known, centres[:, 0])
        [probabilities] = self.predict(features).probabilities
        self.why_unfamiliar(features)
        self.embed(features)
        if len(probabilities) != len(self.scoring.group_of) or not np.isfinite(probabilities).all():
            raise ValueError("it gives no probability for each class")


def model_class(kind: str) -> Any:
    """The model of a recipe, or with "study" the one that is retrained round by round."""
    return pkgutil.resolve_name(f"{__package__}.{_KINDS[kind]}")


def one_blas_thread() -> AbstractContextManager[object]:
    """More would fight our own threads or the child process for the cores, and spin afterwards."""
    return _pools().limit(limits=1, user_api="blas")


_pools = cache(ThreadpoolController)
