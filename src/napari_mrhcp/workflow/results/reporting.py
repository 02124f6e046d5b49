"""The report, and its sections one by one for the widget."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from napari_mrhcp.conformal.adjustment import adjustment_for
from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.palette import label_colors
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.core.words import counted
from napari_mrhcp.evaluation import document, tables
from napari_mrhcp.evaluation.comparison import TITLES
from napari_mrhcp.evaluation.document import Block, ReportTable
from napari_mrhcp.features.names import REFERENCE_NAMES
from napari_mrhcp.store import history, records
from napari_mrhcp.workflow.learning import measuring, promise
from napari_mrhcp.workflow.learning.state import current_state, model_version
from napari_mrhcp.workflow.outputs import check_output
from napari_mrhcp.workflow.readers.agreeing import (
    AGREEMENT_SECTION,
    agreement_section,
    readers_paragraph,
)
from napari_mrhcp.workflow.results import counting, evaluating, figures, methods_text, study_figures
from napari_mrhcp.workflow.results.observations import Observations, read_observations
from napari_mrhcp.workflow.review.status import tallies
from napari_mrhcp.workflow.workspace import Workspace

Section = Callable[[Workspace, Progress], list[Block]]
_FOR_A_PAPER = "For a paper"
_EXAMPLES = 12
_MOST_POINTS = 400
_MEASURED_IMAGES = 200


def report(
    project: Workspace, path: str | Path, *, border: bool = True, progress: Progress = silent
) -> None:
    """Write the results and the evidence for them as one HTML file that needs no other.

    Parameters
    ----------
    path : str or Path
        The file. It must end in `.html`.
    border : bool
        Whether objects that touch an image's edge count.
    progress : callable, optional
        Called with a message and the share done.
    """
    path = check_output(project, path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise MrhcpError(f"{path}: the report's name must end in .html.")
    levels = list(counting.LEVELS)[1:]
    step = 1 / (len(SECTIONS) + 1)
    observed = read_observations(project, within(progress, 0, step))
    parts = {
        "Counts": counts_section(observed, levels, border),
        "Conditions": study_figures.conditions_section(observed, border=border),
    }
    sections = SECTIONS | {_FOR_A_PAPER: partial(_methods_and_versions, observed=observed)}
    for place, (title, section) in enumerate(sections.items(), 1):
        try:
            parts[title] = section(project, within(progress, place * step, (place + 1) * step))
        except Cancelled:
            raise
        except MrhcpError as error:
            parts[title] = [f"Left out: {error.problem}"]
    if agreement := agreement_section(project, silent):
        parts[AGREEMENT_SECTION] = agreement
    with atomic(path) as draft:
        draft.write_text(document.html_page(f"Report on {project.folder.name}", parts), "utf-8")


def counts_section(observed: Observations, levels: Sequence[str], border: bool) -> list[Block]:
    """The whole project, and then its parts at each of the levels."""
    from napari_mrhcp.evaluation import plots

    whole, *parts = (counting.counts_of(observed, by, border) for by in ["project", *levels])
    colors = list(map(label_colors(observed.taxonomy).__getitem__, observed.taxonomy.class_ids))
    blocks: list[Block] = [*whole.failures, *whole.notes, tables.counts(whole.strata[0])]
    if colors:
        blocks.append(plots.for_report("Counts", plots.counts(whole.strata[0], colors)))
    for found in parts:
        if found.by == "region":
            if whole.strata[0].regions or len(parts) == 1:
                blocks.insert(0, tables.regions(found))
        elif len(found.strata) == 1:
            continue
        elif found.by == "condition":
            blocks += map(tables.counts, found.strata[: tables.MOST_STRATA])
        else:
            blocks.append(tables.counts_side_by_side(found))
    return blocks


def _reliability(project: Workspace, progress: Progress) -> list[Block]:
    from napari_mrhcp.evaluation import plots

    found = evaluating.reliability(project, progress=progress)
    matrix = plots.confusion(np.array(found.confusion), [rating.name for rating in found.classes])
    note = "Held-out labels against the likeliest class, whether or not it would be accepted."
    return [tables.reliability(found), plots.for_report("Confusion matrix", matrix, note)]


def _appearance(project: Workspace, progress: Progress) -> list[Block]:
    from napari_mrhcp.evaluation import plots

    catalogue = figures.browse_a_sample(project, within(progress, 0, 0.5))
    name, colors = catalogue.taxonomy.name, label_colors(catalogue.taxonomy)
    crops = figures.montage(project, catalogue, _EXAMPLES, within(progress, 0.5, 0.8))
    shown = figures.examples(catalogue, _MOST_POINTS)
    points = {name(label): catalogue.positions[rows] for label, rows in shown.items()}
    feature_map = plots.feature_map(points, {name(label): colors[label] for label in shown})
    tables = list(catalogue.tables.values())[:: -(-len(catalogue.tables) // _MEASURED_IMAGES)]
    parts = [(table.image, table.stored) for table in tables]
    measured, _ = measuring.measured(project, catalogue.spec, parts, within(progress, 0.8, 1))
    descriptors = measured[:, : len(REFERENCE_NAMES)]
    return [
        plots.for_report(
            "Examples", crops, "Drawn at random from the decided and the auto-accepted."
        ),
        plots.for_report("Feature map", feature_map, f"Up to {_MOST_POINTS} of each class."),
        plots.for_report(
            "Correlations of descriptors", plots.correlations(descriptors, REFERENCE_NAMES)
        ),
    ]


def _comparison(project: Workspace, progress: Progress) -> list[Block]:
    from napari_mrhcp.evaluation import plots

    found = evaluating.evaluate(project, progress=progress)
    methods, *others = tables.comparison(found)
    note = "Left: lower and further right is better. Right: honest probabilities lie on the line."
    curves = plots.for_report("Set size and confidence", plots.methods(found), note)
    return [methods, curves, *tables.breakdown(found.methods), *others]


def _methods_and_versions(
    project: Workspace, progress: Progress, observed: Observations | None = None
) -> list[Block]:
    current, db = current_state(project), project.db
    rows = [
        ["Written on", date.today().isoformat()],
        ["Model", str(current.record.model or "none")],
        ["Calibration", str(current.number or "none")],
        ["Detector", str(records.in_use(db, "detector") or "none")],
        ["Taxonomy", str(records.in_use(db, "taxonomy") or "none")],
        ["Frozen", "yes" if project.settings.frozen else "no: these figures move as it learns"],
        ["Last history entry", str(history.last_entry(db))],
        *([name, version(name)] for name in ("napari-mrhcp", "lightgbm", "torch", "ultralytics")),
    ]
    promised = promise.promise(project, progress=progress)
    before, after = methods_text.study_sentences(project, progress, observed)
    labelling = _labelling(project, promised, progress)
    paragraph = " ".join(filter(None, [*before, labelling, readers_paragraph(project), *after]))
    return [paragraph, ReportTable("Versions", ["What", "Version"], rows, text_columns=(0, 1))]


def _labelling(project: Workspace, promised: promise.Promise, progress: Progress) -> str:
    """How the objects got their labels, and whether all of them have one."""
    failures: list[str] = []
    found = tallies(project, failures=failures, progress=progress)
    waiting = sum(tally.to_review for tally in found)
    automatic = any(status == Status.AUTO for tally in found for status, _ in tally.counts)
    by_hand = not (waiting or automatic or failures)
    sentences = [
        "Every label was given by a person or imported." * by_hand,
        _paragraph(project, promised) if promised.accepting else promised.sentence * (not by_hand),
        f"The review was not finished: {counted(waiting, 'object')} waited." * bool(waiting),
    ]
    return " ".join(filter(None, sentences))


def _paragraph(project: Workspace, promised: promise.Promise) -> str:
    used, settings = model_version(project), project.settings
    assert used
    model, features = used.record, "descriptors of size, shape, intensity and texture"
    if model.spec.network:
        features += f" and the embeddings of a pretrained network ({model.spec.network})"
    if model.measurements:
        features += f", and on {', '.join(model.measurements)},"
    adjustment = adjustment_for(settings.adjustment, model.labels)
    adjusted = f" ({adjustment.name.lower()})" if adjustment else ""
    sentences = [
        f"A classifier on {features} was trained on {model.examples:,} labels.",
        f"Its probabilities{adjusted} were turned into label sets with the nonconformity score of "
        f"{TITLES.get(settings.method, settings.method)}. Only sets of one class were accepted.",
        promised.methods,
        promised.sentence,
        promise.CONDITIONS,
        promised.measured,
        promised.worst,
        "Counts of objects that no person decided were corrected with the audits, by a weighted, "
        "post-stratified difference estimator. Their 95% intervals cover labelling errors in these "
        "images, not variation between samples.",
    ]
    return " ".join(filter(None, sentences))


SECTIONS: dict[str, Section] = {
    "Trust in each class": _reliability,
    "What the classes look like": _appearance,
    "Methods compared": _comparison,
    _FOR_A_PAPER: _methods_and_versions,
}
"""Those that follow the counts."""
