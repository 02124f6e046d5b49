import zipfile

import numpy as np
import pytest

from napari_mrhcp import MrhcpError, Project
from napari_mrhcp.core.taxonomy import Taxonomy
from tests import blobs


def names(project, image):
    return [project.taxonomy.name(label) for label in project.sheet(image).label.tolist()]


def test_going_back_to_a_model_brings_back_its_labels(taught):
    image, _ = blobs.add(taught, 100, side=12)
    first = taught.sheet(image)
    taught.train(cap=5)
    assert not np.array_equal(taught.sheet(image).probabilities, first.probabilities)
    taught.use_model(1)
    np.testing.assert_array_equal(taught.sheet(image).label, first.label)
    assert [(m.number, m.labels, m.in_use) for m in taught.models()] == [
        (1, 1024, True),
        (2, 15, False),
    ]


def test_a_frozen_model_moves_no_label_but_those_decided(taught):
    image, _ = blobs.add(taught, 100, side=12)
    _, truth = blobs.add(taught, 101, side=12)
    taught.freeze()
    before = names(taught, image)
    taught.decide(dict.fromkeys(truth, "Pale"))
    taught.learn()
    with pytest.raises(MrhcpError, match="frozen"):
        taught.train()
    assert names(taught, image) == before


@pytest.mark.parametrize(
    "taxonomy", [None, Taxonomy.of({"Light": ["pale"], "Dense": ["LARGE", "small"]})]
)
def test_a_colleague_gets_the_same_labels(taught, tmp_path, taxonomy):
    taught.export_model(tmp_path / "model.zip")
    expected = [name.lower() for name in names(taught, blobs.add(taught, 100)[0])]
    with Project.create(tmp_path / "theirs", taxonomy) as theirs:
        theirs.import_model(tmp_path / "model.zip")
        assert [name.lower() for name in names(theirs, blobs.add(theirs, 100)[0])] == expected
        theirs.calibrate(max_error=0.2)
        assert theirs.promise().accepting
        theirs.calibrate(max_error=0.01)
        assert not theirs.promise().accepting
    assert expected.count("") < 25


def test_a_file_that_is_no_model_leaves_the_project_as_it_was(taught, tmp_path):
    taught.export_model(tmp_path / "whole.zip")
    manifest = zipfile.Path(tmp_path / "whole.zip", "mrhcp-model.json")
    with zipfile.ZipFile(tmp_path / "part.zip", "w") as part:
        part.writestr(manifest.name, manifest.read_bytes())
    (tmp_path / "text.zip").write_text("hello")
    for name in ("part.zip", "text.zip", "absent.zip"):
        with pytest.raises(MrhcpError, match=name):
            taught.import_model(tmp_path / name)
    assert len(taught.models()) == len(list((taught.folder / "models").iterdir())) == 1


def test_a_protected_class_with_too_few_labels_blocks_and_says_so(taught):
    taxonomy = taught.taxonomy.add("Rare", "Pale")
    taught.set_taxonomy(taxonomy.protect(taxonomy.label("Rare")))
    taught.train()
    blobs.add(taught, 100)
    assert taught.status()["status"]["auto"] == 0
    assert "protected Rare" in taught.promise().sentence
