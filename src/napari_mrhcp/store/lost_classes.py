"""Mending stores of format 1 in which undo took away a class that imported labels still use."""

from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.store import decisions, history, records
from napari_mrhcp.store.database import Database


def bring_back(db: Database) -> None:
    """Give every label a class again, under the name that it last had."""
    taxonomy = records.taxonomy(db)
    lost = [label for label in decisions.labels_in_use(db) if not taxonomy.allowed(label)]
    if not lost:
        return
    earlier = [Taxonomy.model_validate_json(each.body) for each in records.every(db, "taxonomy")]
    for label in lost:
        last = next(each for each in reversed(earlier) if each.allowed(label))
        taxonomy, classes = taxonomy.with_classes_of(last, label)
        taxonomy = taxonomy.model_copy(update={"retired": taxonomy.retired | {label: classes}})
    with history.entry(db, "Bring back classes that labels use", undoable=False) as entry:
        records.set_taxonomy(entry, taxonomy)
