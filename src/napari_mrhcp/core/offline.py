"""Import this before ultralytics or OpenVINO: by default they send analytics and install things."""

import os
import sys

from platformdirs import user_cache_dir

os.environ.update(
    YOLO_OFFLINE="1",
    YOLO_AUTOINSTALL="false",
    YOLO_VERBOSE="false",
    YOLO_CONFIG_DIR=user_cache_dir("napari-mrhcp"),
    ULTRALYTICS_SAFE_LOAD="1",
)
# Merely importing OpenVINO sends an event, unless this package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
