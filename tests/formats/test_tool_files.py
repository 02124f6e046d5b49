"""Tables and marks from Fiji, QuPath, CellProfiler, scikit-image and Pascal VOC."""

import json

import numpy as np
import openpyxl
import pytest
import roifile
from skimage.measure import regionprops_table

from napari_mrhcp import MrhcpError, Remedy
from tests.formats.discs import (
    CENTRES,
    LABELS,
    SHAPE,
    column,
    field,
    places,
    ring,
    rois,
    save,
    table,
)
from tests.formats.files import coco, contents, write


def lines(header, row, scale=1.0, shift=0.0):
    rows = (
        row.format(n=n, x=f"{(x + shift) * scale:g}", y=f"{(y + shift) * scale:g}")
        for n, (x, y) in enumerate(CENTRES, 1)
    )
    return "\n".join([header, *rows])


QUPATH = "Image\tObject type\tClassification\tCentroid X {0}\tCentroid Y {0}"
TABLES = {
    "Fiji in µm": (lines(" ,Area,Mean,X,Y", "{n},12.312,190,{x},{y}", 0.25, 0.5), ""),
    "Fiji, no areas": (lines(" ,XM,YM", "{n},{x},{y}", 0.25, 0.5), ""),
    "Fiji, scale removed": (lines(" ,Area,X,Y", "{n},197,{x},{y}", 1, 0.5), ""),
    "Fiji with labels": (lines(" \tLabel\tX\tY", "{n}\ta.tif:000{n}\t{x}\t{y}", 0.25, 0.5), ""),
    "Fiji, retyped": (lines(";label;x;y", "{n};a.tif:000{n};{x};{y}", 0.25, 0.5), ""),
    "QuPath in µm": (
        lines(QUPATH.format("µm"), "a.tif\tCell\tTumor\t{x}\t{y}", 0.25, 0.5),
        "Tumor",
    ),
    "QuPath": (lines(QUPATH.format("px"), "a.tif\tCell\tTumor: Dim\t{x}\t{y}", 1, 0.5), "Dim"),
    "CellProfiler": (
        lines("ImageNumber,ObjectNumber,Location_Center_X,Location_Center_Y", "7,{n},{x},{y}"),
        "",
    ),
    "regionprops": (lines("label,centroid-0,centroid-1", "{n},{y},{x}"), ""),
    "nanometres": (lines("x [nm];y [nm];class", "{x};{y};A", 250), "A"),
    "plain": (lines("x,y,area,label", "{x},{y},12.3,A"), "A"),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_give_the_same_points(fresh, tmp_path, name):
    text, label = TABLES[name]
    save(tmp_path / "a.tif", field(), "YX", 0.25)
    write(tmp_path / "Image.csv", "ImageNumber,FileName_DNA\n7,a.tif")
    project = fresh()
    project.import_(write(tmp_path / "Results.csv", text))
    assert (places(project), column(project, "label")) == (sorted(CENTRES), [label] * 3)


def test_lengths_without_a_pixel_size_are_not_taken_for_pixels(fresh, tmp_path):
    project, results = fresh(), write(tmp_path / "Results.csv", TABLES["Fiji in µm"][0])
    project.import_(save(tmp_path / "a.png", field()))
    with pytest.raises(MrhcpError, match="not in pixels") as caught:
        project.import_(results)
    assert caught.value.remedy == Remedy.UNITS
    project.update_images(["a.png"], pixel_size_um=0.25)
    project.import_(results)
    assert places(project) == sorted(CENTRES)


@pytest.mark.parametrize("form", ["cp1252", "utf-16", "utf-8-sig", "xlsx"])
def test_encodings_and_workbooks(fresh, tmp_path, form):
    save(tmp_path / "a.png", field())
    rows = [["x", "y", "class", "Area µm²"], *([x, y, "Größe", 1.234] for x, y in CENTRES)]
    path = tmp_path / ("a.xlsx" if form == "xlsx" else "a.csv")
    if form == "xlsx":
        workbook = openpyxl.Workbook()
        sheet = workbook.create_sheet("second")
        for row in [["A title"], [], *rows]:
            sheet.append(row)
        workbook.save(path)
    else:
        path.write_text("\r\n".join(",".join(map(str, row)) for row in rows), form)
    project = fresh()
    project.import_(path)
    assert (places(project), column(project, "label")) == (sorted(CENTRES), ["Größe"] * 3)


def test_fiji_may_give_an_object_no_area(fresh, tmp_path):
    save(tmp_path / "a.tif", field())
    (tmp_path / "Results.csv").write_text(" ,Area,X,Y\n1,NaN,30.5,20.5\n2,197,90.5,40.5\n")
    project = fresh()
    project.import_(tmp_path / "Results.csv")
    assert places(project) == CENTRES[:2]


def test_positions_in_a_hyperstack_mean_the_same_in_every_format(fresh, tmp_path):
    """Time point 2, slice 1, of 2 × 3 with 2 channels: ImageJ's 7th or 8th picture, our plane 3."""
    save(tmp_path / "a.tif", field(2, 3, 2), "TZCYX")
    marker = "<Marker><MarkerX>30</MarkerX><MarkerY>20</MarkerY><MarkerZ>8</MarkerZ></Marker>"
    counter = (
        "<CellCounter_Marker_File><Image_Properties><Image_Filename>a.tif</Image_Filename>"
        "</Image_Properties><Marker_Data><Marker_Type><Type>1</Type><Name>live</Name>"
        f"{marker}</Marker_Type></Marker_Data></CellCounter_Marker_File>"
    )
    point = {"type": "Point", "coordinates": [30, 20], "plane": {"c": -1, "z": 0, "t": 1}}
    rois(z=0, t=1)[0].tofile(tmp_path / "a_hyper.roi")
    rois(position=6)[0].tofile(tmp_path / "a_flat.roi")
    for source in [
        tmp_path / "a_hyper.roi",
        tmp_path / "a_flat.roi",
        write(tmp_path / "CellCounter_a.xml", counter),
        write(tmp_path / "a.geojson", [{"type": "Feature", "geometry": point}]),
        write(tmp_path / "Results.csv", " ,X,Y,Ch,Slice,Frame\n1,30.5,20.5,2,1,2"),
    ]:
        project = fresh()
        project.import_(source)
        [row] = table(project)
        assert (row["plane"], row["t"], row["z"], places(project)) == ("3", "1", "0", [(30, 20)])

    project.export(tmp_path / "out.zip")
    project.export(tmp_path / "out.geojson")
    [roi] = roifile.roiread(tmp_path / "out.zip")
    [feature] = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert (roi.t_position, roi.z_position, feature["geometry"]["plane"]) == (2, 1, point["plane"])


def test_a_slice_past_the_end_names_the_way_on(fresh, tmp_path):
    save(tmp_path / "a.tif", field(2), "TYX")
    roifile.roiwrite(tmp_path / "a_RoiSet.zip", rois(position=4))
    project = fresh()
    with pytest.raises(MrhcpError, match=r"position 5.*2 time points.*--plane"):
        project.import_(tmp_path / "a_RoiSet.zip")
    project.import_(tmp_path / "a_RoiSet.zip", plane=1)
    assert column(project, "plane") == ["1"] * 3


def test_multi_point_rois_keep_their_slices_and_counters(fresh, tmp_path):
    save(tmp_path / "a.tif", field(3), "ZYX")
    roi = roifile.ImagejRoi.frompoints(CENTRES)
    roi.roitype, roi.counters = roifile.ROI_TYPE.POINT, np.uint8([0, 1, 1])
    roi.counter_positions = np.uint32([1, 2, 3])
    roi.tofile(tmp_path / "a.roi")
    project = fresh()
    project.import_(tmp_path / "a.roi")
    assert (column(project, "plane"), column(project, "label")) == ([*"012"], [*"011"])


def test_an_overlay_with_a_spline(fresh, tmp_path):
    spline = roifile.ImagejRoi.frompoints([[70.0, 30], [90, 50], [70, 70], [50, 50]])
    spline.options |= roifile.ROI_OPTIONS.SPLINE_FIT
    bar = roifile.ImagejRoi(roitype=roifile.ROI_TYPE.RECT, name="|SB|", right=9, bottom=2)
    path = save(tmp_path / "a.tif", field(), "YX", Overlays=[spline.tobytes(), bar.tobytes()])
    project = fresh()
    project.import_(path)
    [(_, outline, _, _)] = contents(project)
    assert outline.area == pytest.approx(np.pi * 20**2, rel=0.05)  # its knots hold 800 pixels
    assert fresh().import_(path, role="images").new_instances == 0


def test_pascal_voc(fresh, tmp_path):
    save(tmp_path / "set" / "JPEGImages" / "a.jpg", field())
    box = "<bndbox><xmin>23</xmin><ymin>13</ymin><xmax>39</xmax><ymax>29</ymax></bndbox>"
    text = f"<annotation><object><name>cell</name>{box}</object></annotation>"
    write(tmp_path / "set" / "Annotations" / "a.xml", text)
    project = fresh()
    project.import_(tmp_path / "set")
    assert [(o.kind, o.box, label) for _, o, label, _ in contents(project)] == [
        ("box", (12, 22, 29, 39), "cell")
    ]


def feature(corners, kind, name="Tumor"):
    shape = {"type": "Polygon", "coordinates": [[*corners, corners[0]]]}
    properties = {"objectType": kind, "classification": {"name": name}}
    return {"type": "Feature", "geometry": shape, "properties": properties}


@pytest.mark.parametrize("kind", ["cell", "annotation"])
def test_qupaths_parent_annotations_are_regions(fresh, tmp_path, kind):
    save(tmp_path / "a.png", field())
    parent = feature([[2, 2], [110, 2], [110, 90], [2, 90]], "annotation")
    cells = [feature(ring(*centre).tolist(), kind) for centre in CENTRES]
    project, path = fresh(), write(tmp_path / "a.geojson", [parent, *cells])
    project.import_(path)
    assert places(project) == sorted(CENTRES)
    assert [(r.name, r.outline.area) for r in project.image("a.png").regions] == [
        ("Tumor", 108 * 88)
    ]
    assert fresh().import_(path, role="objects").new_instances == 4


def test_a_crowd_is_no_object_but_cvats_masks_are(fresh, tmp_path):
    save(tmp_path / "a.png", field())
    content = coco([("A", [1, 1, 5, 5]), ("A", [11, 1, 5, 5]), ("A", [21, 1, 5, 5])], shape=SHAPE)
    content["annotations"][1] |= {"iscrowd": 1}
    content["annotations"][2] |= {"iscrowd": 1, "attributes": {"occluded": False}}
    project = fresh()
    assert project.import_(write(tmp_path / "a.json", content)).left_out.total() == 1
    assert places(project) == [(3, 3), (23, 3)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("via.json", {"a": {"regions": [{"shape_attributes": {}}]}}, "VIA.*Export COCO"),
        ("tasks.json", [{"result": [{"original_width": 9}]}], "Label Studio.*Export COCO"),
        ("a.csv", "x,y,class\n" + "".join(f"{n},9,c{n}\n" for n in range(9)), "class of its own"),
        ("a.csv", "x,y\n5,5\n500,500\n700,700", "outside their image"),
    ],
)
def test_what_cannot_be_right_stops_a_folders_import(fresh, tmp_path, name, content, cause):
    save(tmp_path / "in" / "a.png", field())
    write(tmp_path / "in" / name, content)
    project = fresh()
    with pytest.raises(MrhcpError, match=cause):
        project.import_(tmp_path / "in")
    assert not project.images()


@pytest.mark.parametrize("key", [("label",), ("centroid",)])
def test_measurements_join_by_id_or_by_position(fresh, tmp_path, key):
    import pandas

    save(tmp_path / "a.png", field())
    project = fresh()
    project.import_(save(tmp_path / "a_masks.png", LABELS))
    own = regionprops_table(LABELS, LABELS * 1.5, (*key, "area", "intensity_max"))
    pandas.DataFrame(own | {"note": list("abc")})[::-1].to_csv(tmp_path / "a.csv", index=False)
    done = project.import_(tmp_path / "a.csv", role="measurements")
    assert (done.measured, done.new_instances) == (3, 0)
    rows = table(project, "csv")
    assert [float(row["intensity_max"]) for row in rows] == [1.5, 3, 4.5]
    assert ("note" in rows[0], rows[0]["area (imported)"]) == (False, "197.0")
    project.undo()
    assert not [name for name in table(project, "csv")[0] if "imported" in name]

    with pytest.raises(MrhcpError, match="only 0 of its 1 rows"):
        project.import_(write(tmp_path / "a.csv", "x,y,size\n1,1,5"), role="measurements")
