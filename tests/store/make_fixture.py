"""Make the current format's fixture, once for each format: python -m tests.store.make_fixture.

Its images are synthetic. `expected.json` in it records what the project showed when it was saved.
"""

import json
import shutil
import tempfile
from pathlib import Path

from napari_mrhcp import Outline, Project
from napari_mrhcp.store.migration import FORMAT_VERSION
from tests import blobs

FIXTURES = Path(__file__).with_name("fixtures")


def shown(project):
    """What a later version must still show, as it is in JSON."""
    status, tables = project.status(), list(project.sheets())
    found = {
        "counts": [status[key] for key in ("instances", "status", "classes", "frozen")],
        "images": [
            [i.name, i.subject, i.condition, [r.name for r in i.regions]] for i in project.images()
        ],
        "labels": [dict(zip(t.ids.tolist(), t.label.tolist(), strict=True)) for t in tables],
        "areas": [outline.area for outline in project.outlines(tables[-1].ids)],
        "differences": [[each.instance, each.answers] for each in project.differences()],
        "agreement": [[pair.readers, pair.overall.agreement] for pair in project.agreement().pairs],
        "log": project.log(1000),
    }
    return json.loads(json.dumps(found))


def make(folder):
    with Project.create(folder, blobs.TAXONOMY) as project:
        project.reader = "Ann"
        for seed in range(4):
            blobs.add(project, seed, "all", side=6)
        image, truth = blobs.add(project, 9, side=16)
        project.update_images([image], subject="s1", condition="control")
        project.add_regions(image, [Outline.of_box(0, 0, 384, 360)], ["Cell"])
        project.train(embeddings=False)
        project.calibrate(max_error=0.2)
        project.names_hidden = True
        blobs.finish(project, truth)
        project.export(folder.parent / "table.csv")

        project.copy_to(folder.parent / "copy")
        with Project(folder.parent / "copy") as copy:
            sample = [each.instance for each in copy.second_reading(12, reader="Ben").objects]
            copy.decide(dict.fromkeys(sample, "Small"), how="second", reader="Ben")
            copy.mend({max(truth): Outline.of_box(364, 364, 374, 376)})
        project.merge_copy(copy.folder)
        project.decide({project.differences()[0].instance: "Pale"}, how="settle")
        project.set_taxonomy(project.taxonomy.rename(project.taxonomy.label("Pale"), "Pâle"))
        project.freeze()
        project.remove_images([1])
        project.undo()
        (folder / "expected.json").write_text(json.dumps(shown(project)), "utf-8")
    for name in "cache", "backups":
        shutil.rmtree(folder / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch) / "project")
        shutil.make_archive(FIXTURES / f"format-{FORMAT_VERSION}", "zip", Path(scratch) / "project")
