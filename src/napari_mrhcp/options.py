"""The choices, defaults and limits of `Project`'s parameters, for a front end to offer."""

from napari_mrhcp.conformal.acceptance import DEFAULT_MAX_ERROR
from napari_mrhcp.conformal.calibration import MAX_BINS
from napari_mrhcp.conformal.methods import METHODS
from napari_mrhcp.detection.config import OWN_SUFFIX
from napari_mrhcp.detection.proposals import SEGMENTERS
from napari_mrhcp.evaluation.contrast_tables import MEASURE_TITLES as MEASURES
from napari_mrhcp.evaluation.shaping import RULES as SHAPING_RULES
from napari_mrhcp.formats.sources import FORMATS as IMPORT_FORMATS
from napari_mrhcp.formats.taxonomy import PRESETS
from napari_mrhcp.workflow.exchange.exporting import FORMATS as EXPORT_FORMATS
from napari_mrhcp.workflow.finding.detector_training import DEFAULT_MINUTES, SCRATCH
from napari_mrhcp.workflow.learning.promise import CONDITIONS
from napari_mrhcp.workflow.readers.agreeing import AGREEMENT_SECTION
from napari_mrhcp.workflow.results.counting import LEVELS as COUNT_LEVELS
from napari_mrhcp.workflow.results.sections import REPORT_SECTIONS

__all__ = [
    "AGREEMENT_SECTION",
    "CONDITIONS",
    "COUNT_LEVELS",
    "DEFAULT_MAX_ERROR",
    "DEFAULT_MINUTES",
    "EXPORT_FORMATS",
    "IMPORT_FORMATS",
    "MAX_BINS",
    "MEASURES",
    "METHODS",
    "OWN_SUFFIX",
    "PRESETS",
    "REPORT_SECTIONS",
    "SCRATCH",
    "SEGMENTERS",
    "SHAPING_RULES",
]
