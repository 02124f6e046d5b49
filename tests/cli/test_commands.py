"""The loop from the command line, as a script outside would drive it."""

import csv
import io
import json
import subprocess
import sys

import pytest

from napari_mrhcp.cli import main
from tests import blobs


@pytest.fixture
def mrhcp(capsys):
    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        out, err = capsys.readouterr()
        assert len(err.splitlines()) == bool(status)
        return err if status else out

    return run


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def write(path, table):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, table[0])
        writer.writeheader()
        writer.writerows(table)
    return path


def test_queue_decide_undo_and_export(mrhcp, taught, tmp_path):
    _, truth = blobs.add(taught, 100, side=12)
    folder = taught.folder
    assert "auto-accepted" in mrhcp("classify", folder)
    queue = rows(mrhcp("queue", folder))
    for row in queue:
        row["label"] = taught.taxonomy.name(truth[int(row["instance"])]).upper()
    answers = write(tmp_path / "answers.csv", queue)
    assert f"Recorded {len(queue)} " in mrhcp("decide", folder, answers)
    assert "Recorded 0 " in mrhcp("decide", folder, answers)

    mrhcp("export", folder, tmp_path / "out.csv")
    exported = {row["instance"]: row for row in rows((tmp_path / "out.csv").read_text("utf-8"))}
    for row in queue:
        final = exported[row["instance"]]
        assert (final["status"], final["audit"]) == ("confirmed", row["audit"])
        assert final["label"].upper() == row["label"]
    status = json.loads(mrhcp("status", folder, "--json"))
    assert status["status"]["auto"] == sum(row["status"] == "auto" for row in exported.values())

    mrhcp("undo", folder)
    assert json.loads(mrhcp("status", folder, "--json"))["status"]["confirmed"] == 16 * 64
    assert "Undo: Label" in mrhcp("log", folder)


def test_an_export_fed_back_turns_no_automatic_label_into_a_persons(mrhcp, taught, tmp_path):
    blobs.add(taught, 100)
    blobs.add(taught, 101, "groups")
    mrhcp("export", taught.folder, tmp_path / "out.csv")
    table = rows((tmp_path / "out.csv").read_text("utf-8"))
    next(row for row in table if row["status"] == "auto")["label"] = "not an object"
    assert "Recorded 1 " in mrhcp("decide", taught.folder, write(tmp_path / "back.csv", table))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("instance,label\n1,Small\n2,Banana\n", "Banana"),
        ("instance,label\n1,Small\n999,Small\n", "no instance 999"),
        ("instance,label\n1,Small\n99999999999999999999,Small\n", "no instance"),
        ("instance,label\n1,Small\n1,Large\n", "two different"),
        ("instance,name\n1,Small\n", "label"),
    ],
)
def test_a_bad_table_gets_one_line_and_records_nothing(mrhcp, blank, tmp_path, text, cause):
    blobs.add(blank, 0)
    (tmp_path / "bad.csv").write_text(text)
    error = mrhcp("decide", blank.folder, tmp_path / "bad.csv", status=1)
    assert "bad.csv" in error
    assert cause in error
    assert blank.status()["status"]["confirmed"] == 0


def test_commands_out_of_order_say_what_to_do(mrhcp, tmp_path):
    assert "mrhcp init" in mrhcp("status", tmp_path, status=1)
    assert "--max-error" in mrhcp("calibrate", tmp_path, "--max-error", "5%", status=2)
    assert "7 classes" in mrhcp("init", tmp_path, "--taxonomy", "neutrophil-tem")
    assert "already" in mrhcp("init", tmp_path, status=1)
    assert "Too few labels" in mrhcp("train", tmp_path, status=1)
    assert "Train one" in mrhcp("classify", tmp_path, status=1)


def test_classes_and_models(mrhcp, taught):
    folder = taught.folder
    assert "no longer fits" in mrhcp("classes", "merge", folder, "small", "large")
    assert mrhcp("classes", "list", folder) == "Dark: Large\nPale: Pale\n"
    assert "does not fit" in mrhcp("model", "list", folder)
    mrhcp("train", folder)
    assert "no longer fits" in mrhcp("model", "use", folder, 1, status=1)
    mrhcp("model", "freeze", folder)
    assert "frozen" in mrhcp("calibrate", folder, "--max-error", 0.1, status=1)


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("napari_mrhcp.cli", "numpy pydantic"),
        ("napari_mrhcp.workflow.project", "torch cv2 numba scipy sklearn lightgbm pandas napari"),
    ],
)
def test_starting_imports_nothing_heavy(module, heavy):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(loaded) & set(heavy.split())
