"""Each reader on a small and a large synthetic file and on one past the limits, and long stacks.

Times are CPU seconds in one process, after a first use has loaded the libraries.
"""

import struct
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import tifffile

from benchmarks import common
from napari_mrhcp import MrhcpError, Project
from napari_mrhcp.formats.images import open_file

HUGE = 2_000_000


def noise(planes: int, side: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 4096, (planes, side, side), np.uint16)


def discs(side: int) -> np.ndarray:
    """A label image with an object every 16 pixels."""
    y, x = np.indices((side, side))
    inside = np.hypot(y % 16 - 8, x % 16 - 8) < 5
    return (inside * (y // 16 * (side // 16) + x // 16 + 1)).astype(np.uint32)


def czi(path: Path, data: np.ndarray, huge: bool) -> None:
    from pylibCZIrw.czi import create_czi

    with create_czi(str(path)) as file:
        for z, plane in enumerate(data):
            file.write(plane[..., None], location=(HUGE * z * huge, 0), plane={"Z": z})


def lif(path: Path, data: np.ndarray, huge: bool) -> None:
    lengths = HUGE if huge else data.shape[2], data.shape[1], len(data)
    steps = 2 * np.cumprod([1, *lengths[:2]])
    axes = "".join(
        f'<DimensionDescription DimID="{n}" NumberOfElements="{length}" Origin="0" Length="1" '
        f'Unit="m" BitInc="0" BytesInc="{step}"/>'
        for n, (length, step) in enumerate(zip(lengths, steps, strict=True), 1)
    )
    channel = (
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" '
        'Min="0" Max="1" Unit="" LUTName="Gray" IsLUTInverted="0" BytesInc="0" BitInc="0"/>'
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Children><Element Name="b"><Data>'
        f"<Image><ImageDescription><Channels>{channel}</Channels><Dimensions>{axes}</Dimensions>"
        f'</ImageDescription></Image></Data><Memory Size="{data.nbytes}" MemoryBlockID="M"/>'
        "</Element></Children></Element></LMSDataContainerHeader>"
    )
    head = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, data.nbytes, 0x2A, 1) + "M".encode("utf-16-le")
    path.write_bytes(head + block + data.tobytes())


def hdf5(path: Path, data: np.ndarray, huge: bool) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        if huge:
            file.create_dataset("data", (HUGE, HUGE), "u2", chunks=(64, 64))
        else:
            file.create_dataset("data", data=data)


def nifti(path: Path, data: np.ndarray, huge: bool) -> None:
    import nibabel

    content = bytearray(nibabel.Nifti1Image(data.T, np.eye(4)).to_bytes())
    if huge:
        struct.pack_into("<5h", content, 40, 4, 2, 2, 30_000, 30_000)
    path.write_bytes(content)


def jpeg_2000(path: Path, data: np.ndarray, huge: bool) -> None:
    import imagecodecs

    content = bytearray(imagecodecs.jpeg2k_encode(data[0], level=0))
    if huge:
        struct.pack_into(">II", content, content.index(b"ihdr") + 4, HUGE, HUGE)
    path.write_bytes(content)


def cellpose(path: Path, side: int) -> None:
    np.save(path, {"masks": discs(side)})


def workbook(path: Path, side: int) -> None:
    from napari_mrhcp.formats import excel
    from napari_mrhcp.formats.tables import OutputTable

    excel.write(path, {"points": OutputTable.of_rows(["x", "y"], centres(side))})


def results(path: Path, side: int) -> None:
    rows = (f"{n},69,{x},{y}\n" for n, (x, y) in enumerate(centres(side), 1))
    path.write_text(" ,Area,X,Y\n" + "".join(rows))


def voc(path: Path, side: int) -> None:
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    boxes = (box.format(x - 4, y - 4, x + 4, y + 4) for x, y in centres(side))
    objects = (f"<object><name>a</name><bndbox>{each}</bndbox></object>" for each in boxes)
    path.write_text(f"<annotation>{''.join(objects)}</annotation>")


def cell_counter(path: Path, side: int) -> None:
    marker = "<Marker><MarkerX>{}</MarkerX><MarkerY>{}</MarkerY></Marker>"
    markers = "".join(marker.format(*centre) for centre in centres(side))
    path.write_text(
        "<CellCounter_Marker_File><Marker_Data><Marker_Type><Type>1</Type>"
        f"{markers}</Marker_Type></Marker_Data></CellCounter_Marker_File>"
    )


def centres(side: int) -> list[tuple[int, int]]:
    return [(x, y) for y in range(8, side, 16) for x in range(8, side, 16)]


IMAGES = {"a.czi": czi, "a.lif": lif, "a.h5": hdf5, "a.nii": nifti, "a.jp2": jpeg_2000}
ANNOTATIONS: dict[str, Callable[[Path, int], object]] = {
    "a_masks.tif": lambda path, side: tifffile.imwrite(path, discs(side)),
    "a_seg.npy": cellpose,
    "a.xlsx": workbook,
    "Results.csv": results,
    "a.xml": voc,
    "CellCounter_a.xml": cell_counter,
}


def cpu_time(work: Callable[[], object]) -> float:
    time.sleep(0.1)  # a file that was written just now is never kept open
    start = time.process_time()
    work()
    return time.process_time() - start


def refusal(work: Callable[[], object]) -> str:
    start = time.process_time()
    try:
        work()
    except MrhcpError as error:
        return f"refused in {time.process_time() - start:.2f} s: {error.problem[:60]}"
    return "NOT REFUSED"


def read_all(path: Path) -> None:
    file = open_file(path)
    for plane in range(file.planes):
        file.read(plane).read()


def time_images(new_folder: Callable[[], Path], microscopes: Path) -> None:
    for name, write in IMAGES.items():
        cells = []
        for shape in (9, 64), (9, 256), (16, 2048):
            write(path := new_folder() / name, noise(*shape), False)
            seconds = cpu_time(partial(read_all, path))
            cells.append(f"{path.stat().st_size / 2**20:,.1f} MB in {seconds:.2f} s")
            path.unlink()
        write(path := new_folder() / name, noise(2, 64), True)
        print(name, *cells[1:], refusal(partial(read_all, path)), sep="; ", flush=True)
    if (path := microscopes / "cluster.nd2").exists():
        read_all(path)
        copy = new_folder() / path.name
        copy.write_bytes(path.read_bytes())
        print(f"{path.name}; 0.5 MB in {cpu_time(lambda: read_all(copy)):.2f} s")


def time_annotations(new_folder: Callable[[], Path]) -> None:
    for name, write in ANNOTATIONS.items():
        cells = []
        for side in 64, 256, 2048:
            folder = new_folder()
            tifffile.imwrite(folder / "a.tif", np.zeros((side, side), np.uint8))
            write(folder / name, side)
            with Project.create(folder / "project") as project:
                seconds = cpu_time(partial(project.import_, folder / name, images=folder / "a.tif"))
            cells.append(f"{len(centres(side)):,} objects in {seconds:.2f} s")
        if name.endswith(".tif"):
            tifffile.imwrite(folder / name, shape=(20_000, 20_000), dtype="u1")
        else:
            with (folder / name).open("r+b") as file:
                file.truncate(500 * 2**20)
        with Project(folder / "project") as project:
            past = refusal(partial(project.import_, folder / name, images=folder / "a.tif"))
        print(name, *cells[1:], past, sep="; ", flush=True)


def time_stacks(new_folder: Callable[[], Path]) -> None:
    """Objects of four slices each, in a compressed stack."""
    for planes in 12, 40, 400:
        folder, masks = new_folder(), discs(256) * (discs(256) % 16 == 1)
        masks = np.stack([(masks + 256 * (z // 4)) * (masks > 0) for z in range(planes)])
        tifffile.imwrite(folder / "a.tif", noise(planes, 256), compression="zlib")
        tifffile.imwrite(folder / "a_masks.tif", masks, compression="zlib")
        with Project.create(folder / "project") as project:
            times = {"import": cpu_time(partial(project.import_, folder / "a_masks.tif"))}
            for format in "csv", "yolo", "cvat", "imagej":
                times[format] = cpu_time(partial(project.export, folder / format, format))
        if planes > 12:
            print(f"{planes} planes", *(f"{k} {v:.2f} s" for k, v in times.items()), sep="; ")


def main() -> None:
    options = common.parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        numbers = count()

        def new_folder() -> Path:
            (folder := Path(scratch, str(next(numbers)))).mkdir()
            return folder

        time_images(new_folder, options.data.parent / "formats" / "microscopes")
        time_annotations(new_folder)
        time_stacks(new_folder)


if __name__ == "__main__":
    main()
