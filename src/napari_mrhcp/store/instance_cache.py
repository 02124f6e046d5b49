"""An image's stored instances, from the cache. Reading them from the store is 20 times slower."""

import json
import zlib
from collections.abc import Sequence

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


def cached(db: Database, cache: Cache, ids: Sequence[int], *states: State) -> list[StoredInstances]:
    """Equal to `instances.of_images`, for present and deleted instances and probes."""
    if db.in_transaction:  # an image's revision moves only when that ends
        return instances.of_images(db, ids, *states)
    slots = cache.get("stored", dict.fromkeys(ids, _LAYOUT))
    known = {image: slot["rows"].view(INSTANCE_DTYPE) for image, slot in slots.items()}
    stale = [image for image in slots if slots[image]["revision"] < images.revision(db, image)]
    if (missing := [image for image in ids if image not in slots]) or stale:
        now = np.array(history.last_entry(db))  # no older entry need be looked at again
        known.update(zip(missing, instances.of_images(db, missing, *_KEPT), strict=True))
        for image in stale:
            known[image] = _updated(db, image, known[image], int(slots[image]["revision"]))
        worth = [image for image in missing + stale if len(known[image]) >= _FEWEST_TO_CACHE]
        cache.put(
            "stored",
            [(n, _LAYOUT, {"revision": now, "rows": known[n].view(np.uint8)}) for n in worth],
        )
    wanted = np.isin(np.arange(max(State) + 1), states or [State.PRESENT])
    return [known[image].compress(wanted[known[image]["state"]]) for image in ids]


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
