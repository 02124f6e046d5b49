"""Sets of regions, which are stored once under the digest of their content."""

from weakref import WeakKeyDictionary

from napari_mrhcp.core.errors import DamagedStoreError
from napari_mrhcp.core.regions import RegionSet
from napari_mrhcp.store.database import Database

_read: WeakKeyDictionary[Database, dict[str, RegionSet]] = WeakKeyDictionary()


def put(db: Database, regions: RegionSet) -> str | None:
    """Store a set, and return the value of `images.regions` that points to it."""
    if regions.digest:
        db.write("INSERT OR IGNORE INTO region_sets VALUES (?, ?)", regions.digest, regions.packed)
    return regions.digest


def get(db: Database, digest: str) -> RegionSet:
    known = _read.setdefault(db, {})
    if digest not in known:
        found = RegionSet(db.value("SELECT body FROM region_sets WHERE digest = ?", digest) or b"")
        if found.digest != digest:
            raise DamagedStoreError(path=db.path)
        known[digest] = found
    return known[digest]
