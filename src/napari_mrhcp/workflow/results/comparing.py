"""Comparing a study's conditions, with the subject as the replicate."""

import re
from dataclasses import replace

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.words import counted, listed
from napari_mrhcp.evaluation.contrasts import ConditionComparison, MeasuredCondition, contrasts
from napari_mrhcp.evaluation.estimation import UNKNOWN, CountEstimate
from napari_mrhcp.evaluation.replicates import measure_replicates
from napari_mrhcp.workflow.results.missed_objects import with_missed
from napari_mrhcp.workflow.results.observations import (
    CountingArea,
    Observations,
    numbered,
    read_observations,
)
from napari_mrhcp.workflow.workspace import Workspace

_CONTROL = re.compile(r"control|ctrl|cnt|ctl|healthy|normal|untreated|vehicle|wt|wild.?type", re.I)


def compare(
    project: Workspace, *, border: bool = True, progress: Progress = silent
) -> ConditionComparison:
    """Compare the conditions in each class's share, density, area fraction and mean diameter.

    Each subject gives one value, from all its images together, corrected with its audits. An image
    that has no subject is taken for one. With one subject on a side, nothing is tested.

    The test is Welch's, or the paired t-test if both conditions have exactly the same subjects. The
    spread between subjects is never taken to be smaller than the condition's audits can show, so
    with no audits the interval is very wide. `p` has Benjamini and Hochberg's correction over the
    classes and the pairs of conditions, for each measure. The intervals have no correction.

    Parameters
    ----------
    border : bool
        Whether objects that touch an image's edge count.

    Returns
    -------
    ConditionComparison
    """
    return comparison_of(read_observations(project, progress), border)


def comparison_of(observed: Observations, border: bool) -> ConditionComparison:
    """`compare`, from objects that have been read."""
    used = [area for area in observed.areas if area.image.condition]
    names = in_order({area.image.condition or "" for area in used})
    if len(names) < 2:
        raise MrhcpError(
            "A comparison needs objects in two conditions. Give each image its condition and "
            "subject, by a pattern in the file names, a sample sheet or one by one."
        )
    refuse_mixed(used)
    uncalibrated = _images([area for area in used if not area.image.pixel_size_um])
    units = {"share": "", "density": "per mm²", "area_fraction": "", "diameter": "µm"}
    if len(uncalibrated) == len(_images(used)):
        units |= {"density": "per megapixel", "diameter": "px"}
    elif uncalibrated:
        del units["density"], units["diameter"]
    unmeasurable = observed.unmeasurable
    units = {measure: unit for measure, unit in units.items() if measure not in unmeasurable}
    conditions = [_measured(observed, name, border, not uncalibrated) for name in names]
    found = contrasts(conditions, [entry.name for entry in observed.taxonomy.classes], units)

    anonymous = _images([area for area in used if not area.image.subject])
    notes = {
        "Each image with no subject was taken for one, which overstates the evidence if several "
        "are of one subject": anonymous,
        "Left out for having no condition": _images(
            [area for area in observed.areas if not area.image.condition]
        ),
        "Not yet looked at, and so left out": [area.name for area in observed.not_searched],
        "Densities and diameters are not in µm, since these have no pixel size": uncalibrated,
        "An object counts once for each slice in": list(observed.unjoined),
        "Described and not tested, for having only one subject": [
            each.name for each in conditions if len(each.subjects) < 2
        ],
    }
    lines = [f"{note}: {listed(items)}." for note, items in notes.items() if items]
    lines += dict.fromkeys(unmeasurable.values())
    if unlabelled := int((observed.data.outcome == UNKNOWN).sum()):
        lines.append(
            f"With no label yet, which widens the intervals: {counted(unlabelled, 'object')}."
        )
    named = len(anonymous) < len(_images(used))
    return ConditionComparison(
        comparisons=found,
        replicate="subject" if named else "image",
        notes=lines,
        failures=list(observed.failures),
    )


def in_order(conditions: set[str]) -> list[str]:
    """What is named like a control comes first, so that differences are taken from it."""
    return sorted(conditions, key=lambda name: (not _CONTROL.match(name), name.casefold(), name))


def subject_of(area: CountingArea) -> tuple[str, ...]:
    """What tells one replicate from another: the subject, or else the image or its stack."""
    image = area.image
    return (image.subject,) if image.subject else (image.path, image.stack_title)


def refuse_mixed(areas: list[CountingArea]) -> None:
    """Whole images and cells measure different things, so they are never set side by side."""
    whole = [area.name for area in areas if area.region is None]
    if 0 < len(whole) < len(areas):
        raise MrhcpError(
            f"Some images are counted in their regions, and these would be counted whole: "
            f"{listed(whole)}. Outline their regions too, or remove those of the others."
        )


def _measured(observed: Observations, name: str, border: bool, physical: bool) -> MeasuredCondition:
    own = np.array([area.image.condition == name for area in observed.areas])
    areas = [observed.areas[place] for place in np.flatnonzero(own)]
    subjects, subject = numbered(map(subject_of, areas))
    scale = np.array([area.image.pixel_size_um if physical else 1 for area in areas], float) ** 2
    rows = own[observed.area] & (~observed.on_border | border)
    place = own.cumsum()[observed.area[rows]] - 1

    def add_missed(found: CountEstimate) -> CountEstimate:
        if not observed.windows:
            return found
        ids = np.array([area.image.id for area in areas])
        weights = np.bincount(place, minlength=len(areas)) + 1
        return with_missed(found, observed.windows, ids, weights, np.zeros(len(areas), int))[0]

    measures = measure_replicates(
        observed.data[rows],
        len(observed.taxonomy.classes),
        subject[place],
        observed.pixels[rows] * scale[place],
        np.bincount(subject, scale * [area.pixels for area in areas]),
        add_missed,
    )
    per_million = {key: 1e6 * values for key, values in vars(measures["density"]).items()}
    measures["density"] = replace(measures["density"], **per_million)
    return MeasuredCondition(name, subjects, measures)


def _images(areas: list[CountingArea]) -> list[str]:
    return list({area.image.id: area.image_name for area in areas}.values())
