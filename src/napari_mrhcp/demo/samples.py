"""Images for File > Open Sample. The real ones come from their publishers' pinned commits."""

from pathlib import Path
from typing import Any, NamedTuple

from napari_mrhcp.core.errors import MrhcpError

LayerData = tuple[Any, dict[str, Any], str]
_GITHUB = "https://raw.githubusercontent.com"
_FRAMEWORK = "Semi-automatic-Annotation-Framework-for-Neutrophil-Ultrastructure"


class Sample(NamedTuple):
    """Public images to download: their credit, their address and a checksum for each file."""

    credit: str
    url: str
    sha256: dict[str, str]


NEUTROPHILS = Sample(
    "Ahmad et al. 2025, MIT licence",
    f"{_GITHUB}/MedImagingAI/{_FRAMEWORK}/d7c7fde12485241be388a50c291cc1046f49804a"
    f"/{_FRAMEWORK}/sample_images/",
    {
        "ASD027--003.jpg": "5bec2a78dc2c1211049bb9d0c8284637a4c082864e318981fcae367c9d323375",
        "CNT042_001.jpg": "f7ec5b385cea4bfaaf1fada41a42e91b565b034faf0243f520fc077009485c77",
    },
)
BLOOD_SMEARS = Sample(
    "Chula-RBC-12, Naruenatthanaset et al. 2021, MIT licence",
    f"{_GITHUB}/Chula-PIC-Lab/Chula-RBC-12-Dataset/fa130f48135d79bbd69f8e540b533511017d6896"
    "/Dataset/",
    {
        "1.jpg": "2a8efd05b80339985c94bff5f2d6587e1e8093303e7af224a64675b5476c95e6",
        "2.jpg": "e59ea11e432aa318e59e5dc8ecbef1497a962a41a0c9701c1a91c3fd776b0ab2",
        "3.jpg": "5cec86d9adbe6717409b1a8f0bb1737d260972f45c3508c1452ba39a3e233807",
        "5.jpg": "88ee10a4789799257e5e3fc57301c4aed7b1d11aa813107895fd00d904c5a0b5",
    },
)


def neutrophil_micrographs() -> list[LayerData]:
    return layers(NEUTROPHILS)


def blood_smears() -> list[LayerData]:
    return layers(BLOOD_SMEARS)


def synthetic_micrograph() -> list[LayerData]:
    """One synthetic micrograph with its objects as a Labels layer. It needs no download."""
    import numpy as np

    from napari_mrhcp.demo.synthetic import micrograph

    image, outlines, _ = micrograph(99)
    labels = np.zeros(image.shape, np.uint16)
    for number, outline in enumerate(outlines, 1):
        labels[outline.slices][outline.mask] = number
    return [
        (image, {"name": "synthetic neutrophil"}, "image"),
        (labels, {"name": "synthetic outlines"}, "labels"),
    ]


def layers(sample: Sample) -> list[LayerData]:
    """An image layer for each file, with only the top one showing."""
    from napari_mrhcp.formats.images import open_image

    paths = fetch(sample)
    about = {"credit": sample.credit}
    return [
        (
            open_image(path).data,
            {"name": path.stem, "visible": path == paths[-1], "metadata": about.copy()},
            "image",
        )
        for path in paths
    ]


def fetch(sample: Sample) -> list[Path]:
    """The sample's files in the user's cache, downloaded unless they are there and intact."""
    import pooch

    files = pooch.create(
        pooch.os_cache("napari-mrhcp") / "samples", sample.url, registry=sample.sha256
    )
    paths = []
    for name in sample.sha256:
        try:
            paths.append(Path(files.fetch(name)))
        except OSError as error:
            raise MrhcpError(
                f"{files.get_url(name)}: cannot be downloaded ({type(error).__name__})."
            ) from error
        except ValueError as error:
            raise MrhcpError(f"{files.get_url(name)}: this is not the published file.") from error
    return paths
