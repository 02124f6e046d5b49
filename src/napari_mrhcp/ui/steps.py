"""What to do next, in a sentence and a button or two."""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Labels, Layer
from qtpy.QtWidgets import QFileDialog

from napari_mrhcp import Detected, Image, InstanceTable, StudyStatus
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.words import counted
from napari_mrhcp.ui.batches import report_batch
from napari_mrhcp.ui.layers import Slice, inputs
from napari_mrhcp.ui.learner import Learner
from napari_mrhcp.ui.replacing import ask_to_replace
from napari_mrhcp.ui.reviewer import Reviewer
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.starting import new_project, open_project
from napari_mrhcp.ui.tools.layer_sources import is_volume, layer_source

OUTLINE_CELLS, DRAW_CELL = "Outline cells", "Draw a cell"
CELL_TOOLS = {
    OUTLINE_CELLS: "Drag a box around each cell. Shift-click adds to the last outline, "
    "and right-click takes away.",
    DRAW_CELL: "Click corners around a cell, and double-click the last.",
}


class Action(NamedTuple):
    """A button's words, and what it does."""

    words: str
    do: Callable[[], object]


class Stage(Enum):
    """The stages of a study, each with what its button offers."""

    IMAGES = "Pixel sizes, subjects and conditions of all the images"
    CELLS = "Outline cells or other regions, and leave parts of them out"
    OUTLINES = "Compare the ways of finding objects on this image"
    REVIEW = "Answer the next question"
    RESULTS = "The table of cells, the figures, and the conditions compared"


class NextStep(NamedTuple):
    """What the top of the dock advises, and the stage that the study is in."""

    sentence: str
    actions: list[Action]
    """The first is the one to take."""
    stage: Stage = Stage.REVIEW


def open_tool(session: Session, name: str) -> None:
    """Call a function of the toolbox, which is slow to import."""
    from napari_mrhcp.ui import toolbox

    with session.reporting():
        getattr(toolbox, name)(session)


def enter(stage: Stage, session: Session, reviewer: Reviewer) -> None:
    """Go to a stage, whichever is due."""
    tools = {
        Stage.IMAGES: "study",
        Stage.CELLS: "outline_cells",
        Stage.OUTLINES: "choose_method",
        Stage.RESULTS: "results",
    }
    if stage in tools:
        open_tool(session, tools[stage])
    else:
        session.use_tool("")
        reviewer.advance()


def next_step(session: Session, reviewer: Reviewer, learner: Learner) -> NextStep:
    unsearched, study = session.snapshot.unsearched, session.snapshot.study
    project, table = session.project, session.table
    if project is None:
        sentence = "Start with a project: a folder that keeps your classes, labels and models."
        return NextStep(sentence, beginnings(session), Stage.IMAGES)
    if session.slice is None:
        return NextStep(
            "Drop a folder of images on napari, or import one.",
            [Action("Import images…", partial(open_tool, session, "import_"))],
            Stage.IMAGES,
        )
    here = session.image.id if session.image else 0
    fresh = [image for image in unsearched if image.id > here]
    fresh += [image for image in unsearched if image.id < here]
    onward = []
    if fresh:
        ready = session.snapshot.in_use.detector and (
            fresh[0].regions.digest or not study.by_region
        )
        words = "Detect in next image" if ready else "Open next image"
        onward.append(Action(words, partial(_turn_to, session, fresh[0], study)))
    if not table:
        return _before_review(session, study, fresh, onward)
    if len(table.taxonomy.classes) < 2:
        return NextStep(
            "Name at least two classes to tell apart.",
            [Action("Edit classes…", partial(open_tool, session, "classes"))],
        )
    if table.provisional or (table.calibration and not table.model):
        return NextStep(
            "These objects are not classified yet.", [Action("Classify", session.update)]
        )
    if reviewer.has_questions:
        actions = [] if reviewer.asking else [Action("Review next", reviewer.advance), *onward]
        return NextStep(_progress_sentence(table, learner), actions)
    if not learner.idle:
        actions = [] if reviewer.advancing else [Action("Review next", reviewer.advance)]
        return NextStep("The model is catching up with your answers.", [*actions, *onward])
    skipped = len(learner.upcoming.skipped)
    again = [Action("Review skipped", reviewer.ask_skipped)] if skipped else []
    done = "The review is done" + (f", but for {skipped:,} skipped." if skipped else ".")
    if learner.scope is not None:
        widen = Action("Review all images", partial(learner.keep_to, None))
        return NextStep(f"{done} It was kept to {_scope(learner)}.", [widen, *again, *onward])
    if fresh:
        return NextStep(
            f"{done} Images with no outlines yet: {len(fresh):,}.",
            [*onward, *again],
            Stage.OUTLINES,
        )
    export = Action("Export…", partial(open_tool, session, "export"))
    results = Action("Show the results…", partial(open_tool, session, "results"))
    return NextStep(done, [*again, results, export][:2], Stage.RESULTS)


