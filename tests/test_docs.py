"""The manual's examples run, and it names what exists. `scripts/run.py docs` checks its links."""

import csv
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw
from typer.main import get_command

from napari_mrhcp import Project, options
from napari_mrhcp.cli import app, main
from tests import blobs

ROOT = Path(__file__).parents[1]
WEIGHTS = ROOT / "src/napari_mrhcp/demo/detector.safetensors"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(f"```{language}\n(.*?)```", text(name), re.DOTALL)


def run(commands):
    """Run lines as a shell would. Training is brief, and downloads nothing."""
    for line in commands.splitlines():
        command, _, target = line.partition(" > ")
        words = shlex.split(command)[1:]
        words += ["--minutes", "0.03", "--base", str(WEIGHTS)] * ("--minutes" in words)
        words += ["--no-embeddings"] * (words[0] == "train")
        printed = Path(target or "printed.txt")
        with printed.open("w", encoding="utf-8") as file, redirect_stdout(file):
            assert main(words) == 0, line


def rows_of(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def make_the_readers_files(labelled=6):
    with Project.create("source", blobs.TAXONOMY) as source:
        images = [blobs.add(source, seed, "all")[0] for seed in range(labelled)]
        source.export("labelled.json")
        source.export("annotations.xml", "cvat")
        for folder in "labelled", "new", "masks":
            Path(folder).mkdir()
        for image in images:
            Path("labelled", image.name).write_bytes(source.path(image).read_bytes())
    pixels, outlines, _ = blobs.draw(100)
    masks = sum(n * o.window(0, 0, *pixels.shape) for n, o in enumerate(outlines, 1))
    tifffile.imwrite("new/field.tif", pixels)
    tifffile.imwrite("masks/field.tif", masks.astype(np.uint16))


def save_micrograph(path, seed):
    """Discs above a data bar with a scale bar. Returns each pixel's class."""
    pixels, _, names = blobs.draw(seed)
    picture = Image.fromarray(np.pad(pixels.clip(min=110), ((0, 24), (0, 0))))
    pen = ImageDraw.Draw(picture)
    pen.rectangle((20, 202, 99, 205), 255)
    pen.text((110, 198), "2 um", 255)
    picture.save(path)
    grid = np.where(np.reshape(names, (8, 8)) == "Pale", "Vacuole", "Granule")
    return grid.repeat(blobs.CELL, 0).repeat(blobs.CELL, 1)


def test_the_readme_leads_from_micrographs_to_the_figure():
    Path("micrographs").mkdir()
    names = "KO_m1_001.tif", "KO_m2_001.tif", "WT_m3_001.tif", "WT_m4_001.tif"
    truth = {name: save_micrograph(f"micrographs/{name}", seed) for seed, name in enumerate(names)}
    outlining, results = blocks("../README.md", "sh")
    [review] = blocks("review.md", "sh")
    queue, decide = review.replace("PROJECT", "study").splitlines()
    run(f"{outlining}{queue}")
    answered = 0
    while questions := rows_of("answers.csv"):
        for row in questions:
            row["label"] = truth[row["image"]][round(float(row["y"])), round(float(row["x"]))]
        with Path("answers.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([questions[0], *(row.values() for row in questions)])
        run(f"{decide}\n" + "mrhcp train study\n" * (not answered) + queue)
        answered += len(questions)
    run(results)
    assert Path("figure.pdf").read_bytes().startswith(b"%PDF") and rows_of("counts.csv")
    with Project("study") as project:
        assert [image.pixel_size_um for image in project.images()] == pytest.approx([2 / 80] * 4)
        assert [image.condition for image in project.images()] == ["KO", "KO", "WT", "WT"]
        status = project.status()
    assert answered < status["instances"] == pytest.approx(4 * 64, rel=0.1)
    vacuoles = sum((each == "Vacuole").sum() for each in truth.values()) / blobs.CELL**2
    assert status["classes"]["Vacuole"] == pytest.approx(vacuoles, rel=0.2)


def test_the_examples_that_start_from_labelled_images_run():
    make_the_readers_files(16)
    run("".join(blocks("your-data.md", "sh")))
    rows = rows_of("instances.csv")
    assert {row["status"] for row in rows} == {"confirmed", "auto", "flagged"}
    table = text("formats.md").split("\n## ")[1]
    listed = re.findall(r"`([a-z0-9_]+)`", " ".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE)))
    assert set(listed) <= rows[0].keys()

    exec("".join(blocks("api.md", "python")), {"ask": lambda question: "Small"})
    assert Path("instances.xlsx").exists()
    with Project("from-python") as project:
        assert project.status()["to_review"] == 0


