"""What instances look like, as vectors in which those that look alike lie close."""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.features.names import REFERENCE_NAMES
from napari_mrhcp.features.spec import FeatureSpec, choose_spec
from napari_mrhcp.store.cache import Arrays
from napari_mrhcp.workflow.learning import measuring
from napari_mrhcp.workflow.learning.state import Version, load_model, model_version
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.workspace import Workspace

Vectors = NDArray[np.float32]
_IMAGES_FOR_SPEC = 4
_BLOCK = 400
"""The most rows that are clustered at once, which takes their number squared."""


class Embeddings(NamedTuple):
    """A vector for each instance, and the features that they were made from."""

    spec: FeatureSpec
    vectors: Vectors


def embeddings(
    project: Workspace, tables: Sequence[InstanceTable], progress: Progress = silent
) -> Embeddings:
    """A vector for each row of the tables: the model's, or else from the reference descriptors."""
    if not tables:
        return Embeddings(FeatureSpec.model_validate({}), np.empty((0, 2), np.float32))
    model = model_version(project)  # one that the taxonomy has outgrown still sees as well
    spec = model.record.spec if model else _plain_spec(project, tables)
    source = model.record.encoding or model.record.folder if model else spec.key
    stamps = {
        t.image.id: f"{source}:{measuring.stamp(project, (t.image, t.stored))}" for t in tables
    }
    by_image = {table.image.id: table for table in tables}

    def measure(stale: list[int]) -> dict[int, Arrays]:
        found = _measure(project, spec, model, [by_image[image] for image in stale], progress)
        return {image: {"vectors": vectors} for image, vectors in found}

    known = project.cache.through("gallery embeddings", stamps, measure)
    vectors = np.nan_to_num(np.concatenate([known[table.image.id]["vectors"] for table in tables]))
    if model is None:
        from napari_mrhcp.classifier.projection import Projection

        vectors = Projection.fit(vectors, len(REFERENCE_NAMES))(vectors)
    return Embeddings(spec, vectors)


def cached_seriation(project: Workspace, vectors: Vectors, progress: Progress) -> NDArray[np.intp]:
    """`seriation`, cached by order of magnitude so that an image's does not evict the project's."""
    slot = len(str(len(vectors)))
    stamp = f"{vectors.shape}:{zlib.crc32(np.ascontiguousarray(vectors).data)}"
    found = project.cache.through(
        "seriation", {slot: stamp}, lambda _: {slot: {"rows": seriation(vectors, progress)}}
    )
    return found[slot]["rows"]


def seriation(vectors: Vectors, progress: Progress = silent) -> NDArray[np.intp]:
    """The rows in an order in which neighbours look alike.

    They are halved along their main direction until few are left, and those are clustered.
    """
    from scipy.cluster.hierarchy import leaves_list, ward

    done = [np.empty(0, np.intp)]
    waiting = [np.arange(len(vectors))]
    while waiting:
        rows = waiting.pop()
        if len(rows) <= _BLOCK:
            progress("Sorting by similarity", sum(map(len, done)) / max(len(vectors), 1))
            done.append(rows[leaves_list(ward(vectors[rows]))] if len(rows) > 2 else rows)
            continue
        along = principal_plane(vectors[rows])[:, 0]
        cut = np.clip(np.count_nonzero(along < 0), len(rows) // 8, len(rows) * 7 // 8)
        waiting += np.split(rows[np.argsort(along)], [cut])[::-1]
    return np.concatenate(done)


def principal_plane(vectors: Vectors) -> Vectors:
    """(n, 2): the rows along their first two principal components."""
    centred = vectors - vectors.sum(axis=0) / max(len(vectors), 1)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    # An axis has no sign of its own. This one keeps a plot from flipping when rows are added.
    return centred @ (axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]]))


def _plain_spec(project: Workspace, tables: Sequence[InstanceTable]) -> FeatureSpec:
    looked_at = tables[:: -(-len(tables) // _IMAGES_FOR_SPEC)]
    samples = [measuring.sample_of(project, (table.image, table.stored)) for table in looked_at]
    return choose_spec("reference", samples)


def _measure(
    project: Workspace,
    spec: FeatureSpec,
    model: Version | None,
    tables: Sequence[InstanceTable],
    progress: Progress,
) -> Iterator[tuple[int, Vectors]]:
    parts = ((table.image, table.stored) for table in tables)
    for batch, step in measuring.batches(parts, len(tables), progress):
        features = measuring.features_of(project, spec, batch, progress=step)
        vectors = features.log_measurements[:, : len(REFERENCE_NAMES)]
        if model:
            vectors = load_model(project, model).embed(features)
        for (image, _), rows in zip(batch, features.slices, strict=True):
            yield image.id, vectors[rows]