def _before_review(
    session: Session, study: StudyStatus, fresh: list[Image], onward: list[Action]
) -> NextStep:
    """The step for an image that has no objects."""
    image, ways = session.image, outliners(session)
    cells = Action("Outline the cells", partial(open_tool, session, "outline_cells"))
    # Whoever brings a detector or a layer of outlines has a way of their own.
    guided = not (session.snapshot.in_use.detector or _label_layers(session))
    if guided and not study.set_up:
        return NextStep(
            "First give the images their scale, subject and condition.",
            [
                Action("Set up the study…", partial(open_tool, session, "study")),
                Action("Skip", partial(remember, session, set_up=True)),
            ],
            Stage.IMAGES,
        )
    if image and (image.detected_by or image.searched or image.regions_searched):
        return NextStep("Nothing was found here.", [*onward, *ways], Stage.OUTLINES)
    if not (image and image.regions.digest):
        if session.tool in CELL_TOOLS:
            return NextStep(CELL_TOOLS[session.tool], [], Stage.CELLS)
        if study.by_region:
            sentence = "Other images are counted by cell, so this one needs its cells too."
            return NextStep(sentence, [cells, *onward], Stage.CELLS)
        if guided and study.by_region is None:
            whole = Action("Use whole images", partial(remember, session, whole_images=True))
            sentence = "Are the objects inside cells? Each cell then gets its own row of results."
            return NextStep(sentence, [cells, whole], Stage.CELLS)
    elif session.tool in CELL_TOOLS:
        undrawn = [each for each in fresh if not each.regions.digest]
        later = [
            Action("Next image's cells", partial(_turn_to, session, i, study)) for i in undrawn
        ]
        sentence = "Click each part to leave out, such as a nucleus. Then find the objects."
        return NextStep(sentence, [ways[0], *later[:1]], Stage.CELLS)
    return NextStep("Now outline the objects.", ways, Stage.OUTLINES)


def remember(session: Session, **choices: Any) -> None:
    """Keep a choice about the study, and move on to the step after it."""
    assert session.project
    work = partial(session.project.remember, **choices)
    session.edits.save(work, lambda _: session.announce(), undoable=False)


def beginnings(session: Session) -> list[Action]:
    return [
        Action("New project…", partial(new_project, session)),
        Action("Open project…", partial(open_project, session)),
    ]


def outliners(session: Session) -> list[Action]:
    """The ways to get instances into the plane on screen, best first."""
    actions = (
        [Action("Detect objects", partial(detect, session))]
        if session.snapshot.in_use.detector
        else []
    )
    for layer in _label_layers(session):
        actions.append(Action(f"Use the layer {layer.name:.24}", partial(_take, session, layer)))
    return [
        *actions,
        Action("Find objects", partial(open_tool, session, "find_or_choose")),
        Action("Use YOLO weights…", partial(_detect_with_weights, session)),
    ]


