"""An image's stored instances, from the cache. Reading them from the store is 20 times slower."""

import json
import zlib

import numpy as np

from napari_mrhcp.store import history, images, instances
from napari_mrhcp.store.cache import Cache
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.instances import INSTANCE_DTYPE, State, StoredInstances

_LAYOUT = str(zlib.crc32(f"{INSTANCE_DTYPE}{[*State]}".encode()))
_KEPT = State.PRESENT, State.DELETED, State.PROBE
_FEWEST_TO_CACHE = 8  # fewer are read from the store as quickly
_INSTANCE_FIELDS = json.dumps([f"instances.{name}" for name in history.REVERSIBLE["instances"]])
# By the whole key of `changes`, so that a step over many images costs each only its own rows.
_CHANGED = """
    SELECT target FROM history h CROSS JOIN json_each(?2) name CROSS JOIN changes
    ON entry = h.id AND field = name.value AND target BETWEEN ?3 AND ?4 WHERE h.id > ?1 LIMIT ?5
"""


def cached(db: Database, cache: Cache, image: int, *states: State) -> StoredInstances:
    """Equal to `instances.of_image`, for present and deleted instances and probes."""
    if db.in_transaction:  # the image's revision moves only when that ends
        return instances.of_image(db, image, *states)
    slot = cache.get("stored", {image: _LAYOUT}).get(image)
    rows = slot["rows"].view(INSTANCE_DTYPE) if slot else np.empty(0, INSTANCE_DTYPE)
    if not slot or slot["revision"] < images.revision(db, image):
        now = history.last_entry(db)  # no older entry need be looked at again
        rows = _updated(db, image, rows, int(slot["revision"]) if slot else 0)
        if len(rows) >= _FEWEST_TO_CACHE:
            arrays = {"revision": np.array(now), "rows": rows.view(np.uint8)}
            cache.put("stored", [(image, _LAYOUT, arrays)])
    return rows.compress(np.any([rows["state"] == s for s in states or [State.PRESENT]], axis=0))


def _updated(db: Database, image: int, old: StoredInstances, revision: int) -> StoredInstances:
    """Where little has happened since, only that is read."""
    most = len(old) // 4
    if not most or history.last_entry(db) - revision > most:
        return instances.of_image(db, image, *_KEPT)
    [(first, last)] = db.read("SELECT min(id), max(id) FROM instances WHERE image = ?", image)
    touched = [n for (n,) in db.read(_CHANGED, revision, _INSTANCE_FIELDS, first, last, most)]
    if len(touched) == most or db.read(_CHANGED, revision, '["images.bar_rows"]', image, image, 1):
        return instances.of_image(db, image, *_KEPT)
    added = db.read(
        "SELECT id FROM instances WHERE image = ? AND id > ?", image, int(old["id"][-1])
    )
    new = instances.by_id(db, [*touched, *(number for (number,) in added)])
    new = new[(new["image"] == image) & np.isin(new["state"], _KEPT)]
    rows = np.concatenate([old.compress(~np.isin(old["id"], touched)), new])
    return rows.take(np.argsort(rows["id"], kind="stable"))
