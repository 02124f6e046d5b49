"""Taxonomies as small YAML files, and the presets that ship as such files.

groups:                      # or `classes:` and a flat list; alone, either needs no key
  Dark granules:
    - Primary granule
    - {name: Specific granule, color: "#1f77b4", protected: true, risk: 2}
    - {name: Vacuole, description: A large clear space}
confusable:
  - [Primary granule, Specific granule]
"""

from pathlib import Path
from typing import Any

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.taxonomy import Taxonomy, fold
from napari_mrhcp.formats.reading import read_yaml, reading

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}
_SECTIONS = {"groups", "classes", "confusable"}
_OPTIONS = ("name", "description", "color", "protected", "risk")
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}


def read_taxonomy(file_or_preset: Path | str) -> Taxonomy:
    """Read the groups and classes of a YAML file, or of a preset by its name."""
    path = Path(file_or_preset)
    if not path.is_file():
        if fold(str(file_or_preset)) not in PRESETS:
            raise MrhcpError(f"{path}: neither a file nor a preset ({', '.join(PRESETS)}).")
        path = PRESETS[fold(str(file_or_preset))]
    with reading(path, "a taxonomy"):
        sections = _sections(read_yaml(path))
        taxonomy = Taxonomy()
        for section in ("groups", "classes"):
            for group, entry in _entries(sections.get(section) or []):
                taxonomy = _add(taxonomy, group, entry)
        if not taxonomy.classes:
            raise MrhcpError("it names no class.")
        pairs = sections.get("confusable") or []
        if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            raise MrhcpError("each entry under 'confusable' must be a pair: [one, other].")
        return taxonomy.set_confusable((taxonomy.label(a), taxonomy.label(b)) for a, b in pairs)


def _sections(content: Any) -> dict[str, Any]:
    if not isinstance(content, dict):
        return {"classes": content}
    sections = {fold(key): value for key, value in content.items()}
    if sections.keys() <= _SECTIONS:
        return sections
    if isinstance(sections.get("groups"), dict) or "classes" in sections:
        stray = min(sections.keys() - _SECTIONS)
        raise MrhcpError(f"{stray!r} is not one of 'groups', 'classes' and 'confusable'.")
    groups = {key: value for key, value in content.items() if fold(key) != "confusable"}
    return {"groups": groups, "confusable": sections.get("confusable")}


def _entries(content: Any) -> list[tuple[str | None, Any]]:
    """Each class's group, where it has one, and its entry."""
    if isinstance(content, list):
        return [(None, entry) for entry in content]
    if not isinstance(content, dict):
        raise MrhcpError("it must hold a list of classes, or groups that each have such a list.")
    for group, entries in content.items():
        if entries and not isinstance(entries, list):
            raise MrhcpError(f"the classes of {group!r} must be a list: [one, other].")
    return [(group, entry) for group, entries in content.items() for entry in entries or [group]]


def _add(taxonomy: Taxonomy, group: str | None, entry: Any) -> Taxonomy:
    given = entry if isinstance(entry, dict) else {"name": entry}
    options = {fold(key).replace("colour", "color"): value for key, value in given.items()}
    plain = all(isinstance(value, str) for value in options.values())
    if not (plain and "name" in options and options.keys() <= set(_OPTIONS)):
        raise MrhcpError(
            f"{str(entry)[:60]} is no class. Give a name, in quotes if it holds a colon, "
            f"or a mapping of {', '.join(_OPTIONS)}."
        )
    taxonomy = taxonomy.add(options["name"], group)
    class_id = taxonomy.label(options["name"])
    protected, risk = fold(options.get("protected", "no")), options.get("risk")
    if protected not in _TRUTH:
        raise MrhcpError(f"'protected' must be true or false, not {protected!r}.")
    if risk is not None and not risk.isdecimal():
        raise MrhcpError(f"'risk' must be a whole number, not {risk!r}.")
    if options.get("color") == "":
        raise MrhcpError("put the colour in quotes: without them, '#' starts a comment.")
    return (
        taxonomy.recolor(class_id, options.get("color"))
        .describe(class_id, options.get("description", ""))
        .protect(class_id, _TRUTH[protected])
        .set_risk(class_id, None if risk is None else int(risk))
    )
