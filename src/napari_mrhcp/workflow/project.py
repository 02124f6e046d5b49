"""`Project`, the public face of the workflow."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.store.records import Settings
from napari_mrhcp.store.restoring import Restored
from napari_mrhcp.workflow import copying, name_patterns, regions, relinking, stacks, state, study
from napari_mrhcp.workflow.exchange import exporting, importing
from napari_mrhcp.workflow.finding import (
    detecting,
    detector_training,
    detectors,
    method_trial,
    poor_outlines,
    probing,
    proposing,
    region_outlining,
    segmenting,
    windows,
)
from napari_mrhcp.workflow.learning import classifying, freezing, loop, models, promise
from napari_mrhcp.workflow.merging import copies
from napari_mrhcp.workflow.outputs import remember_inputs
from napari_mrhcp.workflow.readers import agreeing, blinding, differences, naming, second_reading
from napari_mrhcp.workflow.results import (
    adjusting,
    comparing,
    counting,
    evaluating,
    figures,
    reporting,
    sections,
    study_figures,
)
from napari_mrhcp.workflow.review import (
    answer_tables,
    brightness,
    browsing,
    class_profiles,
    editing,
    navigation,
    painting,
    queueing,
    reviewing,
    stack_view,
    status,
    thumbnails,
)
from napari_mrhcp.workflow.review.footprints import Footprints
from napari_mrhcp.workflow.workspace import Workspace

P = ParamSpec("P")
R = TypeVar("R")


def _method(
    function: Callable[Concatenate[Workspace, P], R],
) -> Callable[Concatenate["Project", P], R]:
    """Make a method of a function of a workspace, with its parameters and its docstring."""

    @wraps(function)
    def method(self: "Project", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return function(self._workspace, *args, **kwargs)

    signature = inspect.signature(function)
    first, *others = signature.parameters.values()
    parameters = [first.replace(name="self", annotation=first.empty), *others]
    vars(method)["__signature__"] = signature.replace(parameters=parameters)
    return method


class Project:
    """A folder with a study's labels, models and history. `Project.create` makes one.

    Use it in a `with` block, or call `close`. Wherever a method takes an image, give its name,
    its path, its id or its `Image`. Long work takes `progress`, a function of a message and the
    share done, which may raise `Cancelled`. A failure that you can act on is a `MrhcpError`.

    Parameters
    ----------
    folder : str or Path
        The folder of an existing project.
    """

    def __init__(self, folder: str | Path) -> None:
        self._workspace = Workspace(folder)
        freezing.upgrade(self._workspace)

    @classmethod
    def create(cls, folder: str | Path, taxonomy: Taxonomy | str | Path | None = None) -> Self:
        """Make a project, and open it.

        Parameters
        ----------
        folder : str or Path
            Where to keep it.
        taxonomy : Taxonomy, str or Path, optional
            The classes, a YAML file of them, or a preset's name. Default: the first import's.
        """
        project = cls.__new__(cls)
        project._workspace = Workspace.create(folder, taxonomy)
        remember_inputs(project._workspace, [taxonomy] if isinstance(taxonomy, str | Path) else [])
        return project

    @classmethod
    def restore(cls, folder: str | Path) -> Restored:
        """Replace a damaged store by its newest backup, and what can be read of the work since.

        Parameters
        ----------
        folder : str or Path
            The project, which must not be open.
        """
        return Workspace.restore(folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    def close(self) -> None:
        """Back up the store if it has changed, and close it. This fails if it is damaged."""
        self._workspace.close()

    @property
    def folder(self) -> Path:
        """Where the project is."""
        return self._workspace.folder

    @property
    def taxonomy(self) -> Taxonomy:
        """The groups and classes. `set_taxonomy` stores an edit of them."""
        return self._workspace.taxonomy

    @property
    def settings(self) -> Settings:
        """The options of training and calibration that the project remembers."""
        return self._workspace.settings

    @property
    def reader(self) -> str:
        """Who gives the labels from now on. By default it is the login name."""
        return self._workspace.db.reader

    @reader.setter
    def reader(self, name: str) -> None:
        self._workspace.db.reader = naming.reader_named(self._workspace, name)

    @property
    def names_hidden(self) -> bool:
        """A front end sets this while it shows no image's name, so that the report can say so."""
        return self._workspace.db.names_hidden

    @names_hidden.setter
    def names_hidden(self, hidden: bool) -> None:
        self._workspace.db.names_hidden = hidden

    images = _method(Workspace.images)
    image = _method(Workspace.image)
    image_of = _method(navigation.image_of)
    image_in_file = _method(Workspace.inspect)
    path = _method(Workspace.path)
    plane = _method(Workspace.plane)
    add_image = _method(Workspace.add_image)
    import_ = _method(importing.import_)
    preview_import = _method(importing.preview_import)
    export = _method(exporting.export)
    export_layer = _method(exporting.export_layer)
    join_slices = _method(stacks.join_slices)
    slices_of = _method(stacks.slices_of)
    sections_on = _method(stacks.sections_on)
    stack_view = _method(stack_view.stack_view)
    display_plane = _method(brightness.display_plane)

    detect = _method(detecting.detect)
    count_replaceable = _method(detecting.count_replaceable)
    add_segmentation = _method(detecting.add_segmentation)
    train_detector = _method(detector_training.train_detector)
    stopped_training = _method(detector_training.stopped_training)
    use_detector = _method(probing.use_detector)
    detector = _method(detectors.detector)
    export_detector = _method(detectors.export_detector)
    find_objects = _method(proposing.find_objects)
    find_all = _method(segmenting.find_all)
    detect_with = _method(segmenting.detect_with)
    mark_poor_outlines = _method(poor_outlines.mark_poor_outlines)
    window = _method(windows.window)
    check_window = _method(windows.check_window)
    recall = _method(windows.recall)
    windows = _method(windows.windows)
    outline_at = _method(proposing.outline_at)
    try_method = _method(method_trial.try_method)
    outline_marks = _method(proposing.outline_marks)

    train = _method(loop.train)
    calibrate = _method(loop.calibrate)
    learn = _method(loop.learn)
    retraining_due = _method(loop.retraining_due)
    preview_limits = _method(state.preview_limits)
    classify = _method(loop.classify)
    sheet = _method(classifying.table)
    sheets = _method(classifying.tables)
    stored_rows = _method(state.stored_rows)
    is_current = _method(state.is_current)
    outlines = _method(classifying.outlines)
    footprints = _method(Footprints.of)

    queue = _method(queueing.queue)
    browse = _method(browsing.browse)
    thumbnails = _method(thumbnails.thumbnails)
    upcoming = _method(navigation.upcoming)
    last_worked_on = _method(navigation.last_worked_on)
    unsearched_images = _method(navigation.unsearched_images)
    class_profiles = _method(class_profiles.class_profiles)
    decide = _method(reviewing.decide)
    decide_from = _method(answer_tables.decide_from)
    undo = _method(reviewing.undo)
    redo = _method(reviewing.redo)
    log = _method(reviewing.log)
    revision = _method(state.revision)

    readers = _method(naming.readers)
    is_blind = _method(blinding.is_blind)
    set_blind = _method(blinding.set_blind)
    second_reading = _method(second_reading.second_reading)
    agreement = _method(agreeing.agreement)
    differences = _method(differences.differences)
    merge_copy = _method(copies.merge_copy)

    add_outlines = _method(editing.add_outlines)
    mend = _method(editing.mend)
    paint = _method(painting.paint)
    erase = _method(painting.erase)
    delete = _method(editing.delete)
    merge = _method(editing.merge)
    split = _method(editing.split)
    remove_images = _method(editing.remove_images)
    update_images = _method(editing.update_images)
    find_scale_bars = _method(study.find_scale_bars)
    set_scale_bar = _method(study.set_scale_bar)
    read_names = _method(name_patterns.read_names)
    study_status = _method(study.study_status)
    remember = _method(study.remember)
    outline_region = _method(region_outlining.outline_region)
    prepare_regions = _method(region_outlining.prepare_regions)
    add_regions = _method(regions.add_regions)
    remove_regions = _method(regions.remove_regions)
    rename_region = _method(regions.rename_region)
    set_taxonomy = _method(editing.set_taxonomy)
    relink = _method(relinking.relink)
    copy_to = _method(copying.copy_to)

    use_model = _method(models.use_model)
    freeze = _method(freezing.freeze)
    set_audit_rate = _method(loop.set_audit_rate)
    export_model = _method(models.export_model)
    import_model = _method(models.import_model)
    models = _method(models.models)

    counts = _method(counting.counts)
    class_totals = _method(counting.class_totals)
    save_counts = _method(counting.save_counts)
    compare = _method(comparing.compare)
    save_cell_plot = _method(study_figures.save_cell_plot)
    save_size_plot = _method(study_figures.save_size_plot)
    evaluate = _method(evaluating.evaluate)
    reliability = _method(evaluating.reliability)
    shape_sets = _method(adjusting.shape_sets)
    correct_priors = _method(adjusting.correct_priors)
    remove_adjustment = _method(adjusting.remove_adjustment)
    report = _method(reporting.report)
    report_section = _method(sections.report_section)
    save_overlay = _method(figures.save_overlay)
    save_montage = _method(figures.save_montage)

    promise = _method(promise.promise)
    tallies = _method(status.tallies)
    in_use = _method(state.in_use)
    status = _method(status.status)


for _name, _member in vars(Project).items():  # so that help() calls each by its name here
    if inspect.isfunction(_member):
        _member.__name__, _member.__qualname__ = _name, f"Project.{_name}"


def workspace_of(project: Project) -> Workspace:
    """The store and the cache behind a project, for the demo, tests and benchmarks."""
    return project._workspace
