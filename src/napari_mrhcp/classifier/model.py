"""A fitted model: scores for instances, and a word on whether an image is familiar."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from threadpoolctl import ThreadpoolController

from napari_mrhcp.classifier import storage
from napari_mrhcp.classifier.blend import Blend, with_doubt
from napari_mrhcp.classifier.context import Crowd
from napari_mrhcp.classifier.ensemble import Ensemble
from napari_mrhcp.classifier.field import Field
from napari_mrhcp.classifier.guard import Familiarity, Guard
from napari_mrhcp.classifier.projection import Projection
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.scores import Scores, Scoring
from napari_mrhcp.features.spec import FeatureSpec

_BATCH = 4000


class Model(storage.Part):
    format: Literal[1] = 1
    spec: FeatureSpec
    scoring: Scoring
    alphas: tuple[float, float] | None = None
    """The reference recipe's α for groups and for classes."""
    ensemble: Ensemble
    blend: Blend
    spent: tuple[int, ...]
    """The folds whose labels shaped their own scores, and so cannot calibrate."""
    compact: Projection
    guard: Guard

    @property
    def by_regions(self) -> bool:
        """There were too few subjects or images to keep apart, so the promise is for those only."""
        return self.ensemble.folds.level != "unit"

    def save(self, folder: Path) -> None:
        storage.write(self, folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            model = storage.read(cls, folder)
            model._try_out()
        except Exception as error:
            raise MrhcpError(
                f"{folder}: this model is damaged or from a newer version. Train or import another."
            ) from error
        return model

    def score(
        self,
        fields: Sequence[Field],
        progress: Progress = silent,
        rows: Sequence[NDArray] | None = None,
    ) -> list[Scores]:
        """Out of fold where the model learnt from the unit, else from all its folds together.

        With `rows`, only those of each field are scored.
        """
        found: list[Scores] = []
        for batch in _batches(fields):
            done = len(found)

            def report(*_: object, done: int = done) -> None:
                progress("Classifying objects", done / len(fields))

            crowd = Crowd(self.spec, batch)
            wanted = [np.arange(len(field)) for field in batch]
            if rows is not None:
                wanted = [own[chosen] for own, chosen in zip(wanted, rows[done:], strict=False)]
            flat = np.concatenate(
                [own + start for own, start in zip(wanted, crowd.starts, strict=False)]
            )
            with one_blas_thread():
                scores = self.conclude(crowd, flat, self.ensemble.opinions(crowd, flat, report))
            stops = np.cumsum([len(own) for own in wanted])
            found += [
                scores[stop - len(own) : stop] for own, stop in zip(wanted, stops, strict=True)
            ]
        return found

    def conclude(self, crowd: Crowd, rows: NDArray, opinions: NDArray) -> Scores:
        """The scores of some rows, from the ensemble's opinions on them."""
        fold = self.ensemble.fold_of(crowd)[rows]
        says = self.ensemble.says(fold).T[:, :, None]
        members, descriptors = self.ensemble.members, crowd.descriptors[rows]
        distances = (says * [each.prototypes.distances(descriptors) for each in members]).sum(
            axis=0
        )
        probabilities = softmax(self.blend.logits(opinions), axis=1)
        if self.spec.recipe == "default":
            probabilities = with_doubt(probabilities, distances, len(self.ensemble.folds.fold_of))
        return Scores(
            probabilities=probabilities.astype(np.float32),
            morphology=distances.clip(max=1).astype(np.float32),
            detector=crowd.column("detector")[rows],
            intensity=crowd.handmade[rows, self.spec.names.index("image_intensity")],
            draw=crowd.column("draw")[rows],
            held_out=~np.isin(fold, self.spent),
        )

    def familiarity(self, fields: Sequence[Field]) -> list[Familiarity]:
        return [self.guard.judge(self.spec, field) for field in fields]

    def embed(self, field: Field) -> NDArray[np.float32]:
        """(n, at most 32): vectors in which objects that look alike lie close."""
        return self.compact(self.ensemble.looks(self.spec, field))

    def _try_out(self) -> None:
        """Parts that do not fit together fail here, and not in the middle of a user's work."""
        features, groups = np.ones((1, self.spec.width), np.float32), max(self.scoring.group_of) + 1
        field = Field(
            key="",
            unit="",
            shape=(1, 1),
            pixel_size_um=None,
            centres=np.zeros((1, 2)),
            features=features,
            detector=np.ones((1, groups), np.float32),
            draw=np.zeros(1, np.float32),
            targets=np.full(1, -1),
            calibrates=np.zeros(1, bool),
            familiar=False,
            load=lambda: (Plane(np.zeros((1, 1), np.uint8)), [Outline.of_box(0, 0, 1, 1)]),
        )
        (scores,) = self.score([field])
        self.familiarity([field])
        self.embed(field)
        probabilities = scores.probabilities[0]
        if len(probabilities) != len(self.scoring.group_of) or not np.isfinite(probabilities).all():
            raise ValueError("it gives no probability for each class")


def one_blas_thread() -> AbstractContextManager[object]:
    """More would fight the folds or the child process for the cores, and spin on afterwards."""
    return _pools().limit(limits=1, user_api="blas")


_pools = cache(ThreadpoolController)


def _batches(fields: Sequence[Field]) -> Iterator[Sequence[Field]]:
    start = count = 0
    for stop, field in enumerate(fields, 1):
        count += len(field)
        if count >= _BATCH or stop == len(fields):
            yield fields[start:stop]
            start, count = stop, 0
