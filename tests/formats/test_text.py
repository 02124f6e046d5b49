"""Tables and taxonomies, as people save them."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.formats.tables import read_table, write_table
from napari_mrhcp.formats.taxonomy import PRESETS, read_taxonomy
from tests.formats.files import write


@pytest.mark.parametrize(
    "text",
    [
        "x,label\n1.5,é b\n20,c\n",
        "\ufeffx,label\r\n1.5,é b\r\n20,c\r\n",
        "x;label\n1,5;é b\n20;c",
        "sep=;\nCounts, day 2\n\n X ;Note;LABEL;;\n1,5;a, b; é b ;;\n;;;;\n20;;c\n",
        'Label\tx\n"é b"\t1.5\nLabel\tx\nc\t2e1\n',
        'x, label\n"1,5", "é b"\n20.0, c\n',
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    rows = read_table(tmp_path / "t.csv", ["x"], ["label", "absent"])
    assert [(r.number("x"), r["label"], r["absent"]) for r in rows] == [
        (1.5, "é b", ""),
        (20, "c", ""),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n", "no line names the columns x"),
        ("x,y\n\n1,5,2\n", "line 3: more cells"),
        ("x,y\nabc,2\n", "line 2: x must be a number"),
        ("x,y\nnan,2\n", "must be a number"),
        ("x;y\n1.234;2\n", "write 1234"),
        ("x,y,X\n1,2,3\n", "two columns named x"),
        ('x,y\n1,"2\n3,4\n', "quote"),
    ],
)
def test_doubtful_tables_name_the_cause(tmp_path, text, cause):
    with pytest.raises(MrhcpError, match=rf"t\.csv.*{cause}"):
        [row.number("x") for row in read_table(write(tmp_path / "t.csv", text), ["x", "y"])]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("=+-@'\",; a\n细", min_size=1).map(str.strip), min_size=1, max_size=4))
def test_text_is_never_a_formula_and_comes_back(tmp_path_factory, texts):
    file = io.StringIO()
    write_table(file, ["n", "text"], [(-1, text) for text in texts])
    cells = list(csv.reader(io.StringIO(file.getvalue())))[1:]
    assert all(n == "-1" and not text.startswith(tuple("=+-@")) for n, text in cells)
    path = write(tmp_path_factory.getbasetemp() / "formulas.csv", file.getvalue())
    assert [row["text"] for row in read_table(path, ["n", "text"])] == texts


def test_presets():
    sizes = {name: read_taxonomy(name) for name in PRESETS}
    assert {name: (len(t.groups), len(t.classes)) for name, t in sizes.items()} == {
        "neutrophil-tem": (4, 7),
        "white-blood-cells": (4, 11),
    }


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("[no, 1, null, 1.50]", ["no", "1", "null", "1.50"]),
        ("\ufeffClasses:\r\n- a\r\n\r\n- b\r\n", ["a", "b"]),
        ("G: [a, b]\nH:\n", {"G": ["a", "b"], "H": ["H"]}),
        ("groups:\n  G: [a]\nclasses: [b]\n", {"G": ["a"], "b": ["b"]}),
    ],
)
def test_forms_of_a_taxonomy(tmp_path, text, groups):
    assert read_taxonomy(write(tmp_path / "t.yaml", text)) == Taxonomy.of(groups)


def test_a_taxonomy_with_every_option(tmp_path):
    taxonomy = Taxonomy.of({"classes": ["no", "=1+1", "a: b"], "细胞": ["<b>x</b>", "../x"]})
    one, other = taxonomy.label("no"), taxonomy.label("../x")
    taxonomy = taxonomy.recolor(one, "#112233").protect(one).set_risk(other, 0)
    text = """
    groups:
      classes: [{name: no, colour: "#112233", protected: yes}, =1+1, "a: b"]
      细胞: [<b>x</b>, {name: ../x, risk: 0}]
    confusable: [[no, ../x]]
    """
    found = read_taxonomy(write(tmp_path / "t.yaml", text))
    assert found == taxonomy.set_confusable([(one, other)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no class"),
        ("[a, A]", "used twice"),
        ("G: [a]\nG: [b]", "given twice"),
        ("[a|b]", "cannot be a name"),
        ("G: a, b", "must be a list"),
        ("- name: a\n  color: #112233", "in quotes"),
        ("- {name: a, colr: red}", "is no class"),
        ("classes: [a]\nconfusable: [[a, z]]", "Unknown class 'z'"),
        ("a: &x [b]\nc: *x", "aliases"),
        ("[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_taxonomies_name_the_cause(tmp_path, text, cause):
    with pytest.raises(MrhcpError, match=rf"t\.yaml.*{cause}"):
        read_taxonomy(write(tmp_path / "t.yaml", text))
