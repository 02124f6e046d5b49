"""What mkdocs adds to docs/: the repository's top files, the API reference and the commands' help.

The pages in docs/ link only to files that exist, so that they also work as plain Markdown.
"""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files
from typer.main import get_command

import napari_mrhcp
from napari_mrhcp.cli import app

ROOT = Path(__file__).resolve().parents[1]
TOP_FILES = "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "CITATION.cff", "LICENSE"
READERS = {
    "Image files": "images",
    "Axes": "catalog",
    "Channels in several files": "channel_files",
    "TIFF": "tiff",
    "Rotated photographs": "orientation",
    "Finding an annotation's image": "finder",
    "Telling masks from images": "mask_files",
    "Masks": "mask_reader",
    "Tables of points": "table_dialects",
    "Measurements": "measurements",
    "Crops": "crops",
    "ImageJ": "imagej",
    "QuPath": "qupath",
    "CVAT": "cvat",
    "COCO": "coco",
    "LabelMe": "labelme",
    "YOLO": "yolo",
    "Pascal VOC": "voc",
    "Cellpose": "cellpose",
    "napari's layers": "layers",
    "The names of exported files": "filenames",
}
"""The modules of `formats` whose docstrings give rules that a user may need."""


class BoundMethods(griffe.Extension):
    """Show each `name = _method(function)` of `Project` as a method, without the workspace."""

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        module = pkg["workflow.project"]
        project = module["Project"]
        for name, member in list(project.attributes.items()):
            call = member.value
            if isinstance(call, griffe.ExprCall) and str(call.function) == "_method":
                method = copy.copy(module[str(call.arguments[0])].final_target)
                # Its annotations keep the scope of the module that they were written in.
                shown = list(method.parameters)[2 if "classmethod" in method.labels else 1 :]
                method.parameters = griffe.Parameters(griffe.Parameter("self"), *shown)
                method.name, method.lineno, method.labels = name, member.lineno, set()
                method.aliases = {}
                project.del_member(name)
                project.set_member(name, method)


def directive(path: str, **options: object) -> str:
    return f"::: napari_mrhcp.{path}\n    options: {options}\n"


def docstring_of(path: str) -> str:
    return directive(path, members=False, show_root_heading=False, show_root_toc_entry=False)


def reference_pages() -> dict[str, list[str]]:
    """Each page's parts, by its name."""
    types = sorted(set(napari_mrhcp.__all__) - {"Project", "MRHCPClassifier"}, key=str.lower)
    return {
        "project": [directive("Project", heading_level=1)],
        "estimator": [
            directive("MRHCPClassifier", heading_level=1),
            "## The conformal methods",
            docstring_of("conformal.methods"),
        ],
        "types": [
            "# Types and errors",
            *(directive(name, show_if_no_docstring=True) for name in types),
        ],
        "modules": [
            "# Options, display and files",
            directive("options", members=False),
            *(directive(name, show_if_no_docstring=True) for name in ("display", "io")),
        ],
        "readers": [
            "# How files are read",
            *(f"## {title}\n\n{docstring_of(f'formats.{m}')}" for title, m in READERS.items()),
        ],
    }


def help_texts(command: Any, name: str, parent: Any = None) -> Iterator[str]:
    context = command.context_class(command, parent, name, terminal_width=88)
    if not hasattr(command, "commands"):
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    for name, each in sorted(getattr(command, "commands", {}).items()):
        yield from help_texts(each, name, context)


def on_files(files: Files, config: Any) -> None:
    for name in TOP_FILES:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    for name, parts in reference_pages().items():
        files.append(File.generated(config, f"reference/{name}.md", content="\n\n".join(parts)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri == "commands.md":
        markdown = "\n\n".join([markdown, *help_texts(get_command(app), "mrhcp")])
    if page.file.src_uri == "formats.md":  # as plain Markdown, it can only say where to look
        markdown = markdown.replace("](api.md)", "](reference/readers.md)")
    # On the site, the top files lie beside the pages.
    return markdown.replace("](docs/", "](").replace("](../", "](")
