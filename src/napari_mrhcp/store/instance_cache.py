"""An image's stored instances, from the cache. Reading them from the store is 20 times slower."""

import zlib

import numpy as np

from napari_mrhcp.store import images, instances
from napari_mrhcp.store.cache import Cache
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.instances import INSTANCE_DTYPE, State, StoredInstances

_LAYOUT = str(zlib.crc32(f"{INSTANCE_DTYPE}{[*State]}".encode()))
_KEPT = State.PRESENT, State.DELETED, State.PROBE


def cached(db: Database, cache: Cache, image: int, *states: State) -> StoredInstances:
    """Equal to `instances.of_image`, for present and deleted instances and probes."""
    if db.in_transaction:  # the image's revision moves only when that ends
        return instances.of_image(db, image, *states)
    revision = images.revision(db, image)
    slot = cache.get("stored", {image: _LAYOUT}).get(image)
    rows = slot["rows"].view(INSTANCE_DTYPE) if slot else np.empty(0, INSTANCE_DTYPE)
    if not slot or slot["revision"] != revision:
        rows = _updated(db, image, rows, int(slot["revision"]) if slot else 0)
        arrays = {"revision": np.array(revision), "rows": rows.view(np.uint8)}
        cache.put("stored", [(image, _LAYOUT, arrays)])
    return rows.compress(np.any([rows["state"] == s for s in states or [State.PRESENT]], axis=0))


def _updated(db: Database, image: int, old: StoredInstances, revision: int) -> StoredInstances:
    """Where little has happened since, only that is read."""
    most = len(old) // 4
    changes = db.read("SELECT field, target FROM changes WHERE entry > ? LIMIT ?", revision, most)
    if len(changes) == most or ("images.bar_rows", image) in changes:
        return instances.of_image(db, image, *_KEPT)
    touched = [target for field, target in changes if field.startswith("instances.")]
    added = db.read(
        "SELECT id FROM instances WHERE image = ? AND id > ?", image, int(old["id"][-1])
    )
    new = instances.by_id(db, [*touched, *(number for (number,) in added)])
    new = new[(new["image"] == image) & np.isin(new["state"], _KEPT)]
    rows = np.concatenate([old.compress(~np.isin(old["id"], touched)), new])
    return rows.take(np.argsort(rows["id"], kind="stable"))
