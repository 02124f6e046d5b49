"""Two readers in one project: nobody's answer is replaced, and agreement is measured fairly."""

import csv
import getpass
import io
import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from napari_mrhcp import MrhcpError, Project
from napari_mrhcp.cli import main
from napari_mrhcp.workflow.learning.state import model_version
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

NAMES = ["Small", "Large", "Pale"]


@pytest.fixture
def mrhcp(capsys):
    def run(command, project, *arguments):
        assert main([command, str(project.folder), *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def read(blank):
    """A project whose 64 objects Ann has labelled, and her labels."""
    _, truth = blobs.add(blank, 0)
    blank.reader = "Ann"
    blank.decide(truth)
    return blank, {number: blank.taxonomy.name(label) for number, label in truth.items()}


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def saved(path, labels):
    path.write_text("instance,label\n" + "".join(f"{n},{x}\n" for n, x in labels.items()))
    return path


def other_than(name):
    return NAMES[NAMES.index(name) - 1]


def state(project, number):
    table = project.sheet(project.image_of(number))
    [row] = table.stored[table.rows([number])]
    return project.taxonomy.name(row["label"]), bool(row["disputed"])


def test_a_differing_answer_stands_beside_the_first_until_it_is_settled(read, tmp_path):
    project, _ = read
    project.decide({1: "Small"})
    project.decide({1: "Pale"}, reader="Ben")
    assert state(project, 1) == ("Small", True)
    project.decide({1: "Large"})  # Ann's correction replaces only her own
    [difference] = project.differences()
    assert dict(difference.answers) == {"Ann": "Large", "Ben": "Pale"}
    assert state(project, 1) == ("Large", True)

    before = project.agreement().pairs
    project.decide({1: "Pale"}, how="settle", reader=" cleo ")
    assert state(project, 1) == ("Pale", False) and not project.differences()
    assert project.agreement().pairs == before
    assert [entry.author for entry in project.log(3)] == ["cleo", "Ann", "Ben"]
    table = rows(project.export(tmp_path / "t.csv").path.read_text("utf-8"))
    assert [(row["label"], row["reader"]) for row in table[:1]] == [("Pale", "cleo")]
    assert {row["reader"] for row in table[1:]} == {"Ann"}
    project.undo()
    assert project.differences() == [difference]


def test_a_group_and_its_class_or_two_merged_classes_are_no_difference(read):
    project, _ = read
    project.decide({1: "Dark", 2: "Small"})
    project.decide({1: "Large", 2: "Large"}, reader="ben")
    assert [state(project, 1), state(project, 2)] == [("Large", False), ("Small", True)]
    taxonomy = project.taxonomy
    project.set_taxonomy(taxonomy.merge(taxonomy.label("Small"), taxonomy.label("Large")))
    assert not project.differences()
    project.undo()
    assert len(project.differences()) == 1


def test_a_second_reading_from_the_command_line(read, mrhcp, tmp_path):
    project, anns = read
    project.export(tmp_path / "earlier.csv")
    text = mrhcp("second-reading", project, "--reader", "Ben", "--size", 40)
    assert not any(name in text for name in NAMES)
    sample = [int(row["instance"]) for row in rows(text)]
    assert len(set(sample)) == 40 and sample != sorted(sample)
    bens = {n: other_than(anns[n]) if n in sample[:6] else anns[n] for n in sample}
    answers = saved(tmp_path / "ben.csv", bens)
    assert "Recorded 40 " in mrhcp("decide", project, answers, "--reader", "Ben")
    assert "Recorded 0 " in mrhcp("decide", project, answers, "--reader", "ben")
    assert {o.instance for o in project.second_reading(reader="Ben").objects} == anns.keys() - bens

    [pair] = json.loads(mrhcp("agreement", project, "--json"))["pairs"]
    assert (pair["readers"], pair["objects"], pair["agreement"]) == (["Ann", "Ben"], 40, 0.85)
    first, second = [anns[n] for n in sample], [*bens.values()]
    assert pair["kappa"] == pytest.approx(cohen_kappa_score(first, second))
    pale = [np.equal(labels, "Pale") for labels in (first, second)]
    assert pair["classes"][-1]["kappa"] == pytest.approx(cohen_kappa_score(*pale))
    assert pair["on_groups"]["kappa"] == pytest.approx(cohen_kappa_score(*pale))
    assert {n for each in pair["confusions"] for n in each["instances"]} == {*sample[:6]}

    waiting = rows(mrhcp("differences", project))
    assert all("Ann: " in row["answers"] and "Ben: " in row["answers"] for row in waiting)
    settled = {row["instance"]: anns[int(row["instance"])] for row in waiting}
    assert "Recorded 6 " in mrhcp("decide", project, saved(answers, settled), "--settle")
    assert not project.differences()
    assert "5% wrong is tighter than the readers' own agreement" in mrhcp("agreement", project)


def test_one_person_measures_their_own_repeatability_and_keeps_the_last_word(read, tmp_path):
    project, anns = read
    sample = project.second_reading(10)
    assert sample.how == "repeat"
    again = {each.instance: anns[each.instance] for each in sample.objects}
    slip, agreed = [*again][:2]
    again[slip] = other_than(anns[slip])
    assert project.decide_from(saved(tmp_path / "again.csv", again)) == 10
    [pair] = project.agreement().pairs
    assert (pair.readers, pair.overall.agreement) == (("Ann", "Ann (again)"), 0.9)
    assert state(project, slip) == (anns[slip], True)
    project.decide({slip: "cannot tell", agreed: "cannot tell"}, how="picked")
    assert state(project, slip) == state(project, agreed) == ("cannot tell", False)
    assert project.agreement().pairs == [pair]


@pytest.mark.parametrize("bare", [False, True])
def test_a_colleague_who_fills_in_an_export_has_not_read_the_rest(read, tmp_path, bare):
    project, _ = read
    blobs.add(project, 1)
    lines = project.export(tmp_path / "t.csv").path.read_text("utf-8").splitlines()
    table = [row | {"label": row["label"] or "Pale"} for row in csv.DictReader(lines)]
    with (tmp_path / "back.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["instance", "label"] if bare else table[0], "", "ignore")
        writer.writeheader()
        writer.writerows(table)
    assert project.decide_from(tmp_path / "back.csv", reader="Ben") == 64
    assert not project.agreement().pairs


def test_two_readers_who_fill_in_the_same_blank_export_are_compared(blank, tmp_path):
    blobs.add(blank, 0)
    table = rows(blank.export(tmp_path / "t.csv").path.read_text("utf-8"))
    for reader, pale in ("Ann", 32), ("Ben", 48):
        with (tmp_path / "back.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, table[0])
            writer.writeheader()
            writer.writerows(r | {"label": NAMES[2 * (n < pale)]} for n, r in enumerate(table))
        assert blank.decide_from(tmp_path / "back.csv", reader=reader) == 64
    assert blank.agreement().pairs[0].overall.agreement == 0.75


def test_a_correction_in_sight_of_the_first_answer_is_no_measure_of_agreement(read):
    project, anns = read
    project.decide({1: other_than(anns[1])}, how="picked", reader="Ben")
    assert len(project.differences()) == 1 and not project.agreement().pairs


def test_a_colleagues_imported_labels_are_kept_as_theirs(read, tmp_path):
    project, anns = read
    table = project.sheet(project.images()[0])
    names = {n: other_than(name) if n <= 8 else name for n, name in anns.items()}
    lines = [
        f"{table.image.name},{x + 1},{y},{names[n]}" for n, x, y in table.stored[["id", "x", "y"]]
    ]
    (points := tmp_path / "ben.csv").write_text("\n".join(["image,x,y,label", *lines]))
    assert project.import_(points, reader="Ben").labelled == 64
    assert project.import_(points, reader="Ben").labelled == 0
    [pair] = project.agreement().pairs
    assert (pair.readers, pair.overall.agreement) == (("Ann", "Ben"), 56 / 64)
    assert [each.instance for each in project.differences()] == [*range(1, 9)]


def test_the_report_gives_agreement_and_blinding_only_where_there_is_any(taught, tmp_path):
    def report():
        return "".join(map(taught.report_section, ["For a paper", "Agreement between readers"]))

    assert not any(word in report() for word in ("kappa", "Kappa", "Review was"))
    taught.update_images(taught.images()[:1], condition="control")
    assert taught.is_blind()
    taught.names_hidden = True
    sample = [each.instance for each in taught.second_reading(50, reader="Ben").objects]
    first = {number: state(taught, number)[0] for number in sample}
    taught.decide(
        first | {n: other_than(first[n]) for n in sample[:10]}, how="second", reader="Ben"
    )
    [pair] = taught.agreement().pairs
    assert [score.objects for score in pair.model] == [50, 50]
    assert pair.model[1].agreement > pair.model[0].agreement > 0.5  # Ben, then the truth
    text = report()
    assert f"kappa {pair.overall.kappa:.2f}, 95% interval {pair.overall.low:.2f}" in text
    assert "Review was blind" in text and "tighter than the readers" in text and "<img" in text


def test_what_a_reader_cannot_tell_is_no_disagreement_with_the_model(taught):
    table = taught.sheet(1)
    likeliest = np.take(table.columns, table.probabilities.argmax(axis=1))
    answers = dict(zip(table.ids.tolist(), likeliest.tolist(), strict=True))
    taught.decide(answers | dict.fromkeys(range(1, 11), "cannot tell"), how="second", reader="Ben")
    [pair] = taught.agreement().pairs
    ben = pair.model[pair.readers.index("Ben")]
    assert (ben.objects, ben.agreement, ben.kappa) == (54, 1, 1)
    assert pair.model[1 - pair.readers.index("Ben")].objects == pair.overall.objects == 64


def test_an_unsettled_difference_does_not_train(taught):
    before = model_version(workspace_of(taught)).record.examples
    differing = {number: other_than(state(taught, number)[0]) for number in range(1, 11)}
    taught.decide(differing, reader="Ben", recalibrate=False)
    taught.train()
    assert model_version(workspace_of(taught)).record.examples == before - 10


def test_older_decisions_keep_their_author(tmp_path):
    fixture = __file__.replace("test_readers.py", "fixtures/format-1.zip")
    shutil.unpack_archive(fixture, tmp_path)
    with Project(tmp_path) as project:
        assert project.readers() == [project.log(1)[0].author]
        assert project.reader == getpass.getuser()
        with pytest.raises(MrhcpError, match="name"):
            project.reader = " "
