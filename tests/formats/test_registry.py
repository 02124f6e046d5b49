"""This module is itself a format: a reader and a writer, which one line registers."""

from napari_mrhcp.formats import geometry, registry
from tests.formats.files import contents, picture


def read(paths, context):
    for path in paths:
        _, *lines = path.read_text().splitlines()
        annotated = context.plane_named_after(path, len(lines))
        for number, line in enumerate(lines, 1):
            label, top, left, bottom, right = line.split()
            box = geometry.box(*map(int, (left, top, right, bottom)), annotated.shape)
            annotated.add(box, label, number)


def write(target, item):
    lines = [" ".join(map(str, (each.label, *each.outline.box))) for each in item.records]
    target.write_text("\n".join(["BOXES", *lines]))


def test_a_format_is_one_module_and_one_line(fresh, tmp_path, monkeypatch):
    names = f"{__name__}:read", f"{__name__}:write"
    entry = registry.FileFormat("Boxes", *names, ".box", {".box": [b"BOXES"]}, per_image=True)
    monkeypatch.setitem(registry.FORMATS, "boxes", entry)
    picture(tmp_path / "a.png")
    (tmp_path / "a.box").write_text("BOXES\nround 2 3 9 12")

    project = fresh()
    assert project.import_(tmp_path / "a.box").formats == ["boxes"]
    assert len(contents(project)) == 1
    project.export(tmp_path / "out.box")
    assert (tmp_path / "out.box").read_text() == "BOXES\nround 2 3 9 12"
