"""Lists of class names, for files that hold classes as numbers counted from 0."""

from pathlib import Path
from typing import Any

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats.reading import MAX_YAML_BYTES, read_json, read_text, read_yaml, reading

_NAME_FILES = ("classes.txt", "class_names.txt", "obj.names")


def read_names(path: Path) -> dict[str, str]:
    """Names by number, from a text file with one a line, a YOLO data set or COCO's categories."""
    with reading(path, "a list of classes"):
        if path.suffix.lower() == ".json":
            names = listed_in({"names": [entry["name"] for entry in read_json(path)["categories"]]})
        elif path.suffix.lower() in (".yaml", ".yml"):
            names = listed_in(read_yaml(path))
        else:
            names = listed_in({"names": read_text(path, MAX_YAML_BYTES).strip().splitlines()})
        if not names:
            raise MrhcpError("it lists no names.")
        return names


def names_beside(folder: Path) -> dict[str, str]:
    lists = sorted(filter(is_name_list, folder.glob("*")), key=lambda path: path.name.lower())
    return read_names(lists[0]) if lists else {}


def is_name_list(path: Path) -> bool:
    return path.name.lower() in _NAME_FILES


def listed_in(settings: Any) -> dict[str, str]:
    names = settings.get("names") or [] if isinstance(settings, dict) else []
    if isinstance(names, str):
        return {}
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {str(number): str(name).strip() for number, name in pairs}
