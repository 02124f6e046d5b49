"""The manual's examples run, and it names what exists."""

import csv
import io
import re
import shlex
from pathlib import Path

import numpy as np
import tifffile
from typer.main import get_command

from napari_mrhcp import Project
from napari_mrhcp.cli import app, main
from tests import blobs

ROOT = Path(__file__).parents[1]
WEIGHTS = ROOT / "src/napari_mrhcp/demo/detector.safetensors"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(f"```{language}\n(.*?)```", text(name), re.DOTALL)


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


def test_the_examples_of_your_own_data_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_the_readers_files(16)
    for line in "".join(blocks("your-data.md", "sh")).splitlines():
        command, _, target = line.partition(" > ")
        capsys.readouterr()
        assert main(shlex.split(command)[1:]) == 0, line
        if target:
            Path(target).write_text(capsys.readouterr().out, encoding="utf-8")
    rows = list(csv.DictReader(io.StringIO(Path("instances.csv").read_text(encoding="utf-8"))))
    assert {row["status"] for row in rows} == {"confirmed", "auto", "flagged"}
    [script] = blocks("your-data.md", "python")
    exec(script, {})
    assert Path("instances.xlsx").exists()


def test_the_example_of_the_estimator_runs():
    [script] = blocks("estimator.md", "python")
    exec(script, names := {})
    assert 0.88 <= names["coverage"] <= 0.97
    assert names["accepted"].mean() > 0.7 and names["wrong"] <= 0.045


def run_the_opening_example(page):
    """The indented commands at the top of a page. Training is brief, and downloads nothing."""
    lines = re.findall(r"^    mrhcp (.*)", text(page).split("\n## ")[0], re.MULTILINE)
    assert lines
    for line in lines:
        brief = ["--minutes", "0.03", "--base", str(WEIGHTS)] * ("--minutes" in line)
        assert main([*shlex.split(line), *brief]) == 0, line


def test_the_examples_of_formats_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_the_readers_files()
    Path("labelled").rename("micrographs")
    [taxonomy] = blocks("formats.md", "yaml")
    Path("classes.yaml").write_text(taxonomy, encoding="utf-8")
    with Project.create("with-classes", "classes.yaml") as project:
        assert [entry.protected for entry in project.taxonomy.classes] == [False, True, False]
    assert main(["init", "PROJECT"]) == 0
    run_the_opening_example("formats.md")
    assert len(list(Path("for-qupath").glob("*.geojson"))) == 6


def test_the_example_of_detection_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_the_readers_files()
    Path("labelled.json").rename("annotations.json")
    Path("labelled").rename("images")
    Path("new").rename("new-images")
    with Project.create("PROJECT") as project:
        project.use_detector(WEIGHTS)  # two seconds of training may give none
    run_the_opening_example("detection.md")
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


def test_the_table_of_commands_is_whole():
    rows = re.findall(r"^\|(.*?)\|(.*?)\|", text("commands.md").split("\n## ")[0], re.MULTILINE)
    commands, methods = (
        set(re.findall(r"`([a-z_-]+)`", " ".join(column))) for column in zip(*rows, strict=True)
    )
    assert commands == set(get_command(app).commands)
    assert methods <= set(dir(Project))


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), (page.name, link)
