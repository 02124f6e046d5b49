"""The choices, defaults and limits of `Project`'s parameters, for a front end to offer.

Attributes
----------
AGREEMENT_SECTION : str
    The title under which `report_section` gives the readers' agreement.
CONDITIONS : str
    The conditions of the promise, as a paragraph for people to read.
COUNT_LEVELS : tuple of str
    What `counts` can count by.
DEFAULT_MAX_ERROR : float
    The limit on wrong auto-accepted labels until `calibrate` sets another.
DEFAULT_MINUTES : float
    The time budget of `train_detector`.
EXPORT_FORMATS, IMPORT_FORMATS
    The formats that `export` and `import_` take, by name.
MAX_BINS : int
    The most bins of image intensity that `calibrate` takes.
MEASURES : dict
    The title of each measure that `compare` gives.
METHODS : tuple of str
    The conformal methods that `calibrate` takes.
OWN_SUFFIX : str
    The suffix of the weights that `train_detector` writes.
PRESETS : dict
    The file of each taxonomy that `Project.create` knows by name.
REPORT_SECTIONS : tuple of str
    The titles that `report_section` takes.
SCRATCH : str
    The `base` with which `train_detector` starts from no weights.
SEGMENTERS : dict
    The methods that `find_objects` takes, each with its title and what it suits.
SHAPING_RULES : dict
    The title of each rule that `shape_sets` takes.
"""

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