def test_the_example_of_the_estimator_runs():
    [script] = blocks("estimator.md", "python")
    exec(script, names := {})
    assert 0.88 <= names["coverage"] <= 0.97
    assert names["accepted"].mean() > 0.7 and names["wrong"] <= 0.045


def test_the_example_of_classes_is_read():
    [taxonomy] = blocks("classes.md", "yaml")
    Path("classes.yaml").write_text(taxonomy, encoding="utf-8")
    with Project.create("PROJECT", "classes.yaml") as project:
        assert [entry.protected for entry in project.taxonomy.classes] == [False, True, False]


def test_the_examples_of_importing_and_exporting_run():
    make_the_readers_files()
    Path("labelled").rename("micrographs")
    run("".join(["mrhcp init PROJECT\n", *blocks("import.md", "sh"), *blocks("export.md", "sh")]))
    assert Path("preview.png").exists() and len(rows_of("instances.csv")) == 6 * 64
    assert len(list(Path("for-qupath").glob("*.geojson"))) == 6


def test_the_example_of_detection_runs():
    make_the_readers_files()
    Path("labelled.json").rename("annotations.json")
    Path("labelled").rename("images")
    Path("new").rename("new-images")
    with Project.create("PROJECT") as project:
        project.use_detector(WEIGHTS)  # two seconds of training may give none
    run("".join(blocks("detection.md", "sh")))
    with Project("PROJECT") as project:
        assert project.image("field.tif").detected_by


def test_every_command_and_option_in_the_manual_exists():
    for page in PAGES:
        for line in re.findall(r"(?<![\w-])mrhcp ([a-z][^`\n]*)", page.read_text(encoding="utf-8")):
            command, words = get_command(app), line.split()
            while words and hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            options = {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
            assert set(re.findall(r"--[a-z-]+", line)) <= options | {"--help"}, (page.name, line)


def test_every_button_in_the_manual_exists():
    package = ROOT / "src/napari_mrhcp"
    files = [*package.rglob("*.py"), package / "napari.yaml"]
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    for page in PAGES:
        words = " ".join(page.read_text(encoding="utf-8").split())
        for path in re.findall(r"(?:[Pp]ress|[Cc]hoose|[Cc]lick|[Tt]ick) \*\*(.+?)\*\*", words):
            control = path.split(" > ")[-1].removesuffix(" SAM").removeprefix("95")  # filled in
            assert control in source, (page.name, control)


def first_column(name):
    cells = re.findall(r"^\|(.*?)\|", text(name).split("\n## ")[0], re.MULTILINE)
    return set(re.findall(r"`([a-z-]+)`", " ".join(cells)))


def test_the_tables_of_commands_and_formats_are_whole():
    assert first_column("commands.md") == set(get_command(app).commands)
    formats = {*options.IMPORT_FORMATS, *options.EXPORT_FORMATS} - {"images"}
    assert first_column("formats.md") == formats


def test_links_work_outside_the_site_and_every_picture_is_used():
    targets = {
        (page.parent / link).resolve()
        for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    }
    assert [target for target in targets if not target.exists()] == []
    assert set((ROOT / "docs/images").resolve().iterdir()) <= targets
