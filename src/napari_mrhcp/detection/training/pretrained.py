"""The published YOLO11n-seg weights, from which training starts unless it is told otherwise."""

import os
from pathlib import Path
from zipfile import is_zipfile

import pooch

URL = "https://github.com/ultralytics/assets/releases/download/v8.3.0/yolo11n-seg.pt"
NAME = "yolo11n-seg.pt"
_TIMEOUT_SECONDS = 10


def fetch() -> Path | None:
    """The file, which is downloaded the first time. None if that fails or YOLO_OFFLINE is set."""
    path = pooch.os_cache("napari-mrhcp") / NAME
    if not path.exists() and not os.environ.get("YOLO_OFFLINE"):
        pooch.get_logger().setLevel("WARNING")
        try:
            download = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
            pooch.retrieve(URL, None, NAME, path.parent, downloader=download)
        except OSError:
            return None
        if not is_zipfile(path):  # a hotel's login page, say
            path.unlink()
    return path if path.exists() else None
