"""No command replaces a file that a project is made from."""

import shutil

import numpy as np
import pytest
from PIL import Image

from napari_mrhcp import Project
from napari_mrhcp.cli import main
from napari_mrhcp.core.errors import MrhcpError
from tests import blobs

WRITERS = {
    "montage": (".png", lambda folder, file: ["figure", folder, file]),
    "overlay": (".png", lambda folder, file: ["figure", folder, file, "--image", "1"]),
    "counts": (".csv", lambda folder, file: ["counts", folder, file]),
    "report": (".html", lambda folder, file: ["report", folder, file]),
    "export": (".csv", lambda folder, file: ["export", folder, file]),
    "model": (".zip", lambda folder, file: ["model", "export", folder, file]),
    "detector": (".pt", lambda folder, file: ["export-detector", folder, file]),
}


@pytest.fixture
def data(taught, tmp_path):
    """A folder whose files the project has imported."""
    folder = tmp_path / "data"
    folder.mkdir()
    Image.fromarray(blobs.draw(50)[0]).save(folder / "12.png")
    (folder / "points.csv").write_text("image,x,y,label\n12.png,12,12,Pale\n")
    taught.import_(folder / "12.png", folder / "points.csv")
    return folder


def refused(capsys, arguments):
    return main(list(map(str, arguments))) == 1 and "made from this file" in capsys.readouterr().err


@pytest.mark.parametrize("writer", WRITERS)
def test_every_writer_spares_inputs_under_any_name(taught, data, tmp_path, capsys, writer):
    suffix, command = WRITERS[writer]
    (tmp_path / "way").symlink_to(data)
    for kept in data / "12.png", data / "points.csv", taught.folder / "project.mrhcp":
        soft, hard = (tmp_path / f"{kind}-{kept.stem}{suffix}" for kind in ("soft", "hard"))
        soft.symlink_to(kept)
        hard.hardlink_to(kept)
        spellings = [kept, tmp_path / "way" / kept.name, data / "none" / ".." / kept.name]
        before = kept.read_bytes()
        for target in [soft, hard, *(s for s in spellings if s.suffix == suffix)]:
            assert refused(capsys, command(taught.folder, target)), target
        assert kept.read_bytes() == before
    for own in "models", "backups", "Cache":
        assert refused(capsys, command(taught.folder, taught.folder / own / f"new{suffix}"))


def test_the_place_of_a_missing_image_and_other_projects_are_spared(taught, data, blank):
    (data / "12.png").unlink()
    for target in data / "12.png", blank.folder / "project.mrhcp":
        with pytest.raises(MrhcpError, match="made from this file"):
            taught.export(target, "csv")


def test_an_image_that_is_a_folder_is_spared(blank, tmp_path):
    import zarr

    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    group.create_array("0", data=np.zeros((32, 32), np.uint8))
    axes = [{"name": name, "type": "space"} for name in "yx"]
    group.attrs["multiscales"] = [{"axes": axes, "datasets": [{"path": "0"}]}]
    blank.import_(tmp_path / "a.zarr")
    with pytest.raises(MrhcpError, match="made from this file"):
        blank.export(tmp_path / "a.zarr" / ".zattrs", "coco")


def test_a_model_that_was_imported_is_spared_and_our_own_outputs_are_replaced(taught, tmp_path):
    for _ in range(2):
        taught.export_model(tmp_path / "model.zip")
        assert main(["counts", str(taught.folder), str(taught.folder / "counts.csv")]) == 0
    with Project.create(tmp_path / "other") as other:
        other.import_model(tmp_path / "model.zip")
        with pytest.raises(MrhcpError, match="made from this file"):
            other.export_model(tmp_path / "model.zip")


def test_sheets_and_returned_exports_are_spared_also_after_a_move(blank, tmp_path_factory, capsys):
    image, _ = blobs.add(blank, 0, "all")
    study = blank.folder.parent
    (study / "sheet.csv").write_text(f"image,subject,notes\n{image.name},a,keep me\n")
    blank.import_(study / "sheet.csv")
    blank.import_(blank.export(study / "points.csv", "points").path)
    moved = shutil.copytree(study, tmp_path_factory.mktemp("moved") / "study")
    for folder in study, moved:
        assert refused(capsys, ["export", folder / "blank", folder / "sheet.csv"])
        assert refused(capsys, ["counts", folder / "blank", folder / "points.csv"])


def test_the_file_of_classes_is_spared(tmp_path):
    (classes := tmp_path / "classes.yaml").write_text("[Small, Large]")
    with (
        Project.create(tmp_path / "p", classes) as project,
        pytest.raises(MrhcpError, match="made from"),
    ):
        project.export(classes, "csv")