def detect(session: Session, weights: str | None = None) -> None:
    project = session.project
    assert project
    session.use_tool("")

    def start(replace: bool | None) -> None:
        def work(image: Image, progress: Progress) -> Detected:
            # The loader classifies, and shows first suggestions sooner.
            return project.detect(
                [image], weights, again=True, replace=replace, classify=False, progress=progress
            )

        session.run_on_image("Detecting", work, partial(report_batch, session))

    ask_to_replace(session, _on_screen(session), start)


def detect_all(session: Session) -> None:
    project = session.project
    assert project
    images, detector = session.snapshot.images, session.snapshot.in_use.detector
    waiting = [image for image in images if image.detected_by != detector]

    def start(replace: bool | None) -> None:
        def work(progress: Progress) -> Detected:
            return project.detect(waiting if replace else None, replace=replace, progress=progress)

        session.run("Detecting", work, partial(report_batch, session))

    ask_to_replace(session, waiting, start)


def _on_screen(session: Session) -> list[Image]:
    """The image on screen, if it has any objects."""
    return [session.table.image] if session.table else []


def _progress_sentence(table: InstanceTable, learner: Learner) -> str:
    if table.model is None:
        if learner.training:
            return "Go on labelling while the first model is trained."
        return "Label a few objects of each kind. Suggestions follow."
    count, margin = learner.upcoming.answers_left, learner.totals.margin
    where = "" if learner.scope is None else f" in {_scope(learner)}"
    left = f"About {counted(count, 'answer')} left{where}." if count else ""
    if table.stopped:
        return f"Nothing is auto-accepted here: {table.stopped.rstrip('.')}. {left}"
    if not (accepted := np.count_nonzero((table.status == Status.AUTO) & ~table.blind)):
        return f"{left} Nothing is auto-accepted here yet.".strip()
    moving = f" Counts may still move by {margin:,}." * bool(margin)
    return f"{accepted:,} of {len(table):,} auto-accepted here. {left}{moving}"


def _scope(learner: Learner) -> str:
    return counted(len(learner.scope or ()), "image")


def _turn_to(session: Session, image: Image, study: StudyStatus) -> None:
    if study.by_region and not image.regions.digest:
        session.show(image, partial(open_tool, session, "outline_cells"))
    else:
        session.show(image, partial(detect, session) if session.snapshot.in_use.detector else None)


def _label_layers(session: Session) -> list[Layer]:
    """One that we took and hid belongs to an earlier image."""
    return [layer for layer in reversed(inputs(session.viewer.layers, Labels)) if layer.visible]


def _detect_with_weights(session: Session) -> None:
    kinds = "YOLO segmentation weights (*.pt *.safetensors)"
    if path := QFileDialog.getOpenFileName(session.parent(), "Detect with", "", kinds)[0]:
        detect(session, path)


def _take(session: Session, layer: Layer) -> None:
    project, shown = session.project, session.slice
    assert project and shown
    labels = Slice.shown(layer, session.viewer.dims.point)
    if labels.shape != shown.shape:
        theirs, ours = (" × ".join(map(str, each.shape)) for each in (labels, shown))
        raise MrhcpError(f"{layer.name}: the labels are {theirs} pixels, and the image {ours}.")

    if is_volume(session, layer):
        source = layer_source(session, layer)
        session.run_on_image(
            "Taking the labels",
            lambda image, progress: project.import_(source(image), progress=progress),
            lambda _: setattr(layer, "visible", False),
        )
        return

    def start(replace: bool | None) -> None:
        def work(image: Image, progress: Progress) -> None:
            project.add_segmentation(image, labels.pixels, replace=replace, progress=progress)

        # The layer would cover our colours.
        session.run_on_image("Taking the labels", work, lambda _: setattr(layer, "visible", False))

    ask_to_replace(session, _on_screen(session), start)
